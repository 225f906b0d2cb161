"""What is measured of each passage for a message. docs/relevance.md explains each part."""

from typing import Any, NamedTuple

import numpy as np

from dialogx.agent.encoder import Query
from dialogx.agent.lexical import closest_words, rarity
from dialogx.agent.memory import Memory, products
from dialogx.agent.relevance import Reading
from dialogx.agent.scope import Scope, standard
from dialogx.core import cues
from dialogx.core.selection import best

SHORTLIST = 64  # passages whose words are also compared one by one with the message's
ATTENDED = 256  # turns; further back, the GRU's attention has faded to nothing
_REACH = 20  # turns
_AROUND = 5  # passages on either side

Named = dict[str, np.ndarray]


class Features(NamedTuple):
    """Arrays are by row of the scope."""

    rows: np.ndarray  # each one's passage
    of_passages: Named  # by "part.feature"
    of_message: dict[str, float]  # these tell a look-up from a message that carries the chat on
    third_person: bool  # it is about the speakers, and not from one of them
    rough: np.ndarray  # a score with fixed weights, which picks the shortlist


def measure(memory: Memory, query: Query, reading: Reading, scope: Scope) -> Features:
    rows, asked, overlap, is_ = scope.rows, scope.asked, scope.overlap, memory.style(scope.rows)
    found = _vectors(memory, query, reading, scope) | _speaker(memory, query, scope, is_)
    found |= _substance(memory, scope, is_, cues.asks_when(query.text))

    rough = scope.rough[rows] + 0.5 * found["meaning.keywords"]
    shortlist, weights = best(rough, SHORTLIST), rarity(memory, query.stems)
    closest = closest_words(memory, query, rows[shortlist])
    floor = len(shortlist) // 5  # unlike words have cosines above 0 too
    match, mean = np.zeros(len(rows)), np.einsum("pw,w->p", closest, weights)
    match[shortlist] = np.maximum(mean - np.sort(mean)[floor], 0)
    theirs = overlap.holds & scope.meant
    first = (overlap.rarity * theirs.any(1)) @ (theirs.argmax(1)[:, None] == rows)
    found |= {"words.bm25": overlap.total[rows], "words.match": match, "words.first": first}

    again = (
        overlap.holds[:, rows].sum(0) >= memory.lengths.values[rows]
    )  # no word but the message's
    fitting = is_.asking * scope.evidence[rows]
    found |= {
        "question.asking": is_.asking,
        "question.fitting": fitting,
        "question.again": fitting * again,
    }
    found |= _recency(memory, scope) | _neighbours(memory, scope, match)
    message = {
        "asking": asked.asking,
        "words": np.log1p(len(query.stems)),
        "bare": 1 / (1 + len(query.stems)) ** 2,
        "keywords": len(query.stems) / max(len(scope.said), 1),
        "pointer": cues.has_pointer(query.text),
        "remembering": cues.is_remembering(query.text),
        "you": asked.you,
        "myself": asked.myself,
        "named": scope.named.any(),
        "sentences": cues.has_sentences(query.text),
        "request": cues.is_request(query.text),
        "answering": is_.asking[-1] > 0,
        "match": match.max(),
    }
    has_names = any(name for _, name in memory.speakers)
    return Features(rows, found, message, bool(has_names and not asked.myself), rough + 8 * match)


def _vectors(memory: Memory, query: Query, reading: Reading, scope: Scope) -> Named:
    rows, shares = scope.rows, scope.shares
    speaker, mean = memory.speaker.values[rows], memory.total / len(memory.codes)
    keywords = np.einsum("w,wd->d", rarity(memory, query.stems), query.words)
    probes = np.array([mean, keywords, reading.prediction], np.float32)
    usual, by_words, predicted = products(memory.directions.values[rows], probes).T.astype(
        float, "C"
    )
    # A BERT's vectors share one large direction. What is left of each is more telling.
    remainder = np.sqrt(np.maximum(1 - 2 * usual + np.sum(mean * mean), 1e-3))
    spoken = np.bincount(speaker, shares)[speaker]

    def centred(values: np.ndarray) -> np.ndarray:
        by_speaker = np.bincount(speaker, values * shares)[speaker] / spoken
        return scope.standard((values - by_speaker) / remainder)

    cosine, back = scope.cosine[rows], len(memory.turns) - memory.owners.values[rows]
    return {
        "prediction.attention": _attention(reading.energies[:-1], back),
        "prediction.cosine": scope.standard((predicted - scope.mean(predicted)) / remainder),
        "meaning.base": np.ones(len(rows)),
        "meaning.cosine": cosine,
        "meaning.peak": np.maximum(cosine - 2, 0),
        "meaning.centred": centred(scope.products[rows]),
        "meaning.keywords": centred(by_words),
        "meaning.usual": scope.standard(usual),
    }


