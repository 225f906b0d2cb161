"""`dialogx doctor`."""

import typer

from dialogx.cli import options
from dialogx.cli.output import say


def doctor(
    db: options.Db = None, model: options.Model = None, device: options.Device = "auto"
) -> None:
    """Check the install, the bundle, the device and the database. Changes nothing."""
    from dialogx.agent.diagnosis import diagnose

    healthy = True
    for passed, subject, finding in diagnose(db, model, device):
        say(f"{'ok' if passed else 'FAILED':6} {subject:11} {finding}")
        healthy &= passed
    raise typer.Exit(0 if healthy else 1)
