"""`dialogx audit verify`: the logged scores again, from the stored text."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from dialogx.agent.agent import Agent
from dialogx.agent.answer import LOGGED_CANDIDATES
from dialogx.agent.encoder import Encoded
from dialogx.agent.memory import Memory
from dialogx.agent.scope import WHOLE
from dialogx.agent.scoring import Scores
from dialogx.core.progress import progress
from dialogx.core.selection import select
from dialogx.core.turns import Turn
from dialogx.db.audit import Audit, Record
from dialogx.db.conversations import turn_checksum
from dialogx.db.lookups import stored_turns
from dialogx.db.schema import to_turn

_TOLERANCE, ROUGH_TOLERANCE = 0.01, 1.0  # in points of score


class Finding(NamedTuple):
    kind: str  # "edited", "differs", "other model", "other release" or "erased"
    conversation: str
    position: int
    reply: int | None
    detail: str


@dataclass
class Verdict:
    verified: int = 0  # replies
    roughly: int = 0  # checked replies that another processor or onnxruntime wrote
    findings: list[Finding] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return all(each.kind in ("erased", "other release") for each in self.findings)


class _Stored(NamedTuple):
    turn: Turn
    encoded: Encoded
    hidden_at: float


def verify(agent: Agent, conversation: str | None) -> Verdict:
    """One conversation, or all."""
    audit, verdict = Audit(agent.database), Verdict()
    sizes = (
        {conversation: audit.find(conversation).turns}
        if conversation
        else {each["conversation"]: each["turns"] for each in audit.conversations()}
    )
    with progress("Verifying", sum(sizes.values()), "turn") as bar:
        for name in sizes:
            _verify(agent, name, verdict, bar.update)
    return verdict


def _verify(agent: Agent, name: str, verdict: Verdict, advance: Callable[[int], object]) -> None:
    audit = Audit(agent.database)
    conversation, replay = audit.find(name), _Replay(agent)
    for rows in stored_turns(agent.database, conversation):
        turns = list(map(to_turn, rows))
        for row, turn, fresh in zip(rows, turns, agent.encoder.turns(turns), strict=True):
            if turn_checksum(turn) != row.checksum:
                detail = "its text or speaker is not what was stored"
                verdict.findings.append(Finding("edited", name, turn.position, row.reply, detail))
            cached = row.data if row.fingerprint == agent.caches.fingerprint else None
            replay.add(_Stored(turn, _as_used(fresh, cached), row.hidden_at or np.inf))
        for log in audit.logs([row.reply for row in rows if row.reply]):
            if log["model"] != agent.manifest.fingerprint:
                problem = "other model", f"written by {log['model']}; give its bundle with --model"
            elif log["arithmetic"].split(".")[0] != agent.scorer.arithmetic.split(".")[0]:
                problem = "other release", "scored by other weights; that release can check it"
            elif log["position"] <= conversation.pruned_at:
                problem = "erased", "turns that it was scored on have been erased"
            elif log["message"] is None:
                problem = "differs", "the message that it answered is missing"
            else:
                problem = _compare(log, replay, agent.scorer.arithmetic, verdict)
            if problem[1]:
                verdict.findings.append(
                    Finding(problem[0], name, log["position"], log["id"], problem[1])
                )
            else:
                verdict.verified += 1
        advance(len(rows))


def _compare(log: Record, replay: "_Replay", arithmetic: str, verdict: Verdict) -> tuple[str, str]:
    theirs, ours, scores = log["arithmetic"].split("."), arithmetic.split("."), replay.scores(log)
    if theirs[2:] != ours[2:] and len(replay.memory.codes) > WHOLE:
        return "other release", "it scored so long a chat in another way; that release can check it"
    same = theirs[:2] == ours[:2]
    verdict.roughly += not same
    return "differs", next(_differences(log, scores, _TOLERANCE if same else ROUGH_TOLERANCE), "")


class _Replay:
    """The memory as it was for each reply in turn."""

    def __init__(self, agent: Agent) -> None:
        self._agent, self.memory = agent, Memory(agent.relevance)
        self._turns: list[_Stored] = []
        self._read = 0  # how many of the turns the memory has been offered
        self._valid = range(0)  # the positions of the replies that saw the same turns hidden

    def add(self, stored: _Stored) -> None:
        self._turns.append(stored)

    def scores(self, log: Record) -> Scores:
        asked, replied = log["message_position"], log["position"]
        if asked <= self.memory.covered or replied not in self._valid:
            self.memory, self._read, self._valid = Memory(self._agent.relevance), 0, range(2**62)
        new = []
        while (each := self._turns[self._read]).turn.position < asked:
            self._read += 1
            if each.hidden_at >= replied:
                new.append(each)
                self._valid = range(replied, int(min(self._valid.stop, each.hidden_at + 1)))
        if new:
            self.memory.extend([each.turn for each in new], [each.encoded for each in new])
        self.memory.covered = asked - 1
        weights = log["settings"]["weights"]
        query = self._agent.scorer.query(each.turn.text, weights)
        return self._agent.scorer.score(self.memory, query, each.encoded.vector, weights)


def _as_used(fresh: Encoded, data: bytes | None) -> Encoded:
    """The stored vectors, if they are the text's: processors round differently."""
    try:
        cached = Encoded.from_bytes(data or b"", fresh.vectors.shape[1])
    except ValueError:
        return fresh
    if list(map(len, cached.codes)) != list(map(len, fresh.codes)):
        return fresh
    gap = np.linalg.norm(cached.vector - fresh.vector) / np.linalg.norm(fresh.vector)
    return cached if gap < 0.08 else fresh


def _differences(log: Record, scores: Scores, tolerance: float) -> Iterator[str]:
    index = {scores.position(at): at for at in range(len(scores.totals))}
    settings, candidates = log["settings"], log["candidates"]
    chosen = select(scores.totals, settings["top_k"], settings["last_m"])
    weakest = min((scores.totals[at] for at in chosen if chosen[at] == "relevant"), default=np.inf)
    for each in candidates:
        at, turn = index.get(each["position"]), f"turn {each['position']}"
        if at is None:
            yield f"{turn} is logged, but could not have been a candidate"
            continue
        again: dict[str, Any] = {"score": scores.totals[at], **scores.parts(at)}
        for name, logged in {"score": each["score"], **each["parts"]}.items():
            if not abs(logged - again[name]) <= tolerance:
                yield f"{name} of {turn} is {logged:.2f}, but the text gives {again[name]:.2f}"
        if not abs(each["score"] - sum(each["parts"].values())) < 1e-6:
            yield f"score of {turn} is not the sum of its parts"
        near_tie = each["selected"] == "relevant" and again["score"] >= weakest - tolerance
        if each["selected"] not in (None, chosen.get(at)) and not near_tie:
            yield f"{turn} is logged as {each['selected']}, and the scores do not select it"
    if len(candidates) < (expected := min(len(index), LOGGED_CANDIDATES)):
        yield f"{len(candidates)} candidates are logged, where there were {expected}"
