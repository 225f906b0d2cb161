"""`dialogx audit`."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from dialogx.cli import options
from dialogx.cli.output import one_line, say, say_json, say_json_array, say_table

if TYPE_CHECKING:
    from dialogx.db.audit import Audit

app = typer.Typer(help="Read the transcripts and the relevance log.", no_args_is_help=True)
InConversation = Annotated[str | None, typer.Option("--conversation", "-c", help="Its id.")]
_SHOWN = 8  # candidates, besides the selected ones


@contextmanager
def _audit(db: str | None) -> Iterator["Audit"]:
    from dialogx.db.audit import Audit
    from dialogx.db.database import Database

    with closing(Database(db, read_only=True)) as database:
        yield Audit(database)


@app.command()
def show(
    name: Annotated[str | None, typer.Argument(metavar="[CONVERSATION]")] = None,
    conversation: InConversation = None,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    """A conversation's turns, and what each reply recalled. With none named, list them."""
    name = conversation if name is None else name
    with _audit(db) as audit:
        if as_json:
            say_json_array(audit.conversations() if name is None else audit.transcript(name))
        elif name is None:
            rows = [(c["turns"], c["created"], c["conversation"]) for c in audit.conversations()]
            say_table(("turns", "since (UTC)", "conversation"), rows)
        else:
            for turn in audit.transcript(name):
                text = turn["text"].replace("\n", "\n" + " " * 8)
                say(f"{turn['position']:>6}  {one_line(turn['name'] or turn['role'])}: {text}")
                if turn["reply"] is not None:
                    recalled = ", ".join(map(str, turn["recalled"])) or "nothing"
                    say(f"{'':8}[reply {turn['reply']}, recalled {recalled}]")


@app.command()
def why(
    reply_id: Annotated[int | None, typer.Argument(help="Default: the latest reply.")] = None,
    conversation: InConversation = None,
    everything: Annotated[bool, typer.Option("--all", help="Every logged candidate.")] = False,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    """Why a reply was given: each candidate's score by part, and the exact prompt."""
    with _audit(db) as audit:
        log = audit.why(reply_id, conversation)
    if as_json:
        say_json(log)
        return
    say(f"Reply {log['id']} in {log['conversation']!r}, {log['time']:%Y-%m-%d %H:%M:%S} UTC")
    say(f"  turn {log['message_position']}, user: {one_line(log['message'], 500)}")
    say(f"  turn {log['position']}, assistant: {one_line(log['text'])}\n")
    ranked = enumerate(log["candidates"])
    shown = [each for rank, each in ranked if everything or rank < _SHOWN or each["selected"]]
    if shown:
        say_table(
            ("turn", "used as", "score", *shown[0]["parts"], "text"),
            [
                (c["position"], c["selected"] or "-", c["score"], *c["parts"].values(),
                 f"{c['name'] or c['role']}: {one_line(c['text'], 200)}")
                for c in shown
            ],
        )  # fmt: skip
    settings = log["settings"]
    say(
        f"Earlier turns: {log['message_position'] - 1:,}, of which {len(log['candidates'])} are "
        f"logged. Selection: top-{settings['top_k']} + last-{settings['last_m']}."
    )
    say(f"Model {log['model']}, {sum(log['timings_ms'].values()):.0f} ms, ending: {log['ending']}.")
    say("\nPrompt:\n  " + log["prompt"].rstrip().replace("\n", "\n  "))
