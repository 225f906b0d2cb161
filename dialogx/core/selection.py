"""Which turns a reply sees: top-k + last-m (section 4.2 of the paper)."""

import numpy as np


def best(scores: np.ndarray, k: int) -> np.ndarray:
    """Indices of the k highest scores, best first. Ties go to the earlier turn."""
    if k == 0 or k >= len(scores):
        return np.argsort(-scores, kind="stable")[:k]
    contenders = np.flatnonzero(scores >= np.partition(scores, -k)[-k])
    return contenders[np.argsort(-scores[contenders], kind="stable")[:k]]


def select(scores: np.ndarray, top_k: int, last_m: int) -> dict[int, str]:
    """Index -> reason, in time order, given the scores of the turns before the new message.

    The new message is itself one of the last m; top-k is taken from the turns before those.
    """
    boundary = max(len(scores) - (last_m - 1), 0)
    relevant = dict.fromkeys(sorted(best(scores[:boundary], top_k).tolist()), "relevant")
    return relevant | dict.fromkeys(range(boundary, len(scores)), "recent")
