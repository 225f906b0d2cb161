"""One reply, from the scores of the earlier turns to its text and its log."""

import time
from collections.abc import Callable, Generator
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from dialogx.agent.scoring import Scores
from dialogx.agent.writer import Writer
from dialogx.core.selection import best, select
from dialogx.core.settings import Settings
from dialogx.core.slots import Value, plain
from dialogx.core.turns import Hit, Reply, Turn
from dialogx.db.history import ReplyLog

LOGGED_CANDIDATES = 64  # beyond this, the best and the selected: the log grows linearly


class Clock:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, name: str) -> None:
        last, self._last = self._last, time.perf_counter()
        self.laps[name] = round(self.laps.get(name, 0) + 1000 * (self._last - last), 2)


def choose_context(scores: Scores, message: Turn, settings: Settings) -> dict[int, Hit]:
    """The selected turns by their index in `scores`, in time order, and then the message."""
    selected = select(scores.totals, settings.top_k, settings.last_m)
    context = {index: scores.hit(index, reason) for index, reason in selected.items()}
    return context | {len(scores.totals): unscored(message)}


class Answer:
    def __init__(
        self, writer: Writer, scores: Scores, message: Turn, settings: Settings, clock: Clock
    ) -> None:
        self._writer, self._scores, self._settings, self._clock = writer, scores, settings, clock
        self._selected = choose_context(scores, message, settings)
        self.prompt = writer.prompt(list(self._selected.values()), settings, scores)
        clock.lap("select")

    def write(
        self, keep: Callable[[str, str], Reply], conversation: str | None = None
    ) -> Generator[str, None, Reply]:
        """Yield the pieces, then hand `keep` the text and how it ended."""
        pieces, text = self._writer.write(self.prompt, self._settings, conversation), ""
        try:
            while True:
                piece = next(pieces)
                self._clock.lap("decode" if text else "first_piece")
                text += piece
                yield piece
        except StopIteration as end:
            self._clock.lap("decode")
            ending = end.value
        except (GeneratorExit, KeyboardInterrupt):
            if text:  # the user has read this much
                keep(text, "interrupted")
            raise
        finally:
            pieces.close()
        return keep(text, ending)

    def log(self, model: str, arithmetic: str, ending: str) -> ReplyLog:
        scores, (*used, message) = self._scores, self.prompt.context
        fitted = {hit.position for hit in used}
        reasons = {at: hit.reason for at, hit in self._selected.items() if hit.position in fitted}
        logged = np.union1d(best(scores.totals, LOGGED_CANDIDATES), list(reasons)).astype(int)
        return ReplyLog(
            message_position=message.position,
            reach=message.position - self.prompt.context[0].position,
            model=model,
            arithmetic=arithmetic,
            ending=ending,
            settings=asdict(self._settings),
            timings_ms=self._clock.laps,
            prompt=self.prompt.text,
            scores=[
                {"position": scores.position(at), "selected": reasons.get(at)}
                | {"score": float(scores.totals[at]), **scores.parts(at)}
                for at in logged.tolist()
            ],
        )


def logged_reply(log: dict[str, Any], slots: dict[str, Value]) -> Reply:
    """The Reply again, from what `Audit.why` gives."""
    context = [
        Hit(
            **{field.name: each[field.name] for field in fields(Turn)},
            score=each["score"],
            parts=each["parts"],
            excerpt=each["text"],
            reason=each["selected"],
        )
        for each in sorted(log["candidates"], key=lambda each: each["position"])
        if each["selected"]
    ]
    message = Turn(role="user", text=log["message"] or "", position=log["message_position"])
    return Reply(
        id=log["id"],
        position=log["position"],
        text=log["text"],
        context=[*context, unscored(message)],
        ending=log["ending"],
        state=plain(slots),
        slots=slots,
        timings_ms=log["timings_ms"],
    )


def unscored(message: Turn) -> Hit:
    return Hit(**vars(message), score=0.0, parts={}, excerpt=message.text, reason="message")
