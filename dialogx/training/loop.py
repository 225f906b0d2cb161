"""The training loop: resumable, bounded in time, and keeping what validates best."""

import random
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import torch
from accelerate import Accelerator

from dialogx.core.errors import DialogxError
from dialogx.core.progress import progress

CHECKPOINT = "training.pt"
_CHECKPOINT_SECONDS = 60


class Task(Protocol):
    """`model(*batch)` gives named mean losses, whose sum is minimised, and the batch's weight."""

    model: torch.nn.Module
    identity: str  # of the data and the model: a run resumes only its own checkpoint

    def batches(self, split: str) -> Sequence[Any]: ...

    def collate(self, batch: Any) -> Sequence[torch.Tensor]: ...

    def save(self, out: Path) -> None: ...


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    seed: int = 0
    deadline: float = float("inf")  # on the clock of time.monotonic


def train(
    task: Task, schedule: Schedule, out: Path, say: Callable[[str], None]
) -> dict[str, float]:
    """Train, or go on training, in `out`. Returns the best validation losses."""
    accelerator = Accelerator(mixed_precision="bf16" if _has_fast_bf16() else "no")
    optimiser = torch.optim.AdamW(task.model.parameters(), schedule.learning_rate, fused=True)
    model, optimiser = accelerator.prepare(task.model, optimiser)
    run: dict[str, Any] = {"identity": task.identity, "step": 0, "best": {}}
    if (out / CHECKPOINT).exists():
        run = torch.load(out / CHECKPOINT, map_location="cpu")
        if run["identity"] != task.identity:
            raise DialogxError(f"{out} holds a run on other data or models. Choose another --out.")
        task.model.load_state_dict(run.pop("model"))
        optimiser.load_state_dict(run.pop("optimiser"))
        say(f"Resuming at step {run['step']:,}.")

    def losses_of(batch: Any) -> tuple[dict[str, torch.Tensor], torch.Tensor]:
        return model(*(tensor.to(accelerator.device) for tensor in task.collate(batch)))

    def checkpoint() -> float:
        state = {"model": task.model.state_dict(), "optimiser": optimiser.state_dict()}
        torch.save(run | state, out / f"{CHECKPOINT}.partial")
        (out / f"{CHECKPOINT}.partial").replace(out / CHECKPOINT)
        return time.monotonic()

    batches, saved_at = task.batches("train"), time.monotonic()
    for epoch in range(run["step"] // len(batches), schedule.epochs):
        order = random.Random(f"{schedule.seed} {epoch}").sample(batches, len(batches))
        model.train()
        with progress(f"Epoch {epoch + 1}", len(order), "batch") as bar:
            bar.update(run["step"] % len(order))
            for batch in order[run["step"] % len(order) :]:
                torch.manual_seed(schedule.seed * 2**32 + run["step"])  # a resumed run is the same
                accelerator.backward(sum(losses_of(batch)[0].values()))
                accelerator.clip_grad_norm_(model.parameters(), 1.0)
                optimiser.step()
                optimiser.zero_grad()
                run["step"] += 1
                bar.update()
                if time.monotonic() > schedule.deadline:
                    break
                if time.monotonic() > saved_at + _CHECKPOINT_SECONDS and batch is not order[-1]:
                    saved_at = checkpoint()
        model.eval()
        valid = _mean_losses(losses_of, task.batches("valid"))
        improved = not run["best"] or sum(valid.values()) < sum(run["best"].values())
        if improved:
            run["best"] = valid
            task.save(out)
        figures = ", ".join(f"{name} {value:.4f}" for name, value in valid.items())
        say(f"Epoch {epoch + 1}, step {run['step']:,}: validation {figures}{' (best)' * improved}")
        saved_at = checkpoint()
        if time.monotonic() > schedule.deadline:
            say("Time is up. The same command goes on from here.")
            break
    return run["best"]


@torch.no_grad()
def _mean_losses(losses_of: Callable[[Any], Any], batches: Sequence[Any]) -> dict[str, float]:
    sums: Counter[str] = Counter()
    total = 0.0
    for losses, weight in map(losses_of, batches):
        sums.update({name: float(loss * weight) for name, loss in losses.items()})
        total += float(weight)
    return {name: value / total for name, value in sums.items()}


def _has_fast_bf16() -> bool:
    if torch.cuda.is_available():
        return torch.cuda.is_bf16_supported()
    return torch.cpu._is_avx512_bf16_supported()
