"""The training loop: resumable, bounded in time, and keeping what validates best."""

import math
import random
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate import Accelerator, InitProcessGroupKwargs

from dialogx.core.errors import DialogxError
from dialogx.core.progress import progress
from dialogx.training.checkpoint import Checkpoint, run_file, writing

_WARM_UP = 0.03  # of the steps; from there the learning rate falls in a line to 0
_PREPARING = timedelta(days=1)  # the other processes wait while the first encodes the data

Losses = dict[str, float]


class Task(Protocol):
    """`model(*batch)` gives named mean losses and the batch's weight."""

    name: str  # of its files in the checkpoint folder
    model: torch.nn.Module
    identity: str  # of the data and the model: a run resumes only its own checkpoint
    loss_weights: dict[str, float]  # the weighted sum is minimised
    paces: dict[str, float]  # a parameter whose name starts so learns at this share of the rate
    batches: dict[str, list[list[Any]]]  # "train", "valid" and perhaps "test"

    def collate(self, batch: Any) -> Sequence[torch.Tensor]: ...

    def save(self, out: Path) -> None: ...


@dataclass(frozen=True)
class Schedule:
    epochs: float
    learning_rate: float
    seed: int = 0
    deadline: float = float("inf")  # on the clock of time.monotonic
    validate_every: int = 1000  # batches; also at the end of each epoch
    least_batches: int = 0  # a small data set is gone through more often, to make up this many
    clip: float = 1.0  # the gradient's greatest norm
    decay: float | None = None  # Adam's weight decay, in place of AdamW's
    patience: int | None = None  # a steady rate, halved after more validations without a gain


def train(
    make_task: Callable[[], Task], schedule: Schedule, out: Path, say: Callable[[str], None]
) -> dict[str, Losses]:
    """Train, or go on training, in `out`. Returns the best model's losses by split."""
    accelerator = Accelerator(
        cpu=not torch.cuda.is_available(),
        mixed_precision="bf16" if _has_fast_bf16() else "no",
        log_with="tensorboard",
        project_dir=out / "logs",
        kwargs_handlers=[InitProcessGroupKwargs(timeout=_PREPARING)],
    )
    with writing(out):
        with accelerator.main_process_first():  # it fills the cache, and the others read it
            torch.manual_seed(schedule.seed)
            task = make_task()
        run = _Run(accelerator, task, schedule, out, say)
        accelerator.init_trackers(task.name)
        try:
            return run.finish()
        finally:
            for tracker in accelerator.trackers:
                tracker.finish()


