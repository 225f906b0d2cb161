"""A zoo checkpoint as two fp32 graphs, checked against PyTorch as they are served."""

import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from dialogx.agent.zoo import Zoo
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import checksum
from dialogx.core.vocabulary import END
from dialogx.core.zoo import WEIGHTS
from dialogx.core.zoo_manifest import READER, STEP, ZooManifest, write_zoo_manifest
from dialogx.export.publish import check_destination, staged
from dialogx.models.zoo.model import ZooModel, load_zoo

_LIMIT = 1e-3  # nats
_OPSET = 18


class _Reader(nn.Module):
    def __init__(self, model: ZooModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, tokens: Tensor, noise: Tensor) -> dict[str, Tensor]:
        memory, state, _ = self.model.read(tokens, noise)
        return {f"memory.{name}": each for name, each in memory.items()} | {"state": state}


class _Step(nn.Module):
    """Every hypothesis looks at the one history."""

    def __init__(self, model: ZooModel, names: list[str]) -> None:
        super().__init__()
        self.model, self._names = model, [name.removeprefix("memory.") for name in names]

    def forward(self, token: Tensor, state: Tensor, *tensors: Tensor) -> dict[str, Tensor]:
        shared = (each.expand(token.shape[0], *[-1] * (each.dim() - 1)) for each in tensors)
        memory = dict(zip(self._names, shared, strict=True))
        state, weights = self.model.step(memory, state, self.model.embedding(token))
        log_p = self.model.output(state[:, -1]).log_softmax(-1)
        return {"log_p": log_p, "next_state": state} | weights


def export_zoo(checkpoint: Path, out: Path, say: Callable[[str], None]) -> None:
    check_destination(out)
    model = load_zoo(checkpoint)
    with staged(out) as folder, torch.no_grad():
        tokens = torch.tensor([[1, 1, END, 1, END, 1, 1, 1, END]])
        given = {"tokens": tokens, "noise": torch.zeros(1, model.size.latent)}
        memory = _trace(_Reader(model), given, folder / READER)
        given = {"token": torch.tensor([END] * 2), "state": memory.pop("state").repeat(2, 1, 1)}
        _trace(_Step(model, list(memory)), given | memory, folder / STEP)
        files = {name: checksum(folder / name) for name in (READER, STEP)}
        unigram = [round(each, 4) for each in model.unigram.tolist()]
        about = model.arch, model.size, checksum(checkpoint / WEIGHTS)
        write_zoo_manifest(folder, ZooManifest(*about, files, model.vocabulary.words, unigram))
        if not (error := _error(model, Zoo(folder))) <= _LIMIT:
            raise DialogxError(
                f"The exported graphs differ from PyTorch by {error:.2g} nats, so nothing was "
                "written. Run `dialogx doctor`, and report this with its output."
            )
    say(f"ok     {model.arch} log-probability error: {error:.2g} (limit {_LIMIT:g})")


def _trace(module: nn.Module, given: dict[str, Tensor], path: Path) -> dict[str, Tensor]:
    """Any axis may vary but those of a vector."""
    found = module.eval()(*given.values())
    axes = {
        name: [0] if name == "state" else list(range(each.dim() - each.is_floating_point()))
        for name, each in given.items()
    }
    if "memory.weights" in axes:  # WSeq's, which have a number for each turn
        axes["memory.weights"].append(2)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer's remarks; the export is checked afterwards
        torch.onnx.export(
            module,
            tuple(given.values()),
            path,
            input_names=list(given),
            output_names=list(found),
            dynamic_axes=axes | {name: list(range(each.dim())) for name, each in found.items()},
            opset_version=_OPSET,
            dynamo=False,
        )
    return found


def _error(model: ZooModel, zoo: Zoo) -> float:
    """On histories of other shapes than the traced one."""
    random, errors = np.random.default_rng(0), []
    for lengths in [0], [7], [3, 12, 1, 5, 9]:
        history = [" ".join(random.choice(model.vocabulary.words[END + 1 :], n)) for n in lengths]
        reply = model.vocabulary.encode(history[-1])
        tokens = torch.from_numpy(np.concatenate(zoo.turns(history)))[None]
        log_p = model.output(model.teach(tokens, torch.tensor([reply]))[0]).log_softmax(-1)
        expected = log_p[range(len(reply)), reply].numpy()
        errors.append(np.abs(zoo.follow(history, reply)["log_p"] - expected).max())
    return float(np.max(errors))
