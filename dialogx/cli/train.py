"""`dialogx train`."""

import time
from pathlib import Path
from typing import Annotated, Any

import typer

from dialogx.cli import options
from dialogx.cli.output import say
from dialogx.core.settings import check_names
from dialogx.training.recipes import RECIPES, Recipe

app = typer.Typer(help="Train a model on your chats.", no_args_is_help=True)

Train = Annotated[list[str], typer.Option(help="Chats to learn from. May be repeated.")]
Valid = Annotated[list[str], typer.Option(help="Chats that pick the best model. Likewise.")]
Out = Annotated[Path, typer.Option(help="The checkpoint folder. A run in it is resumed.")]
RecipeName = Annotated[str, typer.Option("--recipe", help="default, or paper: as published.")]
Epochs = Annotated[float | None, typer.Option(min=0.001, max=1e6, help="May be a fraction.")]
Rate = Annotated[float | None, typer.Option(min=0, max=1, help="At its peak; it falls to 0.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31)]
Minutes = Annotated[float | None, typer.Option(min=0, help="Stop then, and keep the best.")]


@app.command()
def relevance(
    train: Train,
    valid: Valid,
    out: Out,
    test: Annotated[list[str] | None, typer.Option(help="Chats to report the losses on.")] = None,
    recipe_name: RecipeName = "default",
    encoder: options.Encoder = None,
    epochs: Epochs = None,
    learning_rate: Rate = None,
    seed: Seed = 0,
    max_minutes: Minutes = None,
) -> None:
    """Train the GRU that predicts the next turn and attends over earlier ones."""
    recipe, deadline = _recipe(recipe_name), _deadline(max_minutes)
    with options.needs_extra("export"):
        from dialogx.training.relevance import RelevanceTask
    sources = {"train": train, "valid": valid, "test": test or []}
    _run(
        lambda: RelevanceTask(encoder or recipe.encoder, sources, out, recipe.pointer),
        out,
        (epochs or recipe.relevance_epochs, learning_rate or recipe.relevance_rate, seed, deadline),
    )


@app.command()
def decoder(
    train: Train,
    valid: Valid,
    out: Out,
    recipe_name: RecipeName = "default",
    decoder: options.Decoder = None,
    every_turn: options.EveryTurn = None,
    top_k: Annotated[int | None, typer.Option(min=0, max=64, help="Relevant turns.")] = None,
    last_m: Annotated[int | None, typer.Option(min=0, max=64, help="Recent turns.")] = None,
    z: Annotated[bool, typer.Option(help="Give the decoder Z, a vector of the whole chat.")] = True,
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Mix the contexts of `eval replies --ablations`.")
    ] = False,
    epochs: Epochs = None,
    learning_rate: Rate = None,
    seed: Seed = 0,
    max_minutes: Minutes = None,
) -> None:
    """Fine-tune the decoder, on the relevance weights in --out or else the shipped ones."""
    recipe, deadline = _recipe(recipe_name), _deadline(max_minutes)
    with options.needs_extra("export"):
        from dialogx.training.decoder import DecoderTask, Options
    epochs = epochs or recipe.decoder_epochs
    chosen = Options(
        decoder or recipe.decoder,
        recipe.as_published,
        recipe.as_published if every_turn is None else every_turn,
        top_k,
        last_m,
        z,
        ablations,
        dropout=epochs > 1,  # what is seen once cannot be learnt by heart
    )
    _run(
        lambda: DecoderTask(chosen, {"train": train, "valid": valid}, out),
        out,
        (epochs, learning_rate or recipe.decoder_rate, seed, deadline, 500),
    )


def _recipe(name: str) -> Recipe:
    check_names([name], RECIPES, "recipe")
    return RECIPES[name]


def _deadline(max_minutes: float | None) -> float:
    return float("inf") if max_minutes is None else time.monotonic() + 60 * max_minutes


def _run(make_task: Any, out: Path, schedule: tuple[Any, ...]) -> None:
    from dialogx.training.loop import Schedule, train

    train(make_task, Schedule(*schedule), out, say)
