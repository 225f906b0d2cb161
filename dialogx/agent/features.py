"""What is measured of each passage for a message. docs/relevance.md explains each part."""

import math
from typing import NamedTuple

import numpy as np

from dialogx.agent.encoder import Query
from dialogx.agent.lexical import Overlap, bm25, closest_words, rarity
from dialogx.agent.memory import Memory, products
from dialogx.agent.relevance import Reading
from dialogx.core import cues
from dialogx.core.dates import nearness_to_date
from dialogx.core.selection import best
from dialogx.core.words import all_words

SHORTLIST = 64  # passages whose words are also compared one by one with the message's
_PAUSE = 3 / 24  # days of silence that end a sitting
_REACH = 20  # turns
_AROUND = 5  # passages on either side

Named = dict[str, np.ndarray]


class Features(NamedTuple):
    of_passages: Named  # by "part.feature"
    of_message: dict[str, float]  # these tell a look-up from a message that carries the chat on
    third_person: bool  # it is about the speakers, and not from one of them
    rough: np.ndarray  # a score with fixed weights, which picks the shortlist


def measure(memory: Memory, query: Query, reading: Reading) -> Features:
    said, asked = set(all_words(query.text)), cues.style(query.text)
    named = np.array([bool(name and said & set(all_words(name))) for _, name in memory.speakers])
    overlap, is_ = bm25(memory, query.stems), memory.style
    found = _vectors(memory, query, reading) | _speaker(memory, query, named, asked.myself)
    found |= _substance(memory, cues.asks_when(query.text))
    meant = found["speaker.meant"]

    evidence = np.maximum(0.8 * found["meaning.cosine"] + 2 * overlap.total, 0)
    rough = evidence + 0.3 * _shifted(evidence, -1) + 1.5 * meant + 0.5 * found["meaning.keywords"]
    shortlist, weights = best(rough, SHORTLIST), rarity(memory, query.stems)
    closest = closest_words(memory, query, shortlist)
    floor = len(shortlist) // 5  # unlike words have cosines above 0 too
    match, first = np.zeros((2, len(rough)))
    mean = np.einsum("pw,w->p", closest, weights)
    match[shortlist] = np.maximum(mean - np.sort(mean)[floor], 0)
    theirs = overlap.holds & (meant > 0)
    np.add.at(first, theirs.argmax(1), overlap.rarity * theirs.any(1))
    found |= {"words.bm25": overlap.total, "words.match": match, "words.first": first}

    again = overlap.holds.sum(0) >= memory.lengths.values  # it has no word but the message's
    found |= {
        "question.asking": is_.asking,
        "question.fitting": is_.asking * evidence,
        "question.again": is_.asking * evidence * again,
    }
    opens = np.append(True, np.diff(memory.days.values) > _PAUSE)
    found |= _recency(memory, query, opens)
    found |= _neighbours(memory, evidence + 8 * match, overlap, opens)
    message = {
        "asking": asked.asking,
        "words": np.log1p(len(query.stems)),
        "bare": 1 / (1 + len(query.stems)) ** 2,
        "keywords": len(query.stems) / max(len(said), 1),
        "pointer": cues.has_pointer(query.text),
        "remembering": cues.is_remembering(query.text),
        "you": asked.you,
        "myself": asked.myself,
        "named": named.any(),
        "sentences": cues.has_sentences(query.text),
        "request": cues.is_request(query.text),
        "answering": is_.asking[-1] > 0,
        "match": match.max(),
    }
    has_names = any(name for _, name in memory.speakers)
    return Features(found, message, bool(has_names and not asked.myself), rough + 8 * match)


def _standard(values: np.ndarray) -> np.ndarray:
    centred = values - values.sum() / len(values)
    return centred / (math.sqrt((centred * centred).sum() / len(values)) + 1e-5)


def _vectors(memory: Memory, query: Query, reading: Reading) -> Named:
    owners, speaker = memory.owners.values, memory.speaker.values
    mean = memory.total / len(owners)
    keywords = np.einsum("w,wd->d", rarity(memory, query.stems), query.words)
    probes = np.array([mean, query.vector, keywords, reading.prediction], np.float32)
    usual, asked, by_words, predicted = products(memory.directions.values, probes).T.astype(
        float, "C"
    )
    # A BERT's vectors share one large direction. What is left of each is more telling.
    remainder = np.sqrt(np.maximum(1 - 2 * usual + np.sum(mean * mean), 1e-3))

    def centred(values: np.ndarray) -> np.ndarray:
        by_speaker = np.bincount(speaker, values) / np.bincount(speaker)
        return _standard((values - by_speaker[speaker]) / remainder)

    cosine = _standard(asked)
    return {
        "prediction.attention": _attention(reading.energies[:-1])[owners],
        "prediction.cosine": _standard((predicted - predicted.mean()) / remainder),
        "meaning.base": np.ones(len(owners)),
        "meaning.cosine": cosine,
        "meaning.peak": np.maximum(cosine - 2, 0),
        "meaning.centred": centred(asked),
        "meaning.keywords": centred(by_words),
        "meaning.usual": _standard(usual),
    }


