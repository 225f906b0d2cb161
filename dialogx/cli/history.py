"""`dialogx import` and `dialogx recall`."""

from pathlib import Path
from typing import Annotated

import typer

from dialogx.cli import options
from dialogx.cli.output import say, say_json, say_table

_NAMED = 10  # conversations


def import_files(
    files: Annotated[list[Path], typer.Argument(help="JSON Lines, DailyDialog or LoCoMo.")],
    db: options.Db = None,
    model: options.Model = None,
    device: options.Device = "auto",
) -> None:
    """Store existing chats: all of them or none. Repeating an import adds nothing twice."""
    from dialogx.agent.agent import Agent
    from dialogx.corpora import read_chats

    chats = [chat for path in files for chat in read_chats(path)]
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
