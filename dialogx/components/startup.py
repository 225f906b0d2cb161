"""Rasa builds the store and the NLG apart, and hides failures. Here they meet and fail loudly."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from dialogx.core.errors import DialogxError


class Startup:
    store: Any = None  # the one built last: Rasa builds a store, then an NLG, then loads the model
    serving = False


@contextmanager
def stopping_rasa() -> Iterator[None]:
    """Rasa would log an Exception and serve on without us. A later model swap only fails."""
    try:
        yield
    except DialogxError as error:
        if Startup.serving:
            raise
        logging.getLogger("sanic.error").addFilter(_is_not_our_exit)
        raise SystemExit(f"dialogx cannot start: {error}") from None


def _is_not_our_exit(record: logging.LogRecord) -> bool:
    return not (record.exc_info and record.exc_info[0] is SystemExit)