def _attention(energies: np.ndarray, back: np.ndarray) -> np.ndarray:
    """Against the mean of the latest turns, and fading with distance: the GRU knows short chats."""
    centred = energies.take(len(energies) - back, mode="clip") - energies[-_REACH:].mean(
        dtype=float
    )
    return centred.clip(-3, 3) / (1 + (back / _REACH) ** 4)


def _substance(memory: Memory, scope: Scope, is_: Any, asks_when: bool) -> Named:
    """Whether a passage says anything: "Wow, great!" fits many questions and answers none."""
    rows, lengths = scope.rows, memory.lengths.values[scope.rows]
    relative = np.log((lengths + 1) / (memory.usual_length + 1))
    row, holders = memory.mentions(rows)
    surprise = np.bincount(row, np.log(len(memory.codes) / holders), len(rows))
    return {
        "meaning.new": standard(memory.novelty.values)[rows],
        "meaning.rare": scope.standard(surprise / (lengths + 1)),
        "meaning.long": np.maximum(relative, 0),
        "meaning.short": np.minimum(relative, 0),
        "meaning.value": is_.value,
        "meaning.when": is_.time * asks_when,
    }


def _speaker(memory: Memory, query: Query, scope: Scope, is_: Any) -> Named:
    meant = scope.meant[scope.rows].astype(float)
    stranger = is_.others.copy()  # it speaks of a relative or friend whom the message does not
    for stem in cues.others(query.text):
        stranger[np.isin(scope.rows, np.array(memory.postings.get(stem, ()), int)[::2])] = 0
    return {
        "speaker.meant": meant,
        "speaker.named": scope.named[memory.speaker.values[scope.rows]].astype(float),
        "speaker.myself": meant * is_.myself,
        "speaker.mine": meant * is_.myself * scope.asked.myself,
        "speaker.stranger": stranger,
        "speaker.only_stranger": stranger * (1 - is_.myself),
    }


def _recency(memory: Memory, scope: Scope) -> Named:
    rows, sitting = scope.rows, memory.sitting.values[scope.rows]
    back, into = len(memory.turns) - memory.owners.values[rows], rows - memory.opens.values[sitting]
    date, is_day = (scope.date[0][rows], scope.date[1]) if scope.date else (0 * back, False)
    return {
        "recency.distance": np.log(64 / np.minimum(back, 64)),
        "recency.near": np.exp(-back / 12),
        "recency.day": date * is_day,
        "recency.month": date * (not is_day),
        "recency.opening": np.exp(-into / 4) * (sitting > 0),  # people begin with their news
    }


def _neighbours(memory: Memory, scope: Scope, match: np.ndarray) -> Named:
    """What a passage gains from those around it: "Miso." answers the question before it."""
    rows, beside, evidence = scope.rows, scope.beside, scope.evidence.copy()
    evidence[rows] += 8 * match
    speaker, sitting, opens = (
        memory.speaker.values,
        memory.sitting.values[rows],
        memory.opens.values,
    )
    follows, before = rows != opens[sitting], beside(evidence, -1)
    answers = follows & (memory.style(rows - 1).asking > 0) & (speaker[rows - 1] != speaker[rows])
    bests = np.maximum.reduceat(evidence, opens)
    holds = {at: beside(scope.overlap.holds, at) for at in range(-_AROUND, _AROUND + 1)}
    nearby = {
        "around": np.any(list(holds.values()), 0),
        **{f"adds{offset:+}": holds[offset] & ~holds[0] for offset in (-2, -1, 1)},
    }
    return {
        "neighbours.answers": answers.astype(float),
        "neighbours.question": answers * before,
        "neighbours.before": (before + beside(evidence, -2)) * follows,
        "neighbours.sitting": bests[sitting] - bests.max(),
        **{f"neighbours.{name}": scope.overlap.rarity @ each for name, each in nearby.items()},
    }
