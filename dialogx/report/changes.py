"""A change to a slot, in words."""

import json

from dialogx.db.audit import Record

_ORIGINS = {
    "user": "from",
    "assistant": "offered in",
    "slot": "as in another slot, from",
    "choice": "inferred from",
    "entity": "an entity in",
    "given": "imported with",
}


def described(change: Record) -> tuple[str, int | None]:
    """The words, and the position that is to follow them."""
    if change["value"] is None:
        return f"{change['slot']} is empty", None
    value = json.dumps(change["value"], ensure_ascii=False)
    how = f"confidence {change['confidence']:.2f}, {_ORIGINS[change['origin']]} turn"
    return f"{change['slot']} = {value}, {how}", change["source"]
