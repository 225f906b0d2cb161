"""Pictures: a comparison's bars, and attention heatmaps as in Figures 4 and 5 of Lan et al."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from dialogx.core.errors import DialogxError, first_line
from dialogx.evaluation.attention import Attention
from dialogx.evaluation.sheets import MEAN

_CELL = 0.19  # inches


def plot_comparison(found: dict[str, Any], path: Path) -> None:
    panels = [
        ("quality", "Perplexity", "Perplexity (lower is better)"),
        ("quality", "BERTScore", "BERTScore"),
        ("quality", "BERT-RUBER", "BERT-RUBER"),
        ("drops", f"{MEAN}: Perplexity %", "Perplexity's rise when perturbed, %"),
    ]
    names = list(found["quality"])
    colours = ["C1" if n.endswith("+WA") else "C0" if "Seq2Seq" in n else "C7" for n in names]
    with _drawing(path, 13, 1.2 + 0.3 * len(names)) as figure:
        for axes, (table, metric, title) in zip(
            figure.subplots(1, 4, sharey=True), panels, strict=True
        ):
            rows = [found[table][name]["metrics"][metric] for name in names]
            value, low, high = (np.array([r[k] for r in rows]) for k in ("value", "low", "high"))
            axes.barh(names, value, xerr=np.abs([value - low, high - value]), color=colours)
            axes.set_title(title, fontsize=10)
        axes.invert_yaxis()


def plot_attention(found: Attention, path: Path) -> None:
    panels = [
        (title, weights, labels)
        for title, weights, labels in (
            ("Turns", found.over_turns, [str(n) for n in range(1, len(found.turns) + 1)]),
            ("Words", found.over_words, [word for turn in found.turns for word in turn]),
        )
        if weights is not None
    ]
    widths = [len(labels) + 4 for _, _, labels in panels]
    size = 3 + _CELL * sum(widths), 2.2 + _CELL * len(found.reply)
    with _drawing(path, *size) as figure:
        grid = figure.subplots(1, len(panels), squeeze=False, width_ratios=widths)[0]
        for axes, (title, weights, labels) in zip(grid, panels, strict=True):
            _heatmap(axes, title, weights, labels, found.reply)
        if found.over_words is not None:
            for edge in np.cumsum(list(map(len, found.turns)))[:-1]:
                grid[-1].axvline(edge - 0.5, color="C1")
        figure.suptitle(found.model)


def _heatmap(
    axes: Any, title: str, weights: np.ndarray, across: Sequence[str], down: Sequence[str]
) -> None:
    axes.figure.colorbar(axes.imshow(weights, cmap="Blues", vmin=0, aspect="auto"), pad=0.01)
    axes.set_xticks(range(len(across)), across, rotation=90 * (title == "Words"), fontsize=8)
    axes.set_yticks(range(len(down)), down, fontsize=8)
    axes.set_title(title, fontsize=10)


@contextmanager
def _drawing(path: Path, width: float, height: float) -> Iterator[Any]:
    with rc_context({"text.parse_math": False}), warnings.catch_warnings():  # "$5" is text
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure((min(width, 300), min(height, 300)), layout="constrained")
        yield figure
        try:
            figure.savefig(path)
        except (OSError, ValueError) as error:
            raise DialogxError(
                f"Cannot write {path}: {first_line(error)}. Give a .png, .svg or .pdf file."
            ) from error
