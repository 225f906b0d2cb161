"""`dialogx eval perturb`, `compare`, `attention`, `score` and `ratings`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from dialogx.cli import options, train
from dialogx.cli.output import note, say, say_json, say_table
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import DEFAULT_JUDGE, bundle_folder
from dialogx.core.turns import to_json
from dialogx.core.zoo import VARIANTS, arch_named, size_named

app = typer.Typer()

Bert = Annotated[str, typer.Option(help="BERTScore's model: hub name or folder.")]
Vectors = Annotated[
    Path | None, typer.Option(help="word2vec, GloVe or fastText. Default: the BERT's own table.")
]
Ruber = Annotated[Path | None, typer.Option(help="A folder that `dialogx train ruber` wrote.")]


@app.command()
def perturb(
    data: options.Chats,
    every_turn: options.EveryTurn = None,
    limit: options.Limit = None,
    seed: train.Seed = 0,
    perplexity_only: options.PerplexityOnly = False,
    bert: Bert = DEFAULT_JUDGE,
    ruber: Ruber = None,
    as_json: options.Json = False,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """Does the model use its history? Damage that in ten ways, and measure what changes."""
    with options.needs_extra("eval"):
        from dialogx.evaluation.cases import read_cases
        from dialogx.evaluation.perturb import perturbation_test, verdict
        from dialogx.evaluation.subjects import open_subject
        from dialogx.evaluation.trials import trials_of
    trials = trials_of(read_cases(data, None, every_turn, limit, personas=True))
    with open_subject(bundle_folder(model), device) as subject:
        judges = None
        if not perplexity_only:
            with options.needs_extra("export"):
                from dialogx.study.judges import judges_of
            judges = judges_of(trials, _panel(bert, None, ruber))
        found = perturbation_test(subject, trials, judges, seed)
    if as_json:
        say_json(found)
        return
    say(
        f"{found['contexts']:,} contexts in {found['dialogues']:,} dialogues, with 95% intervals.\n"
    )
    _say_figures("intact", {f"{name}: value": each for name, each in found["intact"].items()})
    say()
    _say_figures("change after", found["drops"], "+.2f")
    say(f"\n{verdict(found)}")


@app.command()
def compare(
    data: options.Chats,
    train_on: Annotated[list[str], typer.Option("--train", help="Chats to learn from.")],
    valid: train.Valid,
    out: Annotated[Path, typer.Option(help="A folder for the models and tables. It is resumed.")],
    arch: Annotated[list[str] | None, typer.Option(help="May be repeated. Default: all.")] = None,
    bundle: Annotated[list[Path] | None, typer.Option(help="Score this too. Likewise.")] = None,
    size: train.Size = "paper",
    epochs: train.Epochs = None,
    updates: train.Updates = None,
    learning_rate: train.Rate = None,
    every_turn: options.EveryTurn = True,
    limit: options.Limit = None,
    perturb_limit: Annotated[int | None, typer.Option(min=1, help="Perturb this many.")] = None,
    bert: Bert = DEFAULT_JUDGE,
    vectors: Vectors = None,
    ruber: Ruber = None,
    seed: train.Seed = 30,
    max_minutes: train.Minutes = None,
    as_json: options.Json = False,
    device: options.Device = "auto",
) -> None:
    """Train zoo models alike, score them, and write the tables of Lan et al. with a plot."""
    archs = list(dict.fromkeys(map(arch_named, arch or VARIANTS)))
    sizes, deadline = size_named(size), train.after(max_minutes)
    bundles = {folder.resolve().name: folder for folder in bundle or []}
    taken = {*VARIANTS, *(each.title.lower() for each in VARIANTS.values())}
    if len({name.lower() for name in bundles} - taken) < len(bundle or []):
        raise DialogxError("A --bundle is named after its folder. Give each a name of its own.")
    panel = _panel(bert, vectors, ruber)
    with options.needs_extra("eval"):
        from dialogx.evaluation.cases import leaks, read_cases
        from dialogx.evaluation.plots import plot_comparison
        from dialogx.evaluation.trials import trials_of
        from dialogx.study.compare import Comparison, OutOfTimeError
        from dialogx.study.tables import markdown
        from dialogx.training.checkpoint import writing
        from dialogx.training.zoo import zoo_schedule
    cases = read_cases(data, None, every_turn, limit, personas=True)
    trials, leaked = trials_of(cases, perturb_limit), leaks(cases, train_on)
    schedule = zoo_schedule(size, epochs, updates, learning_rate, seed, deadline)
    sources = {"train": train_on, "valid": valid}
    job = Comparison(sources, trials, leaked, out, sizes, schedule, bool(every_turn), device, note)
    try:
        found = job.run(archs, bundles, panel)
    except OutOfTimeError:
        note("The comparison is not finished. The same command goes on from here.")
        return
    say(to_json(found) if as_json else markdown(found))
    with writing(out):
        (out / "tables.md").write_text(markdown(found), encoding="utf-8")
        (out / "figures.json").write_text(to_json(found) + "\n", encoding="utf-8")
    plot_comparison(found, out / "comparison.png")
    note(f"Wrote tables.md, figures.json and comparison.png in {out}.")


@app.command()
def attention(
    turns: Annotated[list[str], typer.Argument(help="The history, oldest turn first.")],
    out: Annotated[Path, typer.Option(help="A .png, .svg or .pdf file.")] = Path("attention.png"),
    reply: Annotated[str | None, typer.Option(help="Default: the model's own.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the weights instead.")] = False,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """Draw where a zoo model looks, over turns and over words, as it says each word."""
    from dialogx.agent.zoo import Zoo
    from dialogx.evaluation.attention import attention

    found = attention(Zoo(bundle_folder(model), device), turns, reply)
    if as_json:
        say_json({k: v.tolist() if hasattr(v, "tolist") else v for k, v in found._asdict().items()})
        return
    with options.needs_extra("eval"):
        from dialogx.evaluation.plots import plot_attention
    plot_attention(found, out)
    say(f"Wrote {out}, for the reply: {' '.join(found.reply[:-1])}")


@app.command()
def score(
    replies: Annotated[Path, typer.Argument(help="One reply a line.")],
    references: Annotated[list[Path], typer.Argument(help="Files with a reference for each.")],
    contexts: Annotated[
        Path | None, typer.Option(help="For --ruber: each one's turns, split by __eou__.")
    ] = None,
    bert: Bert = DEFAULT_JUDGE,
    vectors: Vectors = None,
    ruber: Ruber = None,
    as_json: options.Json = False,
) -> None:
    """Dist, the embedding metrics, BERTScore and BERT-RUBER of any system's replies."""
    from dialogx.corpora.scored import read_lines

    if ruber and not contexts:
        raise DialogxError("BERT-RUBER judges a reply by its context. Add --contexts FILE.")
    rows, panel = read_lines(replies, references, contexts), _panel(bert, vectors, ruber)
    with options.needs_extra("eval"):
        from dialogx.study.written import score_written
    found = score_written(rows, panel)
    if as_json:
        say_json(found)
        return
    say(f"In percent, over {found['replies']:,} replies, with 95% intervals:")
    _say_figures("metric", {f"{name}: value": each for name, each in found["metrics"].items()})


