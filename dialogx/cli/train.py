"""`dialogx train`."""

import time
from pathlib import Path
from typing import Annotated

import typer

from dialogx.cli import options
from dialogx.cli.output import say

app = typer.Typer(help="Train a model on your chats.", no_args_is_help=True)


@app.command()
def relevance(
    train: Annotated[list[Path], typer.Option(help="Chats to learn from. May be repeated.")],
    valid: Annotated[list[Path], typer.Option(help="Chats that pick the best epoch. Likewise.")],
    out: Annotated[Path, typer.Option(help="The checkpoint folder. A run in it is resumed.")],
    encoder: options.Encoder = options.DEFAULT_ENCODER,
    epochs: Annotated[int, typer.Option(min=1)] = 6,
    learning_rate: Annotated[float, typer.Option(min=0)] = 5e-4,
    seed: Annotated[int, typer.Option(min=0, max=2**31)] = 0,
    max_minutes: Annotated[
        float | None, typer.Option(min=0, help="Stop after this long, and keep the best.")
    ] = None,
) -> None:
    """Train the GRU that predicts the next turn and attends over earlier ones."""
    deadline = float("inf") if max_minutes is None else time.monotonic() + 60 * max_minutes
    with options.needs_extra("export"):
        from dialogx.training.loop import Schedule
        from dialogx.training.relevance import train_relevance
    train_relevance(
        encoder, train, valid, out, Schedule(epochs, learning_rate, seed, deadline), say
    )
    say(f"Serve it with `dialogx export --encoder {encoder} --checkpoint {out}`.")
