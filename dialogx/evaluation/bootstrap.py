"""95% intervals for any measurement, by drawing whole dialogues again."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from dialogx.core.errors import DialogxError

# These count distinct things, so a second copy of a reply changes them far more than a new reply
# would. They are measured on random halves of the groups, where nothing is drawn twice.
DIVERSITY = ("Dist-1", "Dist-2", "Entropy")

Figure = dict[str, float]  # value, low, high
Measure = Callable[[np.ndarray], dict[str, float]]
Groups = Sequence[int] | np.ndarray


def intervals(
    draw_values: Measure,
    groups: Groups,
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


def figures(measure: Measure, groups: Groups, mask: np.ndarray | None = None) -> dict[str, Figure]:
    return {
        name: {"value": value, "low": low, "high": high}
        for name, (value, low, high) in intervals(measure, groups, mask).items()
    }


def compared(
    rows: Mapping[str, Measure],
    pairs: Sequence[tuple[str, str]],
    groups: Groups,
    mask: np.ndarray | None = None,
) -> dict[str, Any]:
    """Each row's `metrics`, and under `minus` its difference from each row it is paired to."""
    names = list(rows)  # keys hold their numbers, since a name could contain one of DIVERSITY
    numbers = [(names.index(name), names.index(other)) for name, other in pairs]

    def measure(counts: np.ndarray) -> dict[str, float]:
        found = [row(counts) for row in rows.values()]
        flat = {f"{at}//{m}": v for at, values in enumerate(found) for m, v in values.items()}
        for at, other in numbers:
            flat |= {f"{at}/{other}/{m}": v - found[other][m] for m, v in found[at].items()}
        return flat

    nested: dict[str, Any] = {name: {"metrics": {}, "minus": {}} for name in names}
    for key, figure in figures(measure, groups, mask).items():
        at, other, metric = key.split("/", 2)
        row = nested[names[int(at)]]
        place = row["minus"].setdefault(names[int(other)], {}) if other else row["metrics"]
        place[metric] = figure
    return nested
