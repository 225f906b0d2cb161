"""Times as people write them."""

import warnings
from contextlib import suppress
from datetime import datetime, timezone

from dateutil import parser

from dialogx.core.errors import DialogxError

_FIX = "Write it like 2024-03-31T14:05:00+01:00."
_MILLISECONDS_FROM = 1e11  # as seconds this is the year 5138; as milliseconds, 1973


def parse_time(value: object) -> datetime | None:
    """A date or a Unix time, in UTC. A time without a zone is taken to be in UTC."""
    if value is None or value == "":
        return None
    try:
        if isinstance(value, int | float) and not isinstance(value, bool):
            seconds = value / 1000 if value >= _MILLISECONDS_FROM else value
            return datetime.fromtimestamp(seconds, timezone.utc)
        time = _parse_text(str(value).strip())
        return time.replace(tzinfo=time.tzinfo or timezone.utc).astimezone(timezone.utc)
    except (ValueError, OverflowError, OSError, parser.UnknownTimezoneWarning) as error:
        raise DialogxError(f"{value!r} cannot be read as a time. {_FIX}") from error


def _parse_text(text: str) -> datetime:
    if len(text) >= len("2024-03-31"):
        with suppress(ValueError):
            return parser.isoparse(text)
    # Two readings that differ in every guess agree only if the text leaves nothing to guess.
    year_first = text[:4].isdigit()
    with warnings.catch_warnings():
        warnings.simplefilter("error", parser.UnknownTimezoneWarning)
        one = parser.parse(text, default=datetime(2000, 1, 1))
        other = parser.parse(text, default=datetime(2004, 3, 3), dayfirst=not year_first)
    if one != other:
        raise DialogxError(f"The time {text!r} could be {one.date()} or {other.date()}. {_FIX}")
    return one
