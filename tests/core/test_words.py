import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialogx.core.words import PASSAGE_CHARS, passages, stems, words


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
