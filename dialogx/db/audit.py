"""Reading the transcript and the relevance log, a page at a time. Needs no model."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from dialogx.core.errors import NotFoundError
from dialogx.core.settings import PARTS, check_number
from dialogx.core.times import time_or_age
from dialogx.core.turns import check_text
from dialogx.db.conversations import Conversation, find_conversation
from dialogx.db.database import Database
from dialogx.db.schema import TURN_COLUMNS, conversations, replies, same_turn, scores, slots, turns
from dialogx.db.slots import SPENT, VALUE_FIELDS

Record = dict[str, Any]
_PAGE = 1000  # turns or conversations
_REPLY_PAGE = 50
LARGEST_ID, LARGEST_POSITION = 2**63 - 1, 2**31 - 1

_r, _asked = replies.c, turns.alias("asked")
_REPLIES = (
    sa.select(
        _r.id,
        conversations.c.name.label("conversation"),
        _r.position,
        _r.message_position,
        turns.c.time,
        _asked.c.text.label("message"),  # null if it has been erased
        turns.c.text,
        _r.reach,
        _r.model,
        _r.ending,
    )
    .select_from(replies)
    .join(conversations, conversations.c.id == _r.conversation_id)
    .join(turns, same_turn(replies))
    .outerjoin(
        _asked,
        (_asked.c.conversation_id == _r.conversation_id)
        & (_asked.c.position == _r.message_position),
    )
)
_CANDIDATES = (
    sa.select(scores, *TURN_COLUMNS[1:])
    .select_from(scores.join(replies))
    .join(
        turns,
        (turns.c.conversation_id == _r.conversation_id) & (turns.c.position == scores.c.position),
    )
    .where(scores.c.reply_id.in_(sa.bindparam("ids", expanding=True)))
    .order_by(scores.c.reply_id, scores.c.score.desc(), scores.c.position)
)


@dataclass(frozen=True)
class Filter:
    """Which replies. Each field that is set narrows them down."""

    conversation: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    text: str | None = None  # in the message or the reply, in any letter case
    model: str | None = None  # the start of a fingerprint
    min_reach: int | None = None
    before: int | None = None  # a reply's id, to continue from

    @classmethod
    def parse(
        cls,
        conversation: str | None = None,
        since: str | None = None,
        until: str | None = None,
        text: str | None = None,
        model: str | None = None,
        min_reach: int | None = None,
        before: int | None = None,
    ) -> "Filter":
        """From what a user typed: each time is a date or an age."""
        return cls(
            conversation, time_or_age(since), time_or_age(until), text, model, min_reach, before
        )


class Audit:
    def __init__(self, database: Database) -> None:
        self._database = database

    def find(self, conversation: str) -> Conversation:
        with self._database.read() as connection:
            return find_conversation(connection, conversation)

    def conversations(self, after: int = 0) -> Iterator[Record]:
        """In the order in which they began. `turns` is the latest position."""
        c = conversations.c
        query = sa.select(c.id, c.name.label("conversation"), c.turns, c.created).order_by(c.id)
        while page := self._all(query.where(c.id > after).limit(_PAGE)):
            after = page[-1]["id"]
            yield from page

    def transcript(
        self, conversation: str, first: int = 1, last: int | None = None
    ) -> Iterator[Record]:
        """Every turn, with its changes to slots. A reply has its id and the turns it recalled."""
        found = self.find(conversation)
        last = min(found.turns, last or found.turns)
        for start in range(first, last + 1, _PAGE):
            span = start, min(start + _PAGE - 1, last)
            page = self._all(
                sa.select(*TURN_COLUMNS, turns.c.hidden, _r.id.label("reply"))
                .outerjoin(replies, same_turn(replies))
                .where(turns.c.conversation_id == found.id, turns.c.position.between(*span))
                .order_by(turns.c.position)
            )
            recalled = defaultdict(list)
            for row in self._all(
                sa.select(scores.c.reply_id, scores.c.position)
                .join(replies)
                .where(_r.conversation_id == found.id, _r.position.between(*span))
                .where(scores.c.selected == "relevant")
                .order_by(scores.c.position)
            ):
                recalled[row["reply_id"]].append(row["position"])
            changes = self._changes(found, span)
            for row in page:
                row["recalled"] = recalled.get(row["reply"], [])
                yield row | {"slots": changes.get(row["position"], [])}

    def replies(self, which: Filter) -> Iterator[Record]:
        """The latest first."""
        query, order = _REPLIES.where(*_conditions(which)), _r.id
        if which.conversation is not None:  # the same order, from the conversation's own index
            query = query.where(_r.conversation_id == self.find(which.conversation).id)
            order = _r.position
        query, rest = query.order_by(order.desc()).limit(_REPLY_PAGE), sa.true()
        if which.before is not None:
            before = check_number("before", which.before, int, 1, LARGEST_ID)
            start = self._all(sa.select(order.label("at")).where(_r.id == before))
            rest = order < start[0]["at"] if start else _r.id < before
        wanted = (which.text or "").lower()
        while page := self._all(query.where(rest)):
            rest = order < page[-1][order.name]
            yield from (r for r in page if wanted in f"{r['message'] or ''}\n{r['text']}".lower())

    def logs(self, ids: Sequence[int]) -> Iterator[Record]:
        """These replies' logs, each with its candidates best first."""
        for start in range(0, len(ids), _REPLY_PAGE):
            chosen = ids[start : start + _REPLY_PAGE]
            candidates = defaultdict(list)
            for row in self._all(_CANDIDATES, ids=chosen):
                row["parts"] = {part: row.pop(part) for part in PARTS}
                candidates[row.pop("reply_id")].append(row)
            query = _REPLIES.add_columns(_r.arithmetic, _r.settings, _r.timings_ms, _r.prompt)
            logs = {log["id"]: log for log in self._all(query.where(_r.id.in_(chosen)))}
            for log in (logs[each] for each in chosen if each in logs):
                yield log | {"candidates": _explained(candidates[log["id"]], log)}

    def why(self, reply_id: int | None = None, conversation: str | None = None) -> Record:
        """One reply's log. Without an id, the latest reply's."""
        latest = next(self.replies(Filter(conversation)), {}) if reply_id is None else {}
        wanted = reply_id or latest.get("id", 0)
        for log in self.logs([wanted] if 0 < wanted <= LARGEST_ID else []):
            if conversation in (None, log["conversation"]):
                return log
        where = "this database" if conversation is None else f"the conversation {conversation!r}"
        raise NotFoundError(
            f"There is no reply {'yet' if reply_id is None else reply_id} in {where}. "
            "`dialogx audit list` gives the id of each reply."
        )

    def _changes(self, found: Conversation, span: tuple[int, int]) -> dict[int, list[Record]]:
        s, changes = slots.c, defaultdict(list)
        query = (
            sa.select(s.position, s.slot, *(s[field] for field in VALUE_FIELDS))
            .where(s.conversation_id == found.id, s.position.between(*span), s.kind != SPENT)
            .order_by(s.position, s.kind, s.slot)
        )
        for row in self._all(query) if self._database.has_slots else []:
            changes[row.pop("position")].append(row)
        return changes

    def _all(self, query: Any, **given: Any) -> list[Record]:
        with self._database.read() as connection:
            result = connection.execute(query, given)
            names = list(map(str, result.keys()))
            return [dict(zip(names, row, strict=True)) for row in result.all()]


