"""METEOR 1.5 for English (Denkowski and Lavie 2014), as its jar scores with `-l en -norm`."""

import re
from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

from dialogx.evaluation.lexicon import lexicon

_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_EXACT, _STEM, _SYNONYM, _PARAPHRASE = 1.0, 0.6, 0.8, 0.6
_BEAM = 40
_LONGEST_PHRASE = 7
# What `-norm` still does to normalised text: "n't" is "n 't", "'s" is "' s", "2:30" is "2 : 30".
_TOKEN = re.compile(r"(?<=[^\W\d_])'[^\W\d_][^\W_]*|[^\W_]+(?:[.,][^\W_]+)*|\.+|-+|\S")


class Tally(NamedTuple):
    """Sums of these give the corpus score. A function word weighs a third of a content word."""

    reply_matched: float
    reply_weight: float
    reference_matched: float
    reference_weight: float
    chunks: float
    matches: float  # words, as the mean of the two sides


class Match(NamedTuple):
    reply: range
    reference: range
    weight: float


class Sentence:
    """Normalised text, with all that matching needs to know about it."""

    def __init__(self, text: str) -> None:
        known = lexicon()
        self.words = words = _TOKEN.findall(text.replace("–", "-").replace("--", "-"))
        self.weights = [1 - _DELTA if word in known.function_words else _DELTA for word in words]
        self.stems = [known.stem(word) for word in words]
        self.senses = [known.senses(word) for word in words]
        self.spans: dict[str, list[range]] = {}
        self.paraphrases: list[tuple[range, frozenset[str]]] = []
        for start in range(len(words)):
            for stop in range(start + 1, min(start + _LONGEST_PHRASE, len(words)) + 1):
                phrase, span = " ".join(words[start:stop]), range(start, stop)
                self.spans.setdefault(phrase, []).append(span)
                if others := known.paraphrases(phrase):
                    self.paraphrases.append((span, others))


def score(tally: Tally) -> float:
    """From 0 to 1."""
    if not tally.matches:
        return 0.0
    precision = tally.reply_matched / tally.reply_weight
    recall = tally.reference_matched / tally.reference_weight
    mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
    return mean * (1 - _GAMMA * (tally.chunks / tally.matches) ** _BETA)


def best_tally(reply: str, references: Sequence[str]) -> Tally:
    """Against the reference that scores highest. The texts are normalised."""
    sentence = Sentence(reply)
    return max((_tally(sentence, Sentence(each)) for each in references), key=score)


def _tally(reply: Sentence, reference: Sentence) -> Tally:
    matches, chunks = _align(_candidates(reply, reference))
    ours = [match.weight * reply.weights[at] for match in matches for at in match.reply]
    theirs = [match.weight * reference.weights[at] for match in matches for at in match.reference]
    if chunks == 1 and (len(ours), len(theirs)) == (len(reply.words), len(reference.words)):
        chunks = 0  # all of it in one piece is not fragmented
    words = (len(ours) + len(theirs)) / 2
    return Tally(sum(ours), sum(reply.weights), sum(theirs), sum(reference.weights), chunks, words)


def _candidates(reply: Sentence, reference: Sentence) -> list[list[Match]]:
    """For each reference word, the matches that start there. A pair may match in several ways."""
    found: list[list[Match]] = []
    inexact = reply.words != reference.words
    for at, word in enumerate(reference.words):
        here, stem, senses = range(at, at + 1), reference.stems[at], reference.senses[at]
        ways = [(span.start, _EXACT) for span in reply.spans.get(word, ())]
        if inexact:
            others = [i for i, other in enumerate(reply.words) if other != word]
            ways += [(i, _STEM) for i in others if reply.stems[i] == stem]
            ways += [(i, _SYNONYM) for i in others if not senses.isdisjoint(reply.senses[i])]
        found.append([Match(range(i, i + 1), here, weight) for i, weight in ways])
    if inexact:
        pairs = [pair[::-1] for pair in _paraphrased(reference, reply)]
        for ours, theirs in pairs + _paraphrased(reply, reference):
            found[theirs.start].append(Match(ours, theirs, _PARAPHRASE))
    return found


def _paraphrased(source: Sentence, target: Sentence) -> list[tuple[range, range]]:
    phrases = set(target.spans)
    return [
        (span, other)
        for span, others in source.paraphrases
        for phrase in sorted(others & phrases)
        for other in target.spans[phrase]
    ]


def _align(candidates: list[list[Match]]) -> tuple[tuple[Match, ...], int]:
    """The matches that cover most words, then in fewest chunks; and the number of chunks.

    A beam search along the reference. Its ranking and width are the jar's, because an exact search
    finds other alignments, and scores would not be comparable with published ones.
    """
    contested = [0, 0]  # bit sets of the words that several matches want: reply, reference
    wanted = [0, 0]
    for match in (match for matches in candidates for match in matches):
        for side, span in enumerate((match.reply, match.reference)):
            contested[side] |= wanted[side] & _bits(span)
            wanted[side] |= _bits(span)

    # A path: -coverage, closed chunks, distance, reply words used, the reply position that would
    # extend the open chunk (-1 if none is open), the next free reference position, its matches.
    paths: list[tuple[int, int, int, int, int, int, tuple[Match, ...]]] = [(0, 0, 0, 0, -1, 0, ())]
    for at, matches in enumerate(candidates):
        steps = [(match, _bits(match.reply), _coverage(match)) for match in matches]
        certain = len(matches) == 1 and not (
            contested[0] & _bits(matches[0].reply) or contested[1] & _bits(matches[0].reference)
        )
        grown = []
        for path in paths:
            loss, chunks, distance, used, end, free, taken = path
            if at < free:
                grown.append(path)
                continue
            for match, bits, gain in steps:
                if not used & bits:
                    ours, theirs, _ = match
                    closed = chunks + (end not in (-1, ours.start))
                    # As in the jar, a choice's distance is charged to the choices that follow it.
                    before, distance = distance, distance + abs(ours.start - at)
                    rank = loss - gain, closed, distance if certain else before
                    grown.append((*rank, used | bits, ours.stop, theirs.stop, (*taken, match)))
            if not certain:
                grown.append((loss, chunks + (end >= 0), distance, used, -1, at + 1, taken))
        paths = sorted(grown, key=itemgetter(0, 1, 2))[:_BEAM]
    _, chunks, _, _, end, _, taken = min(paths, key=lambda p: (p[0], p[1] + (p[4] >= 0), p[2]))
    return taken, chunks + (end >= 0)


def _coverage(match: Match) -> int:
    """An inexact match counts half, rounded down: a lone synonym is not worth a chunk."""
    share = 1 if match.weight == _EXACT else 2
    return len(match.reply) // share + len(match.reference) // share


def _bits(span: range) -> int:
    return (1 << span.stop) - (1 << span.start)