def _attention(energies: np.ndarray) -> np.ndarray:
    """Against the mean of the latest turns, and fading with distance: the GRU knows short chats."""
    back = np.arange(len(energies), 0, -1)
    centred = energies - energies[-_REACH:].mean(dtype=float)
    return centred.clip(-3, 3) / (1 + (back / _REACH) ** 4)


def _substance(memory: Memory, asks_when: bool) -> Named:
    """Whether a passage says anything: "Wow, great!" fits many questions and answers none."""
    lengths, is_ = memory.lengths.values, memory.style
    relative = np.log((lengths + 1) / (lengths.mean() + 1))
    stem, passage = memory.mentions.values.T
    surprise = np.log(len(lengths) / np.bincount(stem))[stem]
    return {
        "meaning.new": _standard(np.log1p(memory.firsts.values, dtype=float)),
        "meaning.rare": _standard(np.bincount(passage, surprise, len(lengths)) / (lengths + 1)),
        "meaning.long": np.maximum(relative, 0),
        "meaning.short": np.minimum(relative, 0),
        "meaning.value": is_.value,
        "meaning.when": is_.time * asks_when,
    }


def _speaker(memory: Memory, query: Query, named: np.ndarray, about_me: bool) -> Named:
    role = "assistant" if cues.recalls_a_reply(query.text) else "user"
    addressed = np.array([each == role for each, _ in memory.speakers])
    speaker, is_ = memory.speaker.values, memory.style
    meant = (named | (addressed & (about_me or not named.any())))[speaker].astype(float)
    stranger = is_.others.copy()  # it speaks of a relative or friend whom the message does not
    for stem in cues.others(query.text):
        stranger[np.array(memory.postings.get(stem, ()), int)[::2]] = 0
    return {
        "speaker.meant": meant,
        "speaker.named": named[speaker].astype(float),
        "speaker.myself": meant * is_.myself,
        "speaker.mine": meant * is_.myself * about_me,
        "speaker.stranger": stranger,
        "speaker.only_stranger": stranger * (1 - is_.myself),
    }


def _recency(memory: Memory, query: Query, opens: np.ndarray) -> Named:
    back, sitting = len(memory.turns) - memory.owners.values, opens.cumsum()
    into = np.arange(len(opens)) - np.flatnonzero(opens)[sitting - 1]
    date, is_day = nearness_to_date(query.text, memory.days.values) or (np.zeros(len(back)), False)
    return {
        "recency.distance": np.log(64 / np.minimum(back, 64)),
        "recency.near": np.exp(-back / 12),
        "recency.day": date * is_day,
        "recency.month": date * (not is_day),
        "recency.opening": np.exp(-into / 4) * (sitting > 1),  # people begin with their news
    }


def _neighbours(memory: Memory, evidence: np.ndarray, overlap: Overlap, opens: np.ndarray) -> Named:
    """What a passage gains from those around it: "Miso." answers the question before it."""
    speaker, holds, sitting = memory.speaker.values, overlap.holds, opens.cumsum()
    asked = _shifted(memory.style.asking, -1) > 0
    answers = asked & ~opens & (_shifted(speaker, -1) != speaker)
    best_of_sitting = np.maximum.reduceat(evidence, np.flatnonzero(opens))[sitting - 1]
    around = holds.copy()
    for offset in range(1, _AROUND + 1):
        around[:, offset:] |= holds[:, :-offset]
        around[:, :-offset] |= holds[:, offset:]
    nearby = {
        "around": around,
        **{f"adds{offset:+}": _shifted(holds, offset) & ~holds for offset in (-2, -1, 1)},
    }
    return {
        "neighbours.answers": answers.astype(float),
        "neighbours.question": answers * _shifted(evidence, -1),
        "neighbours.before": (_shifted(evidence, -1) + _shifted(evidence, -2)) * ~opens,
        "neighbours.sitting": best_of_sitting - evidence.max(),
        **{f"neighbours.{k}": np.einsum("s,sp->p", overlap.rarity, v) for k, v in nearby.items()},
    }


def _shifted(values: np.ndarray, offset: int) -> np.ndarray:
    """For each passage, the value of the one that is `offset` after it, or 0."""
    result = np.zeros(values.shape, values.dtype)
    if offset < 0:
        result[..., -offset:] = values[..., :offset]
    else:
        result[..., :-offset] = values[..., offset:]
    return result
