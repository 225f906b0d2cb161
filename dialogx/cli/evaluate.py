"""`dialogx eval`."""

from typing import Annotated

import typer

from dialogx.cli import options
from dialogx.cli.output import note, say, say_json, say_table
from dialogx.core.slots import FILL_CONFIDENCE

app = typer.Typer(help="Measure a bundle.", no_args_is_help=True)


@app.command()
def recall(
    data: Annotated[str, typer.Argument(help="LoCoMo, or JSON Lines chats with questions.")],
    minilm: Annotated[bool, typer.Option(help="Compare with MiniLM, a 90 MB download.")] = True,
    as_json: options.Json = False,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """The share of each question's evidence turns among the k recalled, beside other scorers'."""
    from dialogx.evaluation.recall import DEPTHS, evaluate_recall

    result = evaluate_recall(data, model, device, minilm, note)
    if as_json:
        say_json(result)
        return
    say(f"Evidence recall in percent, over {result['questions']:,} questions:")
    rows = [(scorer, *values.values()) for scorer, values in result["recall"].items()]
    say_table(("scorer", *(f"@{k}" for k in DEPTHS)), rows)


@app.command()
def context(
    data: Annotated[str, typer.Argument(help="Chats in any format. They need no labels.")],
    every_turn: options.EveryTurn = False,
    as_json: options.Json = False,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """How often top-2 + last-2 holds the earlier words that the real next reply used."""
    from dialogx.evaluation.context import evaluate_context

    result = evaluate_context(data, model, device, bool(every_turn))
    if as_json:
        say_json(result)
        return
    titles = {"all": "In all", "unpointed": "\nWhere no word of the message points back"}
    for subset, figures in result.items():
        say(f"{titles[subset]}, {figures['words']:,} words came from before the last two turns:")
        rows = [
            (name, held, "{:+.2f} ({:+.2f} to {:+.2f})".format(*figures["lead"][name]))
            for name, held in figures["held"].items()
        ]
        say_table(("scorer", "percent held", "dialogx's lead (95% interval)"), rows)


@app.command()
def state(
    data: Annotated[str, typer.Argument(help="Chats whose user turns have a `state`.")],
    context: Annotated[
        list[str] | None,
        typer.Option(help="top-2+last-2, last-4, last-2 or all. May be repeated. Default: each."),
    ] = None,
    confidence: Annotated[
        float, typer.Option(min=0, max=1, help="From which a value would fill a form.")
    ] = FILL_CONFIDENCE,
    given_groups: Annotated[
        bool, typer.Option("--given-groups", help="Track only each chat's own services, as in SGD.")
    ] = False,
    allow_stray_labels: options.StrayLabels = False,
    as_json: options.Json = False,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """Joint goal accuracy, slot precision and recall, by the turns that the tracker is shown."""
    from dialogx.evaluation.state import CONTEXTS, evaluate_state

    contexts = list(dict.fromkeys(context or CONTEXTS))
    how = contexts, confidence, given_groups, not allow_stray_labels
    result = evaluate_state(data, model, device, *how)
    if as_json:
        say_json(result)
        return
    chats = f"{result['chats']:,} chat{'s' * (result['chats'] != 1)}"
    say(f"In percent, over {result['turns']:,} turns of {chats}:")
    shown = ("precision", "recall", "fill_precision", "questions_saved")
    rows = [
        (name, "{:.1f} ({:.1f} to {:.1f})".format(*each["joint"]), *(each[key][0] for key in shown))
        for name, each in result["contexts"].items()
    ]
    heads = ("joint (95% interval)", "precision", "recall", "fills right", "questions saved")
    say_table(("context", *heads), rows)
    say(f"A value fills a form from a confidence of {confidence:g}.")
