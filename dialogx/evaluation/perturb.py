"""`dialogx eval perturb`: a model that ignores its history does not mind when that is damaged."""

from collections.abc import Sequence
from typing import Any

from dialogx.evaluation.bootstrap import figures
from dialogx.evaluation.sheets import Judge, Sheet
from dialogx.evaluation.subjects import Subject
from dialogx.evaluation.trials import Trial, run_trials

_USES = {
    "drop last": "the last turn",
    "truncate": "earlier turns",
    "reverse": "the order of turns",
    "word shuffle": "the order of words",
}
_NOTICED = 0.1  # percent of perplexity; rounding moves it by less


def perturbation_test(
    subject: Subject, trials: Sequence[Trial], judge: Judge | None, seed: int
) -> dict[str, Any]:
    """Without a judge, no replies are written."""
    sheet = Sheet(trials, run_trials(subject, trials, seed, write=bool(judge)), judge)
    groups = [trial.dialogue for trial in trials]
    return {
        "dialogues": len(set(groups)),
        "contexts": len(groups),
        "intact": figures(sheet.quality, groups),
        "drops": figures(sheet.drops, groups),
    }


def verdict(found: dict[str, Any]) -> str:
    if found["dialogues"] == 1:
        return "Intervals come from drawing dialogues. Give more than one to learn what is used."
    lists: dict[bool, list[str]] = {True: [], False: []}
    for name, what in _USES.items():
        lists[found["drops"][f"{name}: Perplexity %"]["low"] > _NOTICED].append(what)
    openings = {True: "The model uses", False: "This data does not show that it uses"}
    return "\n".join(
        f"{openings[used]}: {', '.join(each)}." for used, each in lists.items() if each
    )
