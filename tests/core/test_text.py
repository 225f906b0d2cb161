import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dialogx.core.text import normalise

PIECES = [*"nts'’ od1.,:-_", "clock", "ma", "am", "can", "not", "gon", "na", "ll", "\n"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I don ’ t know , it ’ s late .", "i do n't know , it 's late ."),
        ("I'm sure you can't, won’t and cannot.", "i 'm sure you ca n't , wo n't and can not ."),
        ("We ' ve left.They'd've stayed", "we 've left . they 'd 've stayed"),
        ("Six o ’ clock, ma'am?", "six o'clock , ma'am ?"),
        ("A part-time job—gonna quit...", "a part - time job -- gon na quit ..."),
        ("$1,250.50 by 6:30, Mr. Li!", "$ 1,250.50 by 6:30 , mr . li !"),
        ("“Say 'stop'”\n\tat the café", "\" say ' stop ' \" at the café"),
        (" \n", ""),
    ],
)
def test_text_is_spelled_as_the_references_are(text, expected):
    assert normalise(text) == expected
    assert normalise(expected) == expected


@settings(max_examples=300)
@given(st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_a_second_pass_changes_nothing(text):
    assert normalise(normalise(text)) == normalise(text)
