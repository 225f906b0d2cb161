"""What each linear layer receives on sample text, and the rescaling that suits it to 8 bits."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from transformers.pytorch_utils import Conv1D

from dialogx.export.reference import predicted
from dialogx.export.samples import Sample
from dialogx.models.decoder import PrefixedDecoder


class Activations:
    """The range and mean of each input dimension of each linear layer."""

    def __init__(self, model: PrefixedDecoder, samples: Sequence[Sample]) -> None:
        self._seen: dict[Any, list[np.ndarray]] = defaultdict(list)
        watch_layers(model, samples, self._record)

    def mean(self, layer: Any) -> np.ndarray:
        return np.mean([mean for _, _, mean in self._seen[layer]], axis=0)

    def peak(self, layer: Any, centre: np.ndarray | float = 0.0) -> np.ndarray:
        return np.abs(np.concatenate(self._seen[layer]) - centre).max(0)

    def _record(self, layer: Any, inputs: tuple[torch.Tensor, ...], _: torch.Tensor) -> None:
        rows = inputs[0][0, 1:].numpy()  # the first position's values are huge, and unlike the rest
        self._seen[layer].append(np.stack([rows.min(0), rows.max(0), rows.mean(0)]))


def watch_layers(
    model: PrefixedDecoder, samples: Sequence[Sample], record: Callable[..., None]
) -> None:
    """Run the samples, and give `record` each linear layer with its inputs and its output."""
    modules = model.language_model.modules()
    layers = [each for each in modules if isinstance(each, torch.nn.Linear | Conv1D)]
    hooks = [layer.register_forward_hook(record) for layer in layers]
    for prompt, summary in samples:
        predicted(model, prompt.tokens, summary)
    for hook in hooks:
        hook.remove()


def balance(peak: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Divide each input by this and multiply its weights by it: the outliers split evenly."""
    floor = 1e-2 * np.median(peak) + 1e-6  # a dimension quiet in the samples may not stay quiet
    return np.sqrt(np.maximum(peak, floor) / np.maximum(np.abs(weight).max(0), 1e-6))
