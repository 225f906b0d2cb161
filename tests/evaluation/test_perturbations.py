import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialogx.core.turns import ROLES, Chat, Message, check_message
from dialogx.evaluation.cases import Case
from dialogx.evaluation.perturb import perturbation_test, verdict
from dialogx.evaluation.perturbations import PERTURBATIONS, perturbed
from dialogx.evaluation.trials import trials_of

TEXTS = ["I want to book a table.", "Is the book yours?", "Don't ask, it's Ana's"]


def chat(texts):
    return [Message(role=ROLES[at % 2], text=text) for at, text in enumerate(texts)]


def after(name, texts=TEXTS, seed=0):
    return [turn.text for turn in perturbed(chat(texts), name, seed)]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("reverse", TEXTS[::-1]),
        ("drop first", TEXTS[1:]),
        ("drop last", TEXTS[:2]),
        ("truncate", TEXTS[2:]),
        (
            "word reverse",
            ["table. a book to want I", "yours? book the Is", "Ana's it's ask, Don't"],
        ),
        ("noun drop", ["I want to book a .", "Is the yours?", "Don't ask, it's 's"]),
        ("verb drop", ["I to a table.", "the book yours?", "n't , it Ana's"]),
    ],
)
def test_worked_examples(name, expected):
    assert after(name) == expected


@pytest.mark.parametrize("name", ["shuffle", "word shuffle", "word drop"])
def test_the_seed_alone_decides(name):
    assert after(name, seed=1) == after(name, seed=1)
    assert len({tuple(after(name, seed=seed)) for seed in range(20)}) > 3


def test_shuffles_keep_everything_and_word_drop_takes_30_percent():
    assert sorted(after("shuffle")) == sorted(TEXTS)
    assert [sorted(t.split()) for t in after("word shuffle")] == [sorted(t.split()) for t in TEXTS]
    left = after("word drop", ["a b c d"] * 1000)
    assert sum(len(text.split()) for text in left) == pytest.approx(2800, rel=0.02)
    assert all(text.split() == sorted(text.split()) for text in left)


@given(st.lists(st.text(min_size=1).filter(str.strip), min_size=1, max_size=5))
def test_any_history_stays_one_that_can_be_answered(texts):
    assert len(PERTURBATIONS) == 10
    for name in PERTURBATIONS:
        damaged = list(map(check_message, perturbed(chat(texts), name)))
        assert damaged[-1].role == chat(texts)[-1].role


def test_a_model_that_reads_only_the_last_turn_is_found_out():
    class LastTurn:
        def answer(self, history, real, write):
            return (2.0 if history[-1].text == TEXTS[2] else 4.0), ""

    cases = [Case(Chat(str(n), chat([*TEXTS, "Yes"])), {4: ["Yes"]}) for n in range(3)]
    found = perturbation_test(LastTurn(), trials_of(cases), None, 0)
    assert found["intact"]["Perplexity"]["value"] == pytest.approx(
        2.71828
    )  # over "yes" and its end
    assert found["drops"]["drop last: Perplexity %"]["value"] == pytest.approx(171.8282)
    assert found["drops"]["truncate: Perplexity %"] == {"value": 0, "low": 0, "high": 0}
    assert "uses: the last turn" in verdict(found)
    assert "does not show that it uses: earlier turns." in verdict(found)
