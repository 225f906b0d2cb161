import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dialogx.core.selection import best, select

scores = st.lists(st.integers(-3, 3), max_size=30)


@given(scores, st.integers(0, 35))
def test_best_is_a_stable_sort(values, k):
    expected = sorted(range(len(values)), key=lambda index: -values[index])[:k]
    assert best(np.array(values, float), k).tolist() == expected


@given(scores, st.integers(0, 5), st.integers(1, 5))
def test_selection_is_top_k_and_last_m_in_time_order(values, k, m):
    chosen = select(np.array(values, float), k, m)
    assert list(chosen) == sorted(chosen)
    assert len(chosen) == min(k + m - 1, len(values))
    recent = [index for index, reason in chosen.items() if reason == "recent"]
    assert recent == list(range(len(values)))[max(len(values) - m + 1, 0) :]
    left_out = [value for index, value in enumerate(values) if index not in chosen]
    for index in chosen.keys() - recent:
        assert values[index] >= max(left_out, default=-9)


def test_turn_10_of_the_papers_table_5():
    alpha = np.array([0.30, 0.01, 0.17, 0.18, 0.02, 0.01, 0.01, 0.07, 0.01])
    assert select(alpha, 2, 2) == {0: "relevant", 3: "relevant", 8: "recent"}
