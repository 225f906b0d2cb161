"""The command line. Each command imports what it needs when it runs, so that --help is instant."""

import sys

import typer

from dialogx.cli import (
    audit,
    chat,
    doctor,
    evaluate,
    evaluate_zoo,
    export,
    history,
    init,
    serve,
    train,
)
from dialogx.cli.evaluate_replies import replies
from dialogx.cli.output import note
from dialogx.core.errors import DialogxError

app = typer.Typer(
    help="A chat assistant that keeps every turn, replies from those that matter, and logs why.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(chat.chat)
app.command("import")(history.import_files)
app.command()(history.recall)
app.command()(history.forget)
app.command()(export.export)
app.command()(init.init)
app.command()(serve.serve)
app.add_typer(audit.app, name="audit")
app.add_typer(train.app, name="train")
evaluate.app.command()(replies)
evaluate.app.add_typer(evaluate_zoo.app)
app.add_typer(evaluate.app, name="eval")
app.command()(doctor.doctor)


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="dialogx")
    except DialogxError as error:
        note(f"Error: {error}")
        sys.exit(1)
