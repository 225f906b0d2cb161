"""`dialogx eval state`: the tracker carries its own state through labelled chats."""

import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dialogx.agent.agent import Agent
from dialogx.agent.replay import memories
from dialogx.agent.tracking.tracker import LAST_M, TOP_K, Tracker
from dialogx.core.errors import DialogxError
from dialogx.core.progress import progress
from dialogx.core.selection import select
from dialogx.core.settings import check_names
from dialogx.core.slots import DONTCARE, FILL_CONFIDENCE, State, as_text
from dialogx.core.spelling import folded
from dialogx.core.turns import Message, numbered
from dialogx.corpora.labels import read_labelled
from dialogx.evaluation.bootstrap import intervals

SERVED = f"top-{TOP_K}+last-{LAST_M}"
CONTEXTS = {SERVED: (TOP_K, LAST_M), "last-4": (0, 4), "last-2": (0, 2), "all": (0, 128)}
# Each figure is a percentage of two counts.
_RATIOS = {
    "joint": ("exact", "turns"),
    "group_joint": ("exact_groups", "groups"),
    "precision": ("right", "predicted"),
    "recall": ("right", "labelled"),
    "fill_precision": ("right_filled", "filled"),
    "questions_saved": ("right_filled", "askable"),
}

Counts = Counter[str]


def evaluate_state(
    source: str | Path,
    model: str | os.PathLike[str] | None = None,
    device: str | None = None,
    contexts: Sequence[str] = tuple(CONTEXTS),
    confidence: float = FILL_CONFIDENCE,
    given_groups: bool = False,
    strict: bool = True,
) -> dict[str, Any]:
    """For each context: each figure with its 95% interval, and the counts by group of slots."""
    check_names(contexts, CONTEXTS, "context")
    with Agent(":memory:", model, device) as agent:
        if not agent.tracker:
            raise DialogxError(
                "This bundle has no tracker. Run `dialogx train tracker`, then `dialogx export "
                "--checkpoint DIR`."
            )
        chats = read_labelled([source], agent.tracker.slots, strict)
        groups = {slot.name: slot.group for slot in agent.tracker.slots}
        counts = {name: [Counts() for _ in chats] for name in contexts}
        with progress("Tracking", len(chats), "chat") as bar:
            for number, chat in enumerate(chats):
                for name, state, labels in states(agent, chat, contexts, given_groups):
                    counts[name][number].update(counted(state, labels, groups, confidence))
                bar.update()
    figures = {name: _figures(each, counts[contexts[0]]) for name, each in counts.items()}
    turns = sum(each["turns"] for each in counts[contexts[0]])
    return {"chats": len(chats), "turns": turns, "confidence": confidence, "contexts": figures}


def states(
    agent: Agent, chat: Sequence[Message], contexts: Sequence[str], given_groups: bool
) -> Iterator[tuple[str, State, dict[str, Any]]]:
    """At each labelled turn: the context's name, the tracked state and the labels."""
    tracker, turns, weights = agent.tracker, numbered(chat), agent.settings.weights
    assert tracker
    totals = {at: np.zeros(at) for at, turn in enumerate(chat) if turn.role == "user"}
    if SERVED in contexts and (stops := [at for at in totals if at >= TOP_K + LAST_M]):
        encoded = agent.encoder.turns(chat[: stops[-1] + 1])
        for at, memory in memories(agent.relevance, chat, encoded, stops):
            query = agent.scorer.query(chat[at].text, weights)
            totals[at] = agent.scorer.score(memory, query, encoded[at].vector, weights).totals
    slots = _of_groups(tracker, chat) if given_groups else None
    for name in contexts:
        state: State = {}
        for at, scores in totals.items():
            selected = select(scores, *CONTEXTS[name])
            state = tracker.track(turns[:at], selected, turns[at], state, slots)
            if (labels := chat[at].state) is not None:
                yield name, state, labels


def counted(
    state: State, labels: Mapping[str, Any], groups: Mapping[str, str], confidence: float
) -> Counts:
    truth = {(slot, folded(as_text(value))) for slot, value in labels.items()}
    guess = {(slot, folded(as_text(each.value))) for slot, each in state.items()}
    filled = {pair for pair in guess if state[pair[0]].may_fill(confidence)}
    active = {groups.get(slot, "") for slot in labels}
    exact = active - {groups.get(slot, "") for slot, _ in truth ^ guess}
    return Counts(
        turns=1,
        exact=truth == guess,
        groups=len(active),
        exact_groups=len(exact),
        labelled=len(truth),
        predicted=len(guess),
        right=len(truth & guess),
        askable=sum(value != DONTCARE for _, value in truth),
        filled=len(filled),
        right_filled=len(filled & truth),
        **{f"groups/{group}": 1 for group in active},
        **{f"exact_groups/{group}": 1 for group in exact},
    )


def _of_groups(tracker: Tracker, chat: Sequence[Message]) -> list[int] | None:
    named = {slot for message in chat for slot in message.state or {}}
    used = {slot.group for slot in tracker.slots if slot.name in named}
    return [at for at, slot in enumerate(tracker.slots) if slot.group in used] or None


def _figures(chats: list[Counts], baseline: list[Counts]) -> dict[str, Any]:
    names = sorted({name for pair in _RATIOS.values() for name in pair})
    table = np.array([[chat[name] for name in names] for chat in chats], float)
    lead = np.array(
        [own["exact"] - other["exact"] for own, other in zip(chats, baseline, strict=True)]
    )

    def values(drawn: np.ndarray) -> dict[str, float]:
        sums = dict(zip(names, drawn @ table, strict=True))
        ratios = {name: 100 * sums[a] / max(sums[b], 1) for name, (a, b) in _RATIOS.items()}
        return ratios | {"joint_lead": 100 * (drawn @ lead) / sums["turns"]}

    found = intervals(values, range(len(chats)))
    total = Counts()
    for chat in chats:
        total.update(chat)
    by_group = {
        group: {"turns": count, "exact": total[f"exact_groups/{group}"]}
        for name, count in sorted(total.items())
        if (group := name.removeprefix("groups/")) != name
    }
    return {name: np.round(each, 2).tolist() for name, each in found.items()} | {"groups": by_group}
