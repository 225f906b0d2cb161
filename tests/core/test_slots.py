import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialogx.core.slots import Slot, Value
from dialogx.core.spelling import folded, units


@pytest.mark.parametrize(
    "same",
    [
        ("Six", "6"),
        ("5 pm", "17:00", "5:00 P.M."),
        ("12 am", "0:00"),
        ("Guest House", "guesthouse"),
        ("king 's college", "King's College"),
        ("1,200", "1200"),
    ],
)
def test_spellings_of_one_value_fold_alike(same):
    assert len(set(map(folded, same))) == 1


@pytest.mark.parametrize(
    "pair", [("1.5", "15"), ("-3", "3"), ("007", "7"), ("C++", "C"), ("A+", "A")]
)
def test_other_values_stay_apart(pair):
    assert folded(pair[0]) != folded(pair[1])


@given(st.text())
def test_units_lie_in_order_within_the_text(text):
    edges = [0, *(edge for unit in units(text) for edge in unit[1:]), len(text)]
    assert edges == sorted(edges)


@pytest.mark.parametrize(
    ("slot", "text", "value"),
    [
        (Slot("n", "float"), "six", 6),
        (Slot("n", "float"), "-2.5", -2.5),
        (Slot("n", "float"), "nan", None),
        (Slot("n", "float"), "twenty one", 21),
        (Slot("n", "float"), "2 or 3", None),
        (Slot("n", "float"), "two three", None),
        (Slot("b", "bool"), "No", False),
        (Slot("b", "bool"), "maybe", None),
        (Slot("c", "categorical", values=("Guest house",)), "guesthouse", "Guest house"),
        (Slot("c", "categorical", values=("hotel",)), "tent", None),
        (Slot("t"), "Dont care", "dontcare"),
        (Slot("t"), "Ana-María", "Ana-María"),
    ],
)
def test_a_value_has_its_slots_type(slot, text, value):
    assert repr(slot.typed(text)) == repr(value)


def test_a_form_takes_only_what_is_sure_fresh_and_definite():
    assert Value("a", 0.9, 1, 1, "user").may_fill(0.9)
    assert not Value("a", 0.8, 1, 1, "user").may_fill(0.9)
    assert not Value("a", 1, 1, 1, "user", stale=True).may_fill(0.9)
    assert not Value("dontcare", 1, 1, 1, "user").may_fill(0.9)
