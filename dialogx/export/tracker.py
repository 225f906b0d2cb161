"""The tracker's graph, with its schema's vectors inside, and the check of it."""

import json
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dialogx.agent.tracking.inputs import Inputs, Step, show
from dialogx.agent.tracking.tracker import Run, Tracker
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import TRACKER
from dialogx.core.slots import KINDS, Value
from dialogx.core.turns import numbered
from dialogx.corpora.schemas import read_schema
from dialogx.export.checks import LIMITS, Check
from dialogx.export.graph import save
from dialogx.export.optimise import optimised
from dialogx.export.samples import CALIBRATION, CHECK, sample_chats
from dialogx.export.target import Target
from dialogx.export.tokenizer import save_tokenizer
from dialogx.models.tracker import TrackerModel
from dialogx.models.tracker_files import WEIGHTS, Trained, load_tracker

_AXES = {
    "rows": {0: "rows", 1: "width"},
    "tokens": {0: "steps", 1: "tokens"},
    **{name: {0: "steps", 1: "slots"} for name in ("slots", "ages", "values")},
}
_OUTPUTS = ["kinds", "starts", "ends", "others", "choices"]


def tracker_in(
    checkpoint: Path | None, schema: Sequence[Path]
) -> tuple[TrackerModel, Any, Trained] | None:
    if checkpoint and (checkpoint / WEIGHTS).exists():
        return load_tracker(checkpoint, read_schema(schema))
    if schema:
        raise DialogxError(
            "--schema is for a tracker. Give a --checkpoint that `dialogx train tracker` wrote."
        )
    return None


def export_tracker(
    model: TrackerModel, tokenizer: Any, about: Trained, folder: Path, target: Target
) -> None:
    save_tokenizer(tokenizer, folder, TRACKER)
    names = {slot.name for slot in about.slots}
    schema = {
        "slots": list(map(asdict, about.slots)),
        "spellings": {name: table for name, table in about.spellings.items() if name in names},
    }
    (folder / f"{TRACKER}.schema.json").write_text(json.dumps(schema), encoding="utf-8")
    inputs = Inputs(tokenizer.backend_tokenizer, about.slots)
    steps = _steps(inputs, CALIBRATION)
    example = tuple(map(torch.from_numpy, inputs.arrays(steps[:8]).values()))
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer's remarks; the export is checked afterwards
        traced = Path(scratch) / "traced.onnx"
        options = {"input_names": list(_AXES), "output_names": _OUTPUTS, "dynamic_axes": _AXES}
        torch.onnx.export(model, example, traced, opset_version=17, dynamo=False, **options)
        graph = optimised(traced, target, (inputs.arrays([step]) for step in steps))
    save(graph, folder / f"{TRACKER}.onnx")


def in_pytorch(model: TrackerModel) -> Run:
    @torch.inference_mode()
    def run(feed: dict[str, np.ndarray]) -> list[np.ndarray]:
        return [each.numpy() for each in model(*map(torch.from_numpy, feed.values()))]

    return run


def check_tracker(tracker: Tracker, model: TrackerModel, precision: str) -> list[Check]:
    """In each step, for the slot where most did. A pointer counts as far as it would be used."""
    errors = []
    for step in _steps(tracker.inputs, CHECK):
        feed = tracker.inputs.arrays([step])
        ours, theirs = (list(map(np.exp, run(feed))) for run in (tracker.run, in_pytorch(model)))
        moved = [np.abs(a - b).sum(-1) / 2 for a, b in zip(ours, theirs, strict=True)]
        used = [theirs[0][..., KINDS.index(kind)] for kind in ("span", "span", "slot", "choice")]
        errors.append((moved[0] + np.multiply(used, moved[1:]).sum(0)).max())
    error = float(np.mean(errors))
    return [Check("tracker", "probability that moved", error, LIMITS[precision].tracker)]


def _steps(inputs: Inputs, part: slice) -> list[Step]:
    state = {inputs.slots[0].name: Value("two", 1.0, 1, 1, "user")}
    steps = []
    for chat in sample_chats(part):
        said = list(map(inputs.said, numbered(chat.messages)))
        for at in range(0, min(len(said), 6), 2):
            context = show(said.__getitem__, range(at + 1), at)
            steps.append(Step(context, state, range(len(inputs.slots))))
    return steps
