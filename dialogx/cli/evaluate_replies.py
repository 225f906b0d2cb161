"""`dialogx eval replies`."""

import os
from pathlib import Path
from typing import Annotated, Any

import typer

from dialogx.cli import options
from dialogx.cli.output import note, say, say_json, say_table
from dialogx.core.errors import DialogxError
from dialogx.core.turns import to_json

_TITLES = {"all": "All", "unseen": "Not in the training data"}


def replies(
    data: options.Chats,
    references: Annotated[
        str | None, typer.Option(help="The same chats in the same order, with references.")
    ] = None,
    every_turn: options.EveryTurn = None,
    limit: options.Limit = None,
    seen: Annotated[
        list[str] | None,
        typer.Option(help="Training data: also report on what is not in it. May be repeated."),
    ] = None,
    ablations: Annotated[
        bool, typer.Option("--ablations", help="Compare the contexts of the paper's Table 2.")
    ] = False,
    perplexity_only: options.PerplexityOnly = False,
    out: Annotated[Path | None, typer.Option(help="A file for the JSON and the replies.")] = None,
    as_json: options.Json = False,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """Perplexity, BLEU, NIST, METEOR and diversity, with 95% intervals.

    It scores the turns that have references or, if none has, the assistant's.
    """
    with options.needs_extra("eval"):
        from dialogx.evaluation.cases import leaks, read_cases
        from dialogx.evaluation.replies import evaluate_replies
    if out:
        _check_out(out, [data, *filter(None, [references]), *(seen or [])])
    cases = read_cases(data, references, every_turn, limit)
    leaked = leaks(cases, seen) if seen else None
    figures, records = evaluate_replies(
        cases, model, device, leaked, ablations, not perplexity_only
    )
    for text in figures["notes"]:
        note(text)
    if as_json:
        say_json(figures)
    else:
        _say_tables(figures)
    if out:
        try:
            out.write_text(to_json(figures | {"contexts": records}) + "\n", encoding="utf-8")
        except OSError as error:
            raise DialogxError(f"Cannot write {out}: {error.strerror}.") from error


def _check_out(out: Path, sources: list[str]) -> None:
    """Before the work, which may take hours."""
    if out.resolve() in {Path(source).resolve() for source in sources}:
        raise DialogxError(f"{out} is an input, and would be lost. Give another --out file.")
    writable = os.access(out if out.exists() else out.parent, os.W_OK)
    if out.is_dir() or not out.parent.is_dir() or not writable:
        raise DialogxError(f"Cannot write {out}. Give --out a file in a folder that you can write.")


def _say_tables(figures: dict[str, Any]) -> None:
    for number, (name, subset) in enumerate(figures["subsets"].items()):
        size = f"{subset['contexts']:,} contexts in {subset['dialogues']:,} dialogues"
        say("\n" * bool(number) + f"{_TITLES[name]}: {size}")
        rows = subset["rows"]
        if baseline := figures["baseline"]:
            say()
            say_table(
                ("context", *rows[baseline]["metrics"]),
                [
                    (label, *(_cells(*each)[0] for each in row["metrics"].items()))
                    for label, row in rows.items()
                ],
            )
        for label, row in rows.items():
            say()
            header = [label, "value", "95% interval"]
            lines = [[metric, *_cells(metric, each)] for metric, each in row["metrics"].items()]
            if "difference" in row:
                header += [f"minus {baseline}", "95% interval"]
                for line, (metric, each) in zip(lines, row["difference"].items(), strict=True):
                    line += _cells(metric, each, sign="+")
            say_table(header, lines)


def _cells(metric: str, figure: dict[str, float], sign: str = "") -> list[str]:
    form = f"{sign}.{4 if metric.startswith('Dist') else 2}f"
    return [f"{figure['value']:{form}}", f"{figure['low']:{form}} to {figure['high']:{form}}"]
