"""`dialogx eval`."""

from pathlib import Path
from typing import Annotated

import typer

from dialogx.cli import options
from dialogx.cli.output import say, say_json, say_table

app = typer.Typer(help="Measure a bundle.", no_args_is_help=True)


@app.command()
def recall(
    data: Annotated[Path, typer.Argument(help="LoCoMo, or JSON Lines chats with questions.")],
    as_json: options.Json = False,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """The share of each question's evidence turns among the k recalled."""
    from dialogx.evaluation.recall import DEPTHS, evaluate_recall

    result = evaluate_recall(data, model, device)
    if as_json:
        say_json(result)
        return
    say(f"Evidence recall in percent, over {result['questions']:,} questions:")
    rows = [(scorer, *values.values()) for scorer, values in result["recall"].items()]
    say_table(("scorer", *(f"@{k}" for k in DEPTHS)), rows)
