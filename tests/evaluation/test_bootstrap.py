import numpy as np
import pytest

from dialogx import DialogxError
from dialogx.evaluation.bootstrap import intervals

DATA = np.random.default_rng(1).normal(size=400)
EACH = np.arange(400)


def mean_of(data, name="mean"):
    return lambda counts: {name: counts @ data / counts.sum()}


@pytest.mark.parametrize("name", ["mean", "Entropy"])
def test_a_mean_gets_the_textbook_interval_from_resamples_and_from_halves(name):
    value, low, high = intervals(mean_of(DATA, name), EACH)[name]
    reach = 1.96 * DATA.std() / 20
    assert value == pytest.approx(DATA.mean())
    assert (value - low, high - value) == pytest.approx((reach, reach), rel=0.15)


def test_copies_within_a_group_add_no_certainty():
    copied = intervals(mean_of(DATA.repeat(3)), EACH.repeat(3) * 7, samples=100)
    assert copied["mean"] == pytest.approx(intervals(mean_of(DATA), EACH, samples=100)["mean"])


def test_a_mask_is_the_same_as_leaving_items_out():
    mask = EACH % 3 > 0
    masked = intervals(mean_of(DATA), EACH // 2, mask, samples=100)
    alone = intervals(mean_of(DATA[mask]), EACH[mask] // 2, samples=100)
    assert masked["mean"] == pytest.approx(alone["mean"])


def test_the_seed_fixes_the_draws():
    first, again, other = (intervals(mean_of(DATA), EACH, None, 50, seed) for seed in (0, 0, 1))
    assert first == again != other


def test_a_count_of_distinct_things_stays_inside_its_interval():
    words = np.random.default_rng(2).zipf(1.3, 400)

    def distinct(counts):
        share = len(set(words[counts > 0])) / counts.sum()
        return {"gain in Dist-1": share, "naive": share}

    found = intervals(distinct, EACH, samples=200)
    value, low, high = found["gain in Dist-1"]
    assert low < value < high
    assert found["naive"][2] < value


def test_one_group_has_no_spread():
    assert intervals(mean_of(np.array([1, 3]), "Dist-1"), [5, 5]) == {"Dist-1": (2, 2, 2)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([],), "nothing to measure"),
        (([1, 2], [False, False]), "nothing to measure"),
        (([1, 2], [True]), "each of the 2 items"),
        (([1, 2], None, 0), "at least 1 sample"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(DialogxError, match=message):
        intervals(mean_of(DATA), *arguments)
