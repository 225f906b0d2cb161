"""`dialogx import`, `dialogx recall` and `dialogx forget`."""

from contextlib import closing
from typing import Annotated

import typer

from dialogx.cli import options
from dialogx.cli.output import say, say_json, say_table
from dialogx.core.turns import one_import

_NAMED = 10  # conversations
_SOURCES = (
    "JSON Lines, a CSV transcript, Rasa's trackers or a public data set; a folder or an archive "
    "of them; or the SQLite file or URL of Rasa's or dialogx's database. See docs/formats.md."
)


def import_files(
    sources: Annotated[list[str], typer.Argument(help=_SOURCES)],
    db: options.Db = None,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """Store existing chats: all of them or none. Repeating an import adds nothing twice."""
    from dialogx.agent.agent import Agent
    from dialogx.corpora import read_chats

    chats = one_import(chat for source in sources for chat in read_chats(source))
    with Agent(db, model, device) as agent:
        added = agent.import_chats(chats, show_progress=True)
    names = ", ".join(list(added)[:_NAMED]) + (", …" if len(added) > _NAMED else "")
    say(f"Stored {sum(added.values()):,} new turns. Conversations ({len(added):,}): {names}")


def recall(
    query: str,
    conversation: options.Conversation = options.DEFAULT_CONVERSATION,
    k: Annotated[int, typer.Option("-k", help="How many turns.")] = 5,
    as_json: options.Json = False,
    db: options.Db = None,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """The stored turns most relevant to a query, best first."""
    from dialogx.agent.agent import Agent

    with Agent(db, model, device) as agent:
        hits = agent.recall(conversation, query, k)
    if as_json:
        say_json(hits)
    else:
        rows = [(hit.position, hit.score, hit.name or hit.role, hit.excerpt) for hit in hits]
        say_table(("turn", "score", "speaker", "text"), rows)


def forget(
    conversation: options.AnyConversation = None,
    older_than: Annotated[
        str | None, typer.Option(help="Only turns past this age, like 90d.")
    ] = None,
    dry_run: options.DryRun = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: options.Json = False,
    db: options.Db = None,
) -> None:
    """Erase a conversation, or all turns older than an age, with their vectors and logs."""
    from dialogx.core.times import time_ago
    from dialogx.db.database import Database
    from dialogx.db.erasure import erase

    before = None if older_than is None else time_ago(older_than)
    with closing(Database(db, read_only=True)) as database:  # a mistyped path creates nothing
        if dry_run or not yes:
            found = erase(database, conversation, before, dry_run=True)
    if not (dry_run or yes):
        typer.confirm(f"Erase {found} for good? (--yes skips this question)", abort=True, err=True)
    if not dry_run:
        with closing(Database(db)) as database:
            found = erase(database, conversation, before)
    if as_json:
        say_json(found._asdict() | {"dry_run": dry_run})
    else:
        say(f"{'Would erase' if dry_run else 'Erased'} {found}.")
