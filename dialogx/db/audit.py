"""Reading the transcript and the relevance log. Needs no model."""

from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa

from dialogx.core.errors import NotFoundError
from dialogx.core.settings import PARTS
from dialogx.db.conversations import find_conversation
from dialogx.db.database import Database
from dialogx.db.schema import TURN_COLUMNS, conversations, replies, scores, turns

Record = dict[str, Any]
_PAGE = 1000
_LARGEST_ID = 2**63 - 1


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def conversations(self) -> Iterator[Record]:
        query = sa.select(conversations).order_by(conversations.c.id).limit(_PAGE)
        after = 0
        while page := self._all(query.where(conversations.c.id > after)):
            after = page[-1]["id"]
            for row in page:
                yield {
                    "conversation": row["name"],
                    "turns": row["turns"],
                    "created": row["created"],
                }

    def transcript(self, conversation: str) -> Iterator[Record]:
        """Every turn. One that dialogx wrote has its reply's id and the positions it recalled."""
        with self._database.read() as connection:
            found = find_conversation(connection, conversation)
        for first in range(1, found.turns + 1, _PAGE):
            span = first, first + _PAGE - 1
            page = self._all(
                sa.select(*TURN_COLUMNS, replies.c.id.label("reply"))
                .outerjoin(replies, _same_turn(replies.c.position))
                .where(turns.c.conversation_id == found.id, turns.c.position.between(*span))
                .order_by(turns.c.position)
            )
            recalled: dict[int, list[int]] = {}
            for row in self._all(
                sa.select(scores.c.reply_id, scores.c.position)
                .join(replies)
                .where(replies.c.conversation_id == found.id, replies.c.position.between(*span))
                .where(scores.c.selected == "relevant")
                .order_by(scores.c.position)
            ):
                recalled.setdefault(row["reply_id"], []).append(row["position"])
            for row in page:
                yield row | {"recalled": recalled.get(row["reply"], [])}

    def why(self, reply_id: int | None = None, conversation: str | None = None) -> Record:
        """A reply's log, with its candidates best first. Without an id, the latest reply's."""
        query = (
            sa.select(
                replies, conversations.c.name.label("conversation"), turns.c.text, turns.c.time
            )
            .join(conversations, conversations.c.id == replies.c.conversation_id)
            .join(turns, _same_turn(replies.c.position))
        )
        latest = replies.c.id
        if conversation is not None:
            with self._database.read() as connection:
                found = find_conversation(connection, conversation)
            query, latest = query.where(replies.c.conversation_id == found.id), replies.c.position
        if reply_id is not None:
            query = query.where(replies.c.id == (reply_id if 0 < reply_id <= _LARGEST_ID else 0))
        rows = self._all(query.order_by(latest.desc()).limit(1))
        if not rows:
            which = "yet" if reply_id is None else reply_id
            where = (
                "this database" if conversation is None else f"the conversation {conversation!r}"
            )
            raise NotFoundError(
                f"There is no reply {which} in {where}. `dialogx audit show CONVERSATION` gives "
                "the id of each reply."
            )
        reply = rows[0]
        in_chat = turns.c.conversation_id == reply.pop("conversation_id")
        asked = sa.select(turns.c.text).where(
            in_chat, turns.c.position == reply["message_position"]
        )
        reply["message"] = next((row["text"] for row in self._all(asked)), None)  # unless erased
        candidates = self._all(
            sa.select(scores, *TURN_COLUMNS[1:])
            .join(turns, in_chat & (turns.c.position == scores.c.position))
            .where(scores.c.reply_id == reply["id"])
            .order_by(scores.c.score.desc(), scores.c.position)
        )
        for row in candidates:
            del row["reply_id"]
            row["parts"] = {part: row.pop(part) for part in PARTS}
        return reply | {"candidates": candidates}

    def _all(self, query: Any) -> list[Record]:
        with self._database.read() as connection:
            return [dict(row) for row in connection.execute(query).mappings()]


def _same_turn(position: Any) -> Any:
    return (turns.c.conversation_id == replies.c.conversation_id) & (turns.c.position == position)
