"""Results as Markdown, and as a plot."""

from pathlib import Path
from typing import NamedTuple


class Table(NamedTuple):
    title: str
    rows: dict[str, dict[str, float]]
    note: str = ""
    plotted: str = ""  # a column

    def __str__(self) -> str:
        columns = list(next(iter(self.rows.values())))
        lines = [["", *columns], ["---"] * (1 + len(columns))]
        lines += [[name, *map(_number, row.values())] for name, row in self.rows.items()]
        body = "\n".join(f"| {' | '.join(line)} |" for line in lines)
        return "\n\n".join(filter(None, [self.title, body, self.note]))


def plot(tables: list[Table], path: Path) -> None:
    from matplotlib.figure import Figure

    tables = [table for table in tables if table.plotted]
    heights = [1.5 + len(table.rows) for table in tables]
    figure = Figure((8, 0.26 * sum(heights)), layout="constrained")
    grid = figure.subplots(len(tables), height_ratios=heights, squeeze=False)
    for table, (axes,) in zip(tables, grid, strict=True):
        values = [row[table.plotted] for row in table.rows.values()]
        colours = ["#1f6feb" if name.startswith("dialogx") else "#adb5bd" for name in table.rows]
        bars = axes.barh(list(table.rows), values, color=colours)
        axes.bar_label(bars, list(map(_number, values)), padding=3)
        axes.set_title(f"{table.title.split(':')[0]} ({table.plotted})", loc="left", size=9)
        axes.set(xticks=[], xlim=(0, 1.1 * max(values)))
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path, dpi=90)


def _number(value: float) -> str:
    return f"{value:,.{0 if abs(value) >= 100 else 1 if abs(value) >= 10 else 2}f}"
