"""`dialogx train`."""

import math
import os
import shlex
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from dialogx.cli import options
from dialogx.cli.output import say
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import DEFAULT_JUDGE, DEFAULT_TRACKER
from dialogx.core.zoo import VARIANTS, arch_named, size_named
from dialogx.training.recipes import recipe_named

app = typer.Typer(help="Train a model on your chats.", no_args_is_help=True)

_RELEVANCE_SHARE = 0.25  # of the minutes of `train all`
_VALIDATE_DECODER = 500  # batches

Train = Annotated[list[str], typer.Option(help="Chats to learn from. May be repeated.")]
Valid = Annotated[list[str], typer.Option(help="Chats that pick the best model. Likewise.")]
Out = Annotated[Path, typer.Option(help="The checkpoint folder. A run in it is resumed.")]
Epochs = Annotated[float | None, typer.Option(min=0.001, max=1e6, help="May be a fraction.")]
Rate = Annotated[float | None, typer.Option(min=1e-9, max=1, help="At its peak; it falls to 0.")]
Seed = Annotated[int, typer.Option(min=0, max=2**31)]
Minutes = Annotated[float | None, typer.Option(min=0, help="Stop then, and keep the best.")]
Size = Annotated[str, typer.Option(help="paper, or small: for a CPU.")]
Updates = Annotated[int | None, typer.Option(min=1, help="Batches, in place of --epochs.")]
FromScratch = Annotated[
    bool, typer.Option("--from-scratch", help="Do not start the GRU from the shipped weights.")
]
Ablations = Annotated[
    bool, typer.Option("--ablations", help="Mix the contexts of `eval replies --ablations`.")
]


@app.command("all")
def both(
    train: Train,
    valid: Valid,
    out: Out,
    recipe_name: options.Recipe = "default",
    encoder: options.Encoder = None,
    decoder: options.Decoder = None,
    every_turn: options.EveryTurn = None,
    from_scratch: FromScratch = False,
    ablations: Ablations = False,
    seed: Seed = 0,
    max_minutes: Minutes = None,
) -> None:
    """Train the GRU, for at most a quarter of the time, and then the decoder."""
    job = _Job({"train": train, "valid": valid}, out, recipe_name, every_turn, seed, max_minutes)
    with options.needs_extra("export"):
        from dialogx.training.decoder import has_begun, read_inputs
    chosen = job.decoder_options(decoder, ablations=ablations)
    if has_begun(out):
        _say_once("The decoder's run has begun, so the GRU and its encoder stay as they are.")
    else:
        read_inputs(chosen, job.sources)  # a mistake should show now, not after the GRU's hours
        job.train_relevance(encoder, from_scratch, share=_RELEVANCE_SHARE)
    job.train_decoder(chosen)


@app.command()
def relevance(
    train: Train,
    valid: Valid,
    out: Out,
    test: Annotated[list[str] | None, typer.Option(help="Chats to report the losses on.")] = None,
    recipe_name: options.Recipe = "default",
    encoder: options.Encoder = None,
    every_turn: options.EveryTurn = None,
    from_scratch: FromScratch = False,
    epochs: Epochs = None,
    learning_rate: Rate = None,
    seed: Seed = 0,
    max_minutes: Minutes = None,
) -> None:
    """Train the GRU that predicts the next turn and attends over earlier ones."""
    sources = {"train": train, "valid": valid, "test": test or []}
    job = _Job(sources, out, recipe_name, every_turn, seed, max_minutes)
    with options.needs_extra("export"):
        from dialogx.training.decoder import has_begun
    if has_begun(out):
        raise DialogxError(
            f"The decoder in {out} was trained on the relevance weights beside it, and new ones "
            "would spoil it. Choose another --out."
        )
    job.train_relevance(encoder, from_scratch, epochs, learning_rate)
    recipe = [] if recipe_name == "default" else ["--recipe", recipe_name]
    data = [w for split in ("train", "valid") for s in sources[split] for w in (f"--{split}", s)]
    _suggest("To serve it as it is", "export", "--checkpoint", str(out), *recipe)
    _suggest("Next", "train", "decoder", *data, "--out", str(out), *recipe)


