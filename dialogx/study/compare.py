"""`dialogx eval compare`: train and score models under one budget. Finished steps are kept."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from dialogx.core.manifest import checksum
from dialogx.core.vocabulary import Vocabulary
from dialogx.core.zoo import VARIANTS, WEIGHTS, WORD_ATTENTION, Size
from dialogx.core.zoo_manifest import is_zoo, read_zoo_manifest
from dialogx.evaluation.bootstrap import compared
from dialogx.evaluation.sheets import Sheet
from dialogx.evaluation.subjects import open_subject
from dialogx.evaluation.trials import Answers, Trial, run_trials
from dialogx.export.zoo import export_zoo
from dialogx.models.files import replacing
from dialogx.study.judges import judges_of
from dialogx.study.panel import Panel
from dialogx.training import ruber
from dialogx.training.checkpoint import digest, writing
from dialogx.training.data import Sources
from dialogx.training.loop import Schedule, train
from dialogx.training.zoo import ZooTask


class OutOfTimeError(Exception):
    pass


@dataclass
class Comparison:
    sources: Sources
    trials: Sequence[Trial]
    leaked: Sequence[bool]  # for each trial: the training chats have it too
    out: Path
    size: Size
    schedule: Schedule
    every_turn: bool
    device: str
    say: Callable[[str], None]

    def run(
        self, archs: Sequence[str], bundles: Mapping[str, Path], panel: Panel
    ) -> dict[str, Any]:
        """The figures that docs/zoo.md describes."""
        with writing(self.out):
            # The bundles first: a wrong one should show before the hours of training.
            given = {name: self._answers(name, folder) for name, folder in bundles.items()}
            answers = {VARIANTS[a].title: self._answers(a, self._trained(a)) for a in archs} | given
            if not panel.ruber:
                task = partial(ruber.RuberTask, panel.bert, self.sources, self.out / "ruber")
                self._train("ruber", task, replace(ruber.SCHEDULE, deadline=self.schedule.deadline))
                panel = replace(panel, ruber=self.out / "ruber")
        self.say("Scoring the replies.")
        judges = judges_of(self.trials, panel)
        sheets = {name: Sheet(self.trials, each, judges) for name, each in answers.items()}
        return self._figures(archs, sheets)

    def _train(self, name: str, task: Any, schedule: Schedule) -> None:
        self._check_time()
        train(task, schedule, self.out / name, lambda text: self.say(f"{name}: {text}"))
        self._check_time()

    def _check_time(self) -> None:
        if time.monotonic() > self.schedule.deadline:
            raise OutOfTimeError

    def _trained(self, arch: str) -> Path:
        task = partial(ZooTask, arch, self.size, self.sources, self.every_turn)
        self._train(arch, task, self.schedule)
        bundle = self.out / arch / "bundle"
        weights = checksum(self.out / arch / WEIGHTS)
        if not is_zoo(bundle) or read_zoo_manifest(bundle).weights != weights:
            export_zoo(self.out / arch, bundle, self.say)
        return bundle

    def _answers(self, name: str, folder: Path) -> list[Answers]:
        path, seed = self.out / f"{name}.answers.json", self.schedule.seed
        with open_subject(folder, self.device, greedy=True) as subject:
            identity = digest(subject.fingerprint, seed, *(digest(*each) for each in self.trials))
            saved = json.loads(path.read_bytes()) if path.exists() else {}
            if saved.get("identity") == identity:
                return saved["answers"]
            self._check_time()
            self.say(f"{name}: Replying in {len(self.trials):,} contexts.")
            answers = run_trials(subject, self.trials, seed, write=True)
        with replacing(path) as new:
            new.write_text(json.dumps({"identity": identity, "answers": answers}), "utf-8")
        return answers

    def _figures(self, archs: Sequence[str], sheets: dict[str, Sheet]) -> dict[str, Any]:
        groups = np.array([trial.dialogue for trial in self.trials])
        chosen = np.array([trial.perturb for trial in self.trials])
        titles = {arch: VARIANTS[arch].title for arch in archs}
        flat = [title for arch, title in titles.items() if VARIANTS[arch].flat]
        pairs = [(name, other) for other in flat for name in sheets if name not in flat] + [
            (titles[arch + WORD_ATTENTION], title)
            for arch, title in titles.items()
            if arch + WORD_ATTENTION in titles
        ]
        quality, unseen = {n: each.quality for n, each in sheets.items()}, ~np.array(self.leaked)
        return {
            "dialogues": len(set(groups)),
            "contexts": len(groups),
            "perturbed": {"dialogues": len(set(groups[chosen])), "contexts": int(chosen.sum())},
            "unigram": self._unigram(self.out / archs[0] / "bundle"),
            "quality": compared(quality, pairs, groups),
            "unseen contexts": int(unseen.sum()),
            "unseen": compared(quality, pairs, groups, unseen) if unseen.any() else {},
            "drops": compared({n: each.drops for n, each in sheets.items()}, pairs, groups, chosen),
        }

    def _unigram(self, bundle: Path) -> float:
        """The perplexity of a model that knows only how often each word is said."""
        manifest = read_zoo_manifest(bundle)
        vocabulary = Vocabulary(manifest.words)
        said = np.concatenate([vocabulary.encode(trial.real.text) for trial in self.trials])
        return float(np.exp(-np.array(manifest.unigram)[said].mean()))
