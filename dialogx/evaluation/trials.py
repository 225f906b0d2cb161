"""A model's answers to real histories and to damaged ones."""

from collections.abc import Sequence
from typing import NamedTuple

from dialogx.core.progress import progress
from dialogx.core.turns import Message
from dialogx.evaluation.cases import Case, spread
from dialogx.evaluation.perturbations import PERTURBATIONS, perturbed
from dialogx.evaluation.subjects import Subject

INTACT = "intact"

Answers = dict[str, tuple[float, str]]  # INTACT or a perturbation -> a loss and a reply


class Trial(NamedTuple):
    dialogue: int
    chat: list[Message]
    position: int  # of the real reply, from 1
    references: list[str]
    perturb: bool

    @property
    def history(self) -> list[Message]:
        return self.chat[: self.position - 1]

    @property
    def real(self) -> Message:
        return self.chat[self.position - 1]


def trials_of(cases: Sequence[Case], perturb_limit: int | None = None) -> list[Trial]:
    """`perturb_limit` counts whole chats."""
    chosen = set(spread(range(len(cases)), perturb_limit))
    return [
        Trial(number, case.chat.messages, at, references, number in chosen)
        for number, case in enumerate(cases)
        for at, references in case.references.items()
    ]


def run_trials(subject: Subject, trials: Sequence[Trial], seed: int, write: bool) -> list[Answers]:
    found = []
    with progress("Replying", len(trials), "context") as bar:
        for trial in trials:
            histories = {INTACT: trial.history}
            if trial.perturb:
                histories |= {name: perturbed(trial.history, name, seed) for name in PERTURBATIONS}
            keys = {name: tuple(turn.text for turn in each) for name, each in histories.items()}
            distinct = {keys[name]: each for name, each in histories.items()}
            known = {key: subject.answer(each, trial.real, write) for key, each in distinct.items()}
            found.append({name: known[key] for name, key in keys.items()})
            bar.update()
    return found
