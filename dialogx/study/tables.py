"""A comparison as the paper's Tables 4 to 6, in Markdown."""

from collections.abc import Iterable, Sequence
from typing import Any

from dialogx.evaluation.bootstrap import Figure
from dialogx.evaluation.sheets import DROPS, MEAN

_WA = "+WA"


def markdown(found: dict[str, Any]) -> str:
    quality, drops, perturbed = found["quality"], found["drops"], found["perturbed"]
    metrics = list(next(iter(quality.values()))["metrics"])
    means = [name for name in next(iter(drops.values()))["metrics"] if name.startswith(MEAN)]
    heads = [name.removeprefix(f"{MEAN}: ") for name in means]
    plain = [name for name in quality if not name.endswith(_WA) or name == f"HRED{_WA}"]
    attending = [name for name in quality if name.endswith(_WA) or name.startswith("Seq2Seq")]
    paired = ["Perplexity", *DROPS]
    differences = [
        [
            f"{name} minus {other}",
            *(_cell(row[metric], "+") for metric in paired),
            *(_cell(drops[name]["minus"][other][m], "+") for m in means if "Replies" not in m),
        ]
        for name, each in quality.items()
        for other, row in each["minus"].items()
    ]
    unseen = found["unseen"] if found["unseen contexts"] < found["contexts"] else {}
    sections = {
        "Table 4: hierarchical or flat": _table(metrics, _rows(quality, plain, metrics)),
        "Table 5: with word attention": _table(metrics, _rows(quality, attending, metrics)),
        "Table 6: the mean effect of ten perturbations": _table(heads, _rows(drops, drops, means)),
        f"The {found['unseen contexts']:,} contexts that are not in the training data": _table(
            paired, _rows(unseen, unseen, paired)
        ),
        "Paired differences": _table(
            [*paired, *(f"Effect on {head}" for head in heads if "Replies" not in head)],
            differences,
        ),
    }
    return (
        f"{found['contexts']:,} contexts in {found['dialogues']:,} dialogues; Table 6 has "
        f"{perturbed['contexts']:,} in {perturbed['dialogues']:,}. In brackets are 95% intervals. "
        f"A unigram model's perplexity is {found['unigram']:.1f}.\n"
    ) + "".join(f"\n## {title}\n\n{table}" for title, table in sections.items() if table)


def _rows(rows: dict[str, Any], names: Iterable[str], metrics: Sequence[str]) -> list[list[str]]:
    return [[name, *(_cell(rows[name]["metrics"][each]) for each in metrics)] for name in names]


def _cell(figure: Figure, sign: str = "") -> str:
    return "{value:{0}.1f} ({low:{0}.1f} to {high:{0}.1f})".format(sign, **figure)


def _table(heads: Sequence[str], rows: list[list[str]]) -> str:
    lines = [["Model", *heads], ["---"] * (len(heads) + 1), *rows] if rows else []
    return "".join(
        "| " + " | ".join(c.replace("|", r"\|") for c in line) + " |\n" for line in lines
    )
