"""A reply on its way."""

from collections.abc import Generator
from contextlib import suppress

from dialogx.core.turns import Hit, Reply


class _Discarded(Exception):
    pass


class Stream:
    """Iterate for the reply's pieces. After the last one, `reply` holds the stored Reply.

    If it is closed or dropped early, the pieces given so far are stored as the reply.
    """

    def __init__(self, context: list[Hit], pieces: Generator[str, None, Reply]) -> None:
        self.context, self._pieces = context, pieces
        self.reply: Reply | None = None

    @classmethod
    def of(cls, reply: Reply) -> "Stream":
        """A reply that is already written, as one piece."""

        def whole() -> Generator[str, None, Reply]:
            yield reply.text
            return reply

        return cls(reply.context, whole())

    def __iter__(self) -> "Stream":
        return self

    def __next__(self) -> str:
        try:
            return next(self._pieces)
        except StopIteration as end:
            self.reply = self.reply or end.value
            raise StopIteration from None

    def finish(self) -> Reply:
        """Run to the end and return the Reply."""
        while self.reply is None:
            if next(self, None) is None and self.reply is None:
                raise ValueError("The stream was closed before its reply ended.")
        return self.reply

    def close(self) -> None:
        self._pieces.close()

    def discard(self) -> None:
        """Stop, and store no reply: for pieces that nobody has read."""
        with suppress(_Discarded):
            self._pieces.throw(_Discarded())