@app.command()
def ratings(
    table: Annotated[Path, typer.Argument(help="A CSV: context, reply, reference, rating.")],
    bert: Bert = DEFAULT_JUDGE,
    vectors: Vectors = None,
    ruber: Ruber = None,
    as_json: options.Json = False,
) -> None:
    """How well each metric agrees with people's ratings of replies."""
    from dialogx.corpora.scored import read_ratings

    rows, panel = read_ratings(table), _panel(bert, vectors, ruber)
    with options.needs_extra("eval"):
        from dialogx.study.written import correlate
    found = correlate(rows, panel)
    if as_json:
        say_json(found)
        return
    say(f"Correlation with {found['replies']:,} ratings, with 95% intervals:")
    _say_figures("metric", found["correlations"])


def _panel(bert: str, vectors: Path | None, ruber: Path | None) -> Any:
    with options.needs_extra("export"):
        from dialogx.study.panel import Panel
    return Panel(bert, vectors, ruber)


def _say_figures(title: str, figures: dict[str, Any], form: str = ".2f") -> None:
    """Each is named `row: column`."""
    rows: dict[str, dict[str, str]] = {}
    for name, figure in figures.items():
        row, column = name.split(": ")
        cell = "{value:{0}} ({low:{0}} to {high:{0}})".format(form, **figure)
        rows.setdefault(row, {})[column] = cell
    say_table((title, *rows[row]), [(name, *cells.values()) for name, cells in rows.items()])
