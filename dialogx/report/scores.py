"""Every logged score as CSV or JSON Lines, a reply at a time."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from dialogx.core.escapes import spreadsheet_cell
from dialogx.core.settings import PARTS
from dialogx.core.turns import to_json
from dialogx.db.audit import Audit, Filter, Record

_COLUMNS = (
    "reply_id",
    "conversation",
    "time",
    "position",
    "selected",
    "score",
    *PARTS,
    "role",
    "text",
)
_AT_ONCE = 20  # replies


def score_lines(audit: Audit, which: Filter, as_csv: bool) -> Iterator[str]:
    """A wrong filter is refused before anything is given."""
    replies = audit.replies(which)
    pages = iter(lambda: [each["id"] for each in islice(replies, _AT_ONCE)], [])
    logs = (log for ids in chain([next(pages, [])], pages) for log in audit.logs(ids))
    if as_csv:
        return chain([_csv([_COLUMNS])], (_csv(row.values() for row in _rows(log)) for log in logs))
    return ("".join(to_json(row) + "\n" for row in _rows(log)) for log in logs)


def _rows(log: Record) -> Iterator[Record]:
    shared = {
        "reply_id": log["id"],
        "conversation": log["conversation"],
        "time": log["time"].isoformat(),
    }
    for each in log["candidates"]:
        row = each | each["parts"] | shared
        yield {name: row[name] for name in _COLUMNS}


def _csv(rows: Iterable[Iterable[Any]]) -> str:
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(
        [spreadsheet_cell(cell) if isinstance(cell, str) else cell for cell in row] for row in rows
    )
    return out.getvalue()
