"""95% intervals for any measurement, by drawing whole dialogues again."""

from collections.abc import Callable, Sequence

import numpy as np

from dialogx.core.errors import DialogxError

# These count distinct things, so a second copy of a reply changes them far more than a new reply
# would. They are measured on random halves of the groups, where nothing is drawn twice.
DIVERSITY = ("Dist-1", "Dist-2", "Entropy")


def intervals(
    draw_values: Callable[[np.ndarray], dict[str, float]],
    groups: Sequence[int] | np.ndarray,
    mask: Sequence[bool] | np.ndarray | None = None,
    samples: int = 1000,
    seed: int = 0,
) -> dict[str, tuple[float, float, float]]:
    """(value, low, high) for each name that `draw_values(counts)` returns.

    counts[i] is how many times item i is drawn, and is 0 outside `mask`. Items of one group are
    drawn together. The same groups, mask and seed give the same draws, so a function that returns
    one system's values minus another's gives paired intervals.

    Intervals are bootstrap percentiles. For a name that contains one of DIVERSITY they are the
    spread of half-samples, moved onto the value.
    """
    chosen = np.ones(len(groups), bool) if mask is None else np.asarray(mask, bool)
    if chosen.shape != (len(groups),):
        raise DialogxError(f"The mask needs one entry for each of the {len(groups)} items.")
    if not chosen.any():
        raise DialogxError("There is nothing to measure. Give at least one item inside the mask.")
    if samples < 1:
        raise DialogxError(f"An interval needs at least 1 sample, not {samples}.")
    names, members = np.unique(np.asarray(groups)[chosen], return_inverse=True)
    size = len(names)

    def measure(drawn: np.ndarray) -> dict[str, float]:
        counts = np.zeros(len(chosen), np.int64)
        counts[chosen] = np.bincount(drawn, minlength=size)[members]
        return draw_values(counts)

    values = measure(np.arange(size))
    random = np.random.default_rng(seed)
    resamples = [measure(random.integers(size, size=size)) for _ in range(samples)]
    halved = {name for name in values if size > 1 and any(each in name for each in DIVERSITY)}
    half = size // 2
    halves = [measure(random.permutation(size)[:half]) for _ in range(samples if halved else 0)]

    result = {}
    for name, value in values.items():
        if name in halved:
            # Drawn without replacement, a half varies about the whole as the whole does about the
            # population. The factor is 1 unless the number of groups is odd.
            draws = np.array([each[name] for each in halves])
            draws = value + (draws - np.median(draws)) * np.sqrt(half / (size - half))
        else:
            draws = np.array([each[name] for each in resamples])
        low, high = np.percentile(draws, (2.5, 97.5))
        result[name] = float(value), float(low), float(high)
    return result