def _conditions(which: Filter) -> Iterator[Any]:
    if which.since:
        yield turns.c.time >= which.since
    if which.until:
        yield turns.c.time < which.until
    if which.model:
        yield _r.model.like(_pattern(check_text(which.model, "model", 64)) + "%", escape="/")
    if which.min_reach:
        yield _r.reach >= check_number("min_reach", which.min_reach, int, 0, LARGEST_POSITION)
    if which.text:
        pattern = f"%{_pattern(check_text(which.text, 'search text', 1000))}%"
        texts = (sa.func.lower(each.c.text, type_=sa.Text) for each in (turns, _asked))
        yield sa.or_(*(text.like(pattern, escape="/") for text in texts))


def _pattern(text: str) -> str:
    """For LIKE, and a little too wide: SQL's `lower` may know only ASCII, and NUL is escaped."""

    def one(char: str) -> str:
        if char in "\0\uffff":
            return "__"
        if not char.isascii() and char.lower() != char.upper():
            return "_"
        return "/" * (char in "%_/") + char.lower()

    return "".join(map(one, text))


def _explained(candidates: list[Record], log: Record) -> list[Record]:
    top_k, last_m, rank = log["settings"]["top_k"], log["settings"]["last_m"], 0
    for each in candidates:
        rank += each["selected"] != "recent"
        if each["selected"] == "recent":
            each["why"] = f"in the last {last_m}"
        elif each["selected"]:
            each["why"] = f"in the top {top_k}"
        elif rank <= top_k and log["prompt"] is not None:
            each["why"] = "no room in the prompt"
        else:
            each["why"] = f"below the top {top_k}"
    return candidates
