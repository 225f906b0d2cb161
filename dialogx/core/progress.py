"""Progress bars."""

from typing import Any

from tqdm import tqdm


def progress(label: str, total: int, unit: str, show: bool = True) -> Any:
    """A bar on standard error, drawn only on a terminal."""
    return tqdm(desc=label, total=total, unit=unit, leave=False, disable=None if show else True)
