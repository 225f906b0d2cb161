"""A zoo model on ONNX Runtime: one graph reads the history, and one takes a decoder step."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dialogx.agent.devices import check_device
from dialogx.agent.runtime import open_session
from dialogx.agent.search import Prediction, Rules, search
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import verify_files
from dialogx.core.settings import Settings
from dialogx.core.vocabulary import END, PAD, UNKNOWN, Vocabulary
from dialogx.core.zoo_manifest import READER, STEP, is_zoo, read_zoo_manifest

GREEDY = Settings(beams=1, min_tokens=1, length_penalty=1.0)
_ONE_THREAD = 256  # hidden units; up to here, a step is over before a second thread wakes


class Zoo:
    def __init__(self, folder: Path, device: str = "auto") -> None:
        if not is_zoo(folder):
            raise DialogxError(
                f"There is no zoo model at {folder}. Point --model at the export of a checkpoint "
                "that `dialogx train zoo` wrote."
            )
        check_device(device)
        self.manifest = manifest = read_zoo_manifest(folder)
        verify_files(folder, manifest.files)
        self.device = "cpu" if device == "auto" else device
        self.vocabulary = Vocabulary(manifest.words)
        threads = 1 if manifest.size.hidden <= _ONE_THREAD else None
        self._reader, self._step = (
            open_session(folder / name, self.device, threads=threads) for name in (READER, STEP)
        )

    def turns(self, history: Sequence[str]) -> list[list[int]]:
        """As much of the history as the model reads."""
        size = self.manifest.size
        return [self.vocabulary.encode(text, size.words) for text in history[-size.turns :]]

    def write(self, history: Sequence[str], settings: Settings = GREEDY) -> list[int]:
        """The reply's words. VHRED draws its latent when sampling, and otherwise takes the mean."""
        noise = np.random.default_rng(settings.seed).normal(size=self.manifest.size.latent)
        run = self._start(history, noise * bool(settings.temperature))
        return list(search(run, settings, Rules(settings, [END], never_first=[END])))

    def follow(self, history: Sequence[str], reply: Sequence[int]) -> dict[str, np.ndarray]:
        """For each token of `reply`: its `log_p`, and the attention over `turns` and `words`."""
        run = self._start(history, np.zeros(self.manifest.size.latent))
        steps = []
        for before, token in zip([END, *reply], reply, strict=False):
            found = {name: each[0] for name, each in run.advance([0], [before]).items()}
            steps.append(found | {"log_p": found["log_p"][token]})
        return {name: np.array([step[name] for step in steps]) for name in steps[0]}

    def _start(self, history: Sequence[str], noise: np.ndarray) -> "_Run":
        tokens = np.concatenate(self.turns(history))[None].astype(np.int64)
        given = {"tokens": tokens, "noise": noise[None].astype(np.float32)}
        feed = {each.name: given[each.name] for each in self._reader.get_inputs()}
        names = [each.name for each in self._reader.get_outputs()]
        return _Run(self._step, dict(zip(names, self._reader.run(None, feed), strict=True)))


class _Run:
    """The decoder's states for one history, as the search's `Steps`."""

    def __init__(self, step: Any, feed: dict[str, np.ndarray]) -> None:
        self._step, self._feed = step, feed
        self._names = [each.name for each in step.get_outputs()]

    def advance(self, parents: Sequence[int], tokens: Sequence[int]) -> dict[str, np.ndarray]:
        feed = self._feed
        feed["state"], feed["token"] = feed["state"][parents], np.array(tokens, np.int64)
        found = dict(zip(self._names, self._step.run(None, feed), strict=True))
        feed["state"] = found.pop("next_state")
        return found

    def first(self, k: int) -> Prediction:
        return self.step([0], [END], k)

    def step(self, parents: Sequence[int], tokens: Sequence[int], k: int) -> Prediction:
        log_p = self.advance(parents, tokens)["log_p"]
        log_p[:, [PAD, UNKNOWN]] = -np.inf
        k = min(k, log_p.shape[1] - 2)
        rows, ids = np.arange(len(log_p))[:, None], np.argpartition(-log_p, k - 1)[:, :k]
        ids = ids[rows, np.argsort(-log_p[rows, ids])]
        return log_p[rows, ids], ids
