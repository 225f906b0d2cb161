import math

import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from nltk.translate.nist_score import corpus_nist

from dialogx import DialogxError
from dialogx.evaluation import meteor
from dialogx.evaluation.bootstrap import intervals
from dialogx.evaluation.metrics import References, Scored

# Model-written. The figures are what the scoring routines of mteval-v14.pl, and meteor-1.5.jar with
# `-l en -norm -r 3`, gave for the normalised texts.
CASES = [
    ("I don't know, it's late.", ["I do not know.", "It's too late, I don't care.", "No idea."]),
    ("We bought a big automobile.", ["We purchased a large car.", "They buy cars.", "Nice!"]),
    ("The children ran home", ["A child is running home.", "The kids went home.", "Who ran?"]),
    ("Thank you very much.", ["Thanks a lot.", "Thank you very much.", "You're welcome."]),
    ("yes yes yes yes", ["Yes, yes.", "Yes, of course it is.", "Oh yes"]),
    ("At 6:30 -- or 7 o'clock?", ["Come at 7 o'clock.", "At 6:30, I think.", "Six or seven?"]),
    ("Bed & breakfast is $39.50.", ["It is $39.50 for bed and breakfast.", "A bed?", "Too much."]),
    ("Purple", ["Can I help you?", "What would you like to drink?", "Sit down, please."]),
    ("A lot of people need help.", ["Many people require assistance.", "They need it.", "Help!"]),
]
GOLDEN = {
    "BLEU-1": 78.43137255,
    "BLEU-2": 49.27106374,
    "BLEU-3": 36.83559308,
    "BLEU-4": 27.55736742,
    "NIST-2": 4.82060497,
    "NIST-4": 4.85001674,
    "METEOR": 35.87031853,
}
METEOR_OF_EACH = [35.46503, 76.66667, 44.22588, 100, 27.90698, 32.05837, 35.73882, 0, 27.02297]
REPLIES, REFERENCES = zip(*CASES, strict=True)


def sentences(shortest=0):
    words = st.sampled_from(["the", "a", "cat", "cats", "big", "large", "ran", "."])
    return st.lists(words, min_size=shortest, max_size=8).map(" ".join)


def corpora(shortest=0, most_references=3):
    references = st.lists(sentences(shortest), min_size=1, max_size=most_references)
    return st.lists(st.tuples(sentences(shortest), references), min_size=1, max_size=5)


def scored(cases):
    return Scored(*zip(*cases, strict=True))


def test_scores_equal_those_of_mteval_and_the_meteor_jar():
    values = scored(CASES).values()
    assert list(values) == [*GOLDEN, "Dist-1", "Dist-2", "Entropy"]
    assert {name: values[name] for name in GOLDEN} == pytest.approx(GOLDEN, abs=1e-7)


def test_each_reply_has_the_jars_meteor():
    system = scored(CASES)
    each = [system.values(mask)["METEOR"] for mask in np.eye(len(CASES), dtype=bool)]
    assert each == pytest.approx(METEOR_OF_EACH, abs=1e-5)


def test_diversity_pools_ngrams_but_none_spans_two_replies():
    values = Scored(["a b c d", "A b c d e", "a"], [["x"]] * 3).values()
    assert (values["Dist-1"], values["Dist-2"]) == (5 / 10, 4 / 7)
    assert values["Entropy"] == pytest.approx(math.log(3) - 2 / 3 * math.log(2))


@given(corpora())
def test_bleu_equals_sacrebleus(cases):
    streams = [[each[i] if i < len(each) else None for _, each in cases] for i in range(3)]
    expected = sacrebleu.BLEU(force=True).corpus_score([reply for reply, _ in cases], streams)
    assert scored(cases).values()["BLEU-4"] == pytest.approx(expected.score)


@given(corpora(shortest=4, most_references=1))
def test_nist_equals_nltks_with_one_reference(cases):
    references = [[each[0].split()] for _, each in cases]
    expected = corpus_nist(references, [reply.split() for reply, _ in cases], 4)
    assert scored(cases).values()["NIST-4"] == pytest.approx(expected)


@given(corpora(), st.lists(st.integers(0, 3), min_size=4, max_size=4))
def test_counts_act_as_copies(cases, more):
    counts = np.array([2, *more][: len(cases)])
    copies = [case for case, count in zip(cases, counts, strict=True) for _ in range(count)]
    found, expected = scored(cases).values(counts), scored(copies).values()
    for name in found.keys() - {"NIST-2", "NIST-4"}:  # their weights stay those of the whole set
        assert found[name] == pytest.approx(expected[name])


@given(corpora())
def test_scores_are_bounded_and_ignore_the_order_of_replies(cases):
    values = scored(cases).values()
    assert all(0 <= value <= 100.000001 for value in values.values())
    assert scored(cases[::-1]).values() == pytest.approx(values)


@given(corpora(shortest=4))
def test_a_copy_of_a_reference_is_perfect(cases):
    values = scored([(each[-1].upper(), each) for _, each in cases]).values()
    assert (values["BLEU-4"], values["METEOR"]) == pytest.approx((100, 100))


def test_empty_replies_score_zero_and_lower_the_rest():
    assert set(Scored(["", " "], [["Hello."], [""]]).values().values()) == {0}
    values = Scored(["a b c d", ""], [["a b c d"]] * 2).values()
    assert values["BLEU-4"] == pytest.approx(100 / math.e)
    assert 50 < values["METEOR"] < 55


def test_shared_references_align_each_reply_once(monkeypatch):
    shared = References(REFERENCES)
    first = shared.score(REPLIES).values()
    assert shared.score(REPLIES[::-1]).values() == Scored(REPLIES[::-1], REFERENCES).values()
    monkeypatch.delattr(meteor, "best_tally")
    assert shared.score([reply.upper() for reply in REPLIES]).values() == first


def test_every_metric_gets_an_interval():
    system = scored(CASES)
    found = intervals(system.values, range(len(CASES)), samples=100)
    assert {name: value for name, (value, _, _) in found.items()} == system.values()
    assert all(low < value <= high for value, low, high in found.values())


@pytest.mark.parametrize(
    ("replies", "references", "message"),
    [
        ([], [], "nothing to score"),
        (["a", "b"], [["a"]], "2 replies but references for 1"),
        (["a", "b"], [["a"], []], "Reply 2 needs a list"),
        (["a"], ["a"], "Reply 1 needs a list"),
        ("a", [["a"]], "list of texts"),
    ],
)
def test_bad_input_is_named(replies, references, message):
    with pytest.raises(DialogxError, match=message):
        Scored(replies, references)


@pytest.mark.parametrize("counts", [[1], [0, 0], [2, -1], [1, 0.5], [1, np.nan]])
def test_bad_counts_are_refused(counts):
    with pytest.raises(DialogxError, match="2 whole numbers"):
        scored(CASES[:2]).values(np.array(counts))
