"""A low-rank change to the default decoder, which teaches it to answer from quoted turns."""

from typing import Any

import numpy as np
import torch

from dialogx.models.files import reading_weights
from dialogx.models.relevance import SHIPPED, weights_identity

WEIGHTS = "adapter.safetensors"

Adapter = dict[Any, tuple[np.ndarray, np.ndarray]]  # a linear layer -> up, down


def shipped_adapter(model: Any) -> Adapter:
    """Empty, unless `model` has the very weights that it was trained on."""
    with reading_weights(SHIPPED / WEIGHTS, "Install dialogx again.") as (tensors, about):
        if about["identity"] != weights_identity(model):
            return {}
        factors = {name: tensor.float().numpy() for name, tensor in tensors.items()}
        return {
            model.get_submodule(name): (factors[f"{name}.up"], factors[f"{name}.down"])
            for name in about["layers"]
        }


@torch.no_grad()
def merge(adapter: Adapter) -> None:
    for layer, (up, down) in adapter.items():
        layer.weight += torch.from_numpy(up) @ torch.from_numpy(down)