@app.command()
def decoder(
    train: Train,
    valid: Valid,
    out: Out,
    recipe_name: options.Recipe = "default",
    decoder: options.Decoder = None,
    every_turn: options.EveryTurn = None,
    top_k: Annotated[int | None, typer.Option(min=0, max=64, help="Relevant turns.")] = None,
    last_m: Annotated[int | None, typer.Option(min=0, max=64, help="Recent turns.")] = None,
    z: Annotated[bool, typer.Option(help="Give the decoder Z, a vector of the whole chat.")] = True,
    ablations: Ablations = False,
    epochs: Epochs = None,
    learning_rate: Rate = None,
    seed: Seed = 0,
    max_minutes: Minutes = None,
) -> None:
    """Fine-tune the decoder, on the relevance weights in --out or else the shipped ones."""
    job = _Job({"train": train, "valid": valid}, out, recipe_name, every_turn, seed, max_minutes)
    chosen = job.decoder_options(
        decoder, epochs, top_k=top_k, last_m=last_m, z=z, ablations=ablations
    )
    job.train_decoder(chosen, epochs, learning_rate)


@app.command()
def tracker(
    train: Train,
    valid: Valid,
    out: Out,
    schema: Annotated[
        list[Path], typer.Option(help="The slots: a schema or a Rasa domain. May be repeated.")
    ],
    encoder: options.Encoder = None,
    allow_stray_labels: options.StrayLabels = False,
    epochs: Epochs = None,
    learning_rate: Rate = None,
    seed: Seed = 0,
    max_minutes: Minutes = None,
) -> None:
    """Train the state tracker on chats whose user turns have a `state`."""
    from dialogx.corpora.schemas import read_schema

    job = _Job({"train": train, "valid": valid}, out, "default", None, seed, max_minutes)
    slots = read_schema(schema)
    with options.needs_extra("export"):
        from dialogx.training.loop import Schedule
        from dialogx.training.loop import train as run
        from dialogx.training.tracker import EPOCHS, LEAST_BATCHES, RATE, TrackerTask
    task = partial(
        TrackerTask, encoder or DEFAULT_TRACKER, slots, job.sources, not allow_stray_labels
    )
    schedule = Schedule(
        epochs or EPOCHS,
        learning_rate or RATE,
        seed,
        job.deadline(),
        least_batches=0 if epochs else LEAST_BATCHES,
    )
    run(task, schedule, out, say)
    _suggest("Next", "export", "--checkpoint", str(out))


@app.command()
def zoo(
    train: Train,
    valid: Valid,
    out: Out,
    arch: Annotated[str, typer.Option(help=f"{', '.join(VARIANTS)} or hran.")],
    word_attention: Annotated[
        bool, typer.Option("--word-attention", help="The same as +wa after the name.")
    ] = False,
    size: Size = "paper",
    every_turn: options.EveryTurn = True,
    epochs: Epochs = None,
    updates: Updates = None,
    learning_rate: Rate = None,
    seed: Seed = 30,
    max_minutes: Minutes = None,
) -> None:
    """Train a hierarchical or flat GRU model from nothing."""
    chosen, sizes, deadline = arch_named(arch, word_attention), size_named(size), after(max_minutes)
    with options.needs_extra("export"):
        from dialogx.training.loop import train as run
        from dialogx.training.zoo import ZooTask, zoo_schedule
    task = partial(ZooTask, chosen, sizes, {"train": train, "valid": valid}, bool(every_turn))
    run(task, zoo_schedule(size, epochs, updates, learning_rate, seed, deadline), out, say)
    _suggest("Next", "export", f"{out}-bundle", "--checkpoint", str(out))


