"""Times as people write them."""

import re
import warnings
from contextlib import suppress
from datetime import datetime, timedelta, timezone

from dateutil import parser

from dialogx.core.errors import DialogxError

_FIX = "Write it like 2024-03-31T14:05:00+01:00."
_DAY = 86_400
_UNITS = {
    "seconds": 1,
    "minutes": 60,
    "hours": 3600,
    "days": _DAY,
    "weeks": 7 * _DAY,
    "years": 365 * _DAY,
}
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


def time_ago(age: str) -> datetime:
    """The moment that an age like `90d` reaches back to."""
    match = re.fullmatch(r"\s*(\d{1,6})\s*([a-z]+)\s*", age.lower())
    units = [unit for unit in _UNITS if match and match[2] != "m" and unit.startswith(match[2])]
    if not (match and units):  # "m" could be minutes or months
        raise DialogxError(f"The age {age!r} cannot be read. Write it like 12h, 90d, 8w or 2y.")
    try:
        return datetime.now(timezone.utc) - timedelta(seconds=int(match[1]) * _UNITS[units[0]])
    except OverflowError:
        raise DialogxError(f"The age {age!r} reaches back before the year 1. Lower it.") from None


def time_or_age(text: str | None) -> datetime | None:
    return time_ago(text) if text and re.fullmatch(r"\d+ ?[A-Za-z]+", text) else parse_time(text)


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
