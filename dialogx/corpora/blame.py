"""Errors that say where a record stands."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

from dialogx.core.errors import DialogxError, first_line
from dialogx.core.turns import TOO_DEEP

FORMATS = (
    'dialogx reads JSON Lines with one {"id": ..., "messages": [{"role": ..., "content": ...}]} a '
    "line, CSV with the header conversation,role,text, Rasa's trackers, and the data sets in "
    "docs/formats.md."
)


class CompanionFileError(DialogxError):
    """A data set's file that holds no dialogues. A folder is read without it."""


@contextmanager
def blamed_on(place: str) -> Iterator[None]:
    """Report whatever goes wrong with a record together with where it stands."""
    try:
        yield
    except CompanionFileError as error:
        raise CompanionFileError(f"{place}: {error}") from error
    except DialogxError as error:
        raise DialogxError(f"{place}: {error}") from error
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, " if error.doc.strip().count("\n") else ""
        raise DialogxError(
            f"{place}: Not valid JSON at {where}column {error.colno} ({error.msg}). Correct it."
        ) from error
    except KeyError as error:
        raise DialogxError(f"{place}: The field {error} is missing. {FORMATS}") from error
    except RecursionError as error:
        raise DialogxError(f"{place}: {TOO_DEEP}") from error
    except (TypeError, AttributeError, ValueError, IndexError) as error:
        raise DialogxError(
            f"{place}: The record has another shape ({first_line(error)}). {FORMATS}"
        ) from error