@app.command()
def ruber(
    train: Train,
    valid: Valid,
    out: Out,
    encoder: options.Encoder = None,
    epochs: Epochs = None,
    learning_rate: Rate = None,
    seed: Seed = 0,
    max_minutes: Minutes = None,
) -> None:
    """Train the BERT-RUBER metric, which the eval commands take as --ruber."""
    deadline = after(max_minutes)
    with options.needs_extra("export"):
        from dialogx.training.loop import train as run
        from dialogx.training.ruber import SCHEDULE, RuberTask
    schedule = replace(
        SCHEDULE,
        epochs=epochs or SCHEDULE.epochs,
        least_batches=0 if epochs else SCHEDULE.least_batches,
        learning_rate=learning_rate or SCHEDULE.learning_rate,
        seed=seed,
        deadline=deadline,
    )
    sources = {"train": train, "valid": valid}
    run(partial(RuberTask, encoder or DEFAULT_JUDGE, sources, out), schedule, out, say)


def after(minutes: float | None) -> float:
    """A deadline on the clock of time.monotonic."""
    return time.monotonic() + 60 * (math.inf if minutes is None else minutes)


def _suggest(label: str, *words: str) -> None:
    from dialogx.corpora.files import shown

    _say_once(f"{label}: dialogx {shlex.join(map(shown, words))}")


def _say_once(text: str) -> None:
    if os.environ.get("RANK", "0") == "0":  # under torchrun, one process speaks for all
        say(text)


@dataclass
class _Job:
    """The options that every command has. The recipe fills in what they leave open."""

    sources: dict[str, list[str]]
    out: Path
    recipe_name: str
    every_turn: bool | None
    seed: int
    max_minutes: float | None

    def __post_init__(self) -> None:
        self._recipe, self._start = recipe_named(self.recipe_name), time.monotonic()

    def train_relevance(
        self,
        encoder: str | None,
        from_scratch: bool,
        epochs: float | None = None,
        rate: float | None = None,
        share: float = 1.0,
    ) -> None:
        from dialogx.training.loop import Schedule, train
        from dialogx.training.relevance import RelevanceTask

        recipe = self._recipe
        task = partial(
            RelevanceTask,
            encoder or recipe.encoder,
            self.sources,
            self.out,
            recipe.pointer,
            every_turn=self.every_turn is not False,
            from_scratch=from_scratch or recipe.as_published,
        )
        epochs, rate = epochs or recipe.relevance_epochs, rate or recipe.relevance_rate
        train(task, Schedule(epochs, rate, self.seed, self.deadline(share)), self.out, say)

    def decoder_options(self, decoder: str | None, epochs: float | None = None, **rest: Any) -> Any:
        with options.needs_extra("export"):
            from dialogx.training.decoder import Options
        recipe = self._recipe
        return Options(
            decoder or recipe.decoder,
            recipe.as_published,
            recipe.as_published if self.every_turn is None else self.every_turn,
            dropout=(epochs or recipe.decoder_epochs)
            > 1,  # what is seen once is not learnt by heart
            **rest,
        )

    def train_decoder(
        self, chosen: Any, epochs: float | None = None, rate: float | None = None
    ) -> None:
        from dialogx.training.decoder import DecoderTask
        from dialogx.training.loop import Schedule, train

        epochs, rate = epochs or self._recipe.decoder_epochs, rate or self._recipe.decoder_rate
        schedule = Schedule(epochs, rate, self.seed, self.deadline(), _VALIDATE_DECODER)
        train(partial(DecoderTask, chosen, self.sources, self.out), schedule, self.out, say)
        _suggest("Next", "export", "--checkpoint", str(self.out))

    def deadline(self, share: float = 1.0) -> float:
        minutes = math.inf if self.max_minutes is None else self.max_minutes
        return self._start + 60 * minutes * share
