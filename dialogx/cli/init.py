"""`dialogx init`."""

from pathlib import Path
from typing import Annotated

import typer

from dialogx.cli import options
from dialogx.cli.output import say

_COLOURS = {"+": "green", "-": "red"}


def init(
    config: Path = Path("config.yml"),
    domain: Annotated[Path | None, typer.Option(help="File or folder. Default: domain.yml")] = None,
    endpoints: Path = Path("endpoints.yml"),
    data: Annotated[Path, typer.Option(help="Read for a fallback rule; never changed.")] = Path(
        "data"
    ),
    intent: Annotated[
        list[str] | None, typer.Option(help="An intent that dialogx answers too. May be repeated.")
    ] = None,
    dry_run: options.DryRun = False,
) -> None:
    """Add dialogx to the Rasa project in this folder."""
    from dialogx.project.plan import plan_init

    plan = plan_init(config, domain, endpoints, data, intent or [])
    if not plan.files:
        say("dialogx is already part of this project. Nothing was changed.")
        return
    for line in plan.diff():
        say(line, colour=_COLOURS.get(line[:1]))
    for note in plan.notes:
        say(f"\nNote: {note}")
    if dry_run:
        return
    undo = "\n  ".join(plan.apply())
    folder = next(
        (f" --domain {f.path.parent}" for f in plan.files if f.path.stem == "dialogx"), ""
    )
    say(f"\nNext, run `rasa train{folder}` and `rasa run`, with a bundle from `dialogx export`.")
    say("dialogx answers when Rasa is unsure. To send it more, add a chat intent (docs/rasa.md).")
    say(f"To undo this, run the commands below and train again:\n  {undo}")
