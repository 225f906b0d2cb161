"""Examples for the ranker: a message, some passages' features, and which of them it needs."""

from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dialogx.agent.corrections import Rival, contest, rivals
from dialogx.agent.features import ATTENDED, measure
from dialogx.agent.memory import Memory
from dialogx.agent.replay import memories
from dialogx.agent.scope import Scope
from dialogx.core.evidence import common_words, needs
from dialogx.core.turns import Message, numbered
from dialogx.corpora import read_chats
from dialogx.corpora.questions import read_questions
from probes import weave

PASSAGES, NEEDS = 64, 4  # the most in one example
_HARD, _SAMPLED = 32, 16  # wrong passages: the roughly best, and an even sample of the rest
_RUNS = (*[1] * 12, 8)  # short chats are also strung together, so that length tells nothing


class Example(NamedTuple):
    names: tuple[list[str], list[str]]  # of the features of passages, and of the message
    values: np.ndarray  # [passages, features]
    wrong: np.ndarray  # [passages]: how many wrong passages each stands for
    needs: np.ndarray  # [needs, passages]: any one of a row's passages meets that need
    message: list[float]
    kind: int  # an index into KINDS
    third_person: bool
    rivals: Sequence[Rival] = ()
    gaps: Any = None  # [rivals, features], less those of the passage that they may correct
    correction: int = 0  # counts the rivals from 1


def from_questions(scorer: Any, source: Path, chats: slice) -> Iterator[Example]:
    for chat, questions in list(read_questions(source))[chats]:
        memory = _memory(scorer, chat.messages)
        for question in questions:
            wanted = [[at - 1] for at in sorted(question.evidence)]
            uncorrected = (wanted[-1][0],) * 2
            yield _example(scorer, memory, question.text, wanted, pair=uncorrected)


def from_facts(scorer: Any, split: str) -> Iterator[Example]:
    for seed in range(2):
        for chat, probes in weave.chats(split, seed):
            memory = _memory(scorer, chat)
            for probe in probes:
                first = probe.evidence if probe.outdated is None else probe.outdated
                wanted = [[probe.evidence, first]]  # the correction part puts them in order
                pair = (first, probe.evidence) if probe.kind == "fact" else None
                yield _example(scorer, memory, probe.message, wanted, pair=pair)


def from_replies(scorer: Any, source: Path, chosen: slice) -> Iterator[Example]:
    """The real next reply, and the state labels, show which turns were needed."""
    every = [chat.messages for chat in read_chats(source)]
    common, chats = common_words(every), every[chosen]
    ends = list(accumulate(_RUNS * len(chats)))
    for run in (chats[start:end] for start, end in zip([0, *ends], ends, strict=False)):
        joined: list[Message] = []
        wanted = {}
        for chat in run:
            for at, found in needs(chat, common):
                if chat[at].role == "user":
                    shifted = {tuple(len(joined) + i for i in need.holders) for need in found}
                    wanted[len(joined) + at] = sorted(shifted)
            joined += chat
        encoded = scorer.encoder.turns(joined)
        for at, memory in memories(scorer.relevance, joined, encoded, wanted):
            yield _example(scorer, memory, joined[at].text, wanted[at], encoded[at].vector)


def _memory(scorer: Any, chat: Sequence[Message]) -> Memory:
    memory = Memory(scorer.relevance)
    memory.extend(numbered(chat), scorer.encoder.turns(chat))
    return memory


def _example(
    scorer: Any,
    memory: Memory,
    text: str,
    wanted: Sequence[Collection[int]],
    vector: np.ndarray | None = None,
    pair: tuple[int, int] | None = None,
) -> Example:
    """`vector` marks a message of the chat itself. `pair` is a fact and its latest form."""
    query, owners = scorer.encoder.query(text), memory.owners.values
    reading = memory.reader(query.vector if vector is None else vector)(ATTENDED)
    features = measure(memory, query, reading, Scope(memory, query, whole=True))
    values = np.array(list(features.of_passages.values()), np.float32).T
    meets = np.array([np.isin(owners, list(turns)) for turns in wanted])
    always_seen = (owners == owners[-1]) & (vector is not None)
    order = np.argsort(-features.rough, kind="stable")
    right = order[meets.any(0)[order]][: PASSAGES - _HARD - _SAMPLED]
    wrong = order[~(meets.any(0) | always_seen)[order]]
    rest = wrong[_HARD:]
    sample = rest[:: max(-(-len(rest) // _SAMPLED), 1)]
    kept = np.concatenate([right, wrong[:_HARD], sample])
    counts = (
        [0] * len(right)
        + [1] * len(wrong[:_HARD])
        + [len(rest) / max(len(sample), 1)] * len(sample)
    )
    meets = meets[:, kept]
    example = Example(
        (list(features.of_passages), list(features.of_message)),
        values[kept],
        np.array(counts, np.float32),
        meets[meets.any(1)][:NEEDS],
        list(map(float, features.of_message.values())),
        2 if vector is not None else int(not features.third_person),
        features.third_person,
    )
    if not pair:
        return example
    anchor, latest = memory.starts.values[list(pair)].tolist()
    found = rivals(memory, contest(memory, anchor, features, features.rough), query.stems, features)
    places = [anchor, *(rival.passage for rival in found)]
    if latest not in places:
        return example
    gaps = values[places[1:]] - values[anchor]
    return example._replace(rivals=found, gaps=gaps, correction=places.index(latest))