class _Run:
    def __init__(
        self,
        accelerator: Any,
        task: Task,
        schedule: Schedule,
        out: Path,
        say: Callable[[str], None],
    ) -> None:
        self._accelerator, self._task, self._schedule, self._out = accelerator, task, schedule, out
        self._say = say if accelerator.is_main_process else lambda _: None
        optimiser = (
            torch.optim.AdamW(_groups(task), fused=True)
            if schedule.decay is None
            else torch.optim.Adam(_groups(task), weight_decay=schedule.decay, fused=True)
        )
        self._model, self._optimiser = accelerator.prepare(task.model, optimiser)
        self._checkpoint = Checkpoint(run_file(out, task.name), task.identity, task.model)
        saved = self._checkpoint.load(optimiser)
        self._done: int = saved.get("done", 0)  # batches, over all processes
        self._best: dict[str, Losses] = saved.get("best", {})
        self._stale, self._halvings = saved.get("plateau", (0, 0))
        self._epoch = len(task.batches["train"])
        self._total = max(math.ceil(schedule.epochs * self._epoch), schedule.least_batches)
        if saved:
            self._say(f"Resuming after batch {self._done:,} of {self._total:,}.")

    def finish(self) -> dict[str, Losses]:
        main, late = self._accelerator.is_main_process, False
        with progress("Training", self._total, "batch", main) as bar:
            bar.update(self._done)
            while self._done < self._total and not late:
                before = self._done
                self._step()
                bar.update(self._done - before)
                late = bool(self._summed(time.monotonic() > self._schedule.deadline))
                epoch = max(self._epoch, self._schedule.least_batches // 10)
                periods = epoch, self._schedule.validate_every, self._total
                due = late or any(before // n < self._done // n for n in periods)
                if due:
                    self._validate()
                if main and (due or self._checkpoint.is_stale()):
                    state = {"best": self._best, "plateau": (self._stale, self._halvings)}
                    self._checkpoint.save(self._optimiser, done=self._done, **state)
        if self._done < self._total:
            self._say("Time is up. The same command goes on from here.")
        for split, losses in self._best.items():
            self._say(f"Kept model, {split}: {_figures(losses)}")
        return self._best

    def _step(self) -> None:
        """It depends on the seed and the batch's number alone, so a resumed run is the same."""
        accelerator, seed = self._accelerator, self._schedule.seed
        number = self._done + accelerator.process_index
        order = _order(self._epoch, seed, number // self._epoch)
        torch.manual_seed(seed * 1_000_003 + number)
        through = (self._done + 0.5) / self._total
        share = min(through / _WARM_UP, 1 - through)
        if self._schedule.patience is not None:
            share = 0.5**self._halvings
        rate = self._schedule.learning_rate * share
        for group in self._optimiser.param_groups:
            group["lr"] = rate * group.get("pace", 1)
        self._model.train()
        losses, _ = self._losses(self._task.batches["train"][order[number % self._epoch]])
        accelerator.backward(self._combined(losses))
        if not accelerator.clip_grad_norm_(
            self._model.parameters(), self._schedule.clip
        ).isfinite():
            raise DialogxError("Training diverged. Run it again with a lower --learning-rate.")
        self._optimiser.step()
        self._optimiser.zero_grad()
        self._done += accelerator.num_processes
        self._log("train", {name: loss.item() for name, loss in losses.items()} | {"rate": rate})

    def _validate(self) -> None:
        valid = self._measure("valid")
        self._log("valid", valid)
        improved = not self._best or self._combined(valid) < self._combined(self._best["valid"])
        self._stale = 0 if improved else self._stale + 1
        if self._schedule.patience is not None and self._stale > self._schedule.patience:
            self._stale, self._halvings = 0, self._halvings + 1
        if improved:
            self._best = {"valid": valid}
            if "test" in self._task.batches:  # measured now, while these weights are at hand
                self._best["test"] = self._measure("test")
            if self._accelerator.is_main_process:
                self._task.save(self._out)
        place = f"Epoch {self._done / self._epoch:.2f}, batch {self._done:,}"
        self._say(f"{place}: validation {_figures(valid)}{' (best)' * improved}")

    @torch.no_grad()
    def _measure(self, split: str) -> Losses:
        self._model.eval()
        batches, state = self._task.batches[split], self._accelerator
        sums: Counter[str] = Counter()
        total = 0.0
        for batch in batches[state.process_index :: state.num_processes]:
            losses, weight = self._losses(batch, self._task.model)
            sums.update({name: float(loss * weight) for name, loss in losses.items()})
            total += float(weight)
        total = self._summed(total)
        return {name: self._summed(sums[name]) / total for name in self._task.loss_weights}

    def _losses(self, batch: Any, model: Any = None) -> tuple[dict[str, Any], Any]:
        inputs = (tensor.to(self._accelerator.device) for tensor in self._task.collate(batch))
        with self._accelerator.autocast():
            return (model or self._model)(*inputs)

    def _combined(self, losses: Mapping[str, Any]) -> Any:
        return sum(weight * losses[name] for name, weight in self._task.loss_weights.items())

    def _summed(self, value: float) -> float:
        """Over the processes."""
        tensor = torch.tensor(float(value), device=self._accelerator.device)
        return float(self._accelerator.reduce(tensor, "sum"))

    def _log(self, split: str, values: Losses) -> None:
        self._accelerator.log({f"{split}/{name}": v for name, v in values.items()}, self._done)


def _groups(task: Task) -> list[dict[str, Any]]:
    by_pace: dict[float, list[torch.Tensor]] = {}
    for name, parameter in task.model.named_parameters():
        pace = next((pace for start, pace in task.paces.items() if name.startswith(start)), 1)
        by_pace.setdefault(pace, []).append(parameter)
    return [{"params": parameters, "pace": pace} for pace, parameters in by_pace.items()]


@lru_cache(maxsize=2)
def _order(batches: int, seed: int, epoch: int) -> list[int]:
    return random.Random(f"{seed} {epoch}").sample(range(batches), batches)


def _figures(losses: Losses) -> str:
    return ", ".join(f"{name} {value:.4f}" for name, value in losses.items())


def _has_fast_bf16() -> bool:
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported()
    return torch.cpu._is_avx512_bf16_supported()
