"""The day or month that a message names: "What did I order on 3 May?"."""

import re

import numpy as np

_MONTHS = "january february march april may june july august september october november december"
_DAY = r"[0-3]?\d(?!\d)"
_DATE = re.compile(
    rf"""(?:(?P<before>\b{_DAY})(?:st|nd|rd|th)?\ (?:of\ )?|\b(?:in|of|since|early|late)\ )?
    \b(?P<month>{_MONTHS.replace(" ", "|")})\b
    (?:\ (?P<after>{_DAY})(?:st|nd|rd|th)?)?(?:,?\ (?P<year>(?:19|20)\d\d))?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)
_TOLD_WITHIN = 7  # days: people tell of a thing after it happened


def nearness_to_date(text: str, days: np.ndarray) -> tuple[np.ndarray, bool] | None:
    """From 0 to 1 for each of `days` since 1970, and whether `text` names a day or just a month."""
    # A month's name alone may be a person's, or "may".
    named = next((each for each in _DATE.finditer(text) if each[0] != each["month"]), None)
    if not named:
        return None
    day = int(named["before"] or named["after"] or 0)
    month = _MONTHS.split().index(named["month"].lower())
    known = np.nan_to_num(days, nan=-1e5)
    nearness = np.zeros(len(days))
    years = known.astype("i8").astype("M8[D]").astype("M8[Y]")
    for year in [np.datetime64(named["year"])] if named["year"] else [years, years - 1]:
        start = (year.astype("M8[M]") + month).astype("M8[D]").astype(float) + max(day - 1, 0)
        early, late = start - known, known - start - (1 if day else 31)
        nearness = np.maximum(nearness, np.exp(-np.maximum(early, late / _TOLD_WITHIN).clip(0)))
    return nearness * ~np.isnan(days), bool(day)
