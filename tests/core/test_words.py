import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialogx.core.words import (
    PASSAGE_CHARS,
    about_whom,
    asking_share,
    passages,
    signals_change,
    stems,
    words,
)


@given(st.lists(st.sampled_from(["word ", "End. ", "x" * 90, "\n", "猫。", " "]), max_size=300))
def test_passages_are_short_and_lose_nothing(pieces):
    text = "".join(pieces)
    assert "".join(passages(text)) == text
    assert max(map(len, passages(text))) <= PASSAGE_CHARS


def test_passages_end_with_sentences():
    assert all(each.endswith(". ") for each in passages("This is one sentence. " * 100))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("My CATS are called Miso's friends", ["cat", "call", "miso", "friend"]),
        ('"cat" AND NOT dog* OR (fish)', ["cat", "dog", "fish"]),
        ("猫叫 ｍｉｓｏ 🐈", ["猫", "叫", "miso", "🐈"]),
        ("Кошка\0बिल्ली", ["кошка", "बिल्ली"]),
    ],
)
def test_stems(text, expected):
    assert stems(text) == [word.stem for word in words(text)] == expected


def test_asking_share():
    assert asking_share("What is my cat called?") == asking_share("what is my cat called") == 1
    assert asking_share("When I was six I had a cat.") == 0
    assert asking_share("I have a cat. Have you any?") == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("text", "asks", "about", "change"),
    [
        ("Tell me my cat's name.", True, 1, 0),
        ("Can you tell me a joke?", True, 0, 0),
        ("My sister has a new job.", False, -1, 1),
        ("Big news: I have moved to Tallinn.", False, 1, 2),
    ],
)
def test_what_kind_of_sentence(text, asks, about, change):
    assert (asking_share(text) == 1, about_whom(text), signals_change(text)) == (
        asks,
        about,
        change,
    )
