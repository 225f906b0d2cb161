"""A low-rank change to the default decoder, which teaches it to answer from quoted turns."""

from typing import Any

import torch

from dialogx.models.files import reading_weights
from dialogx.models.relevance import SHIPPED, weights_identity

WEIGHTS = "adapter.safetensors"


@torch.no_grad()
def adapt(model: Any) -> bool:
    """Add the shipped adapter to `model`'s weights, if they are those that it was trained on."""
    with reading_weights(SHIPPED / WEIGHTS, "Install dialogx again.") as (tensors, about):
        if about["identity"] != weights_identity(model):
            return False
        for name in about["layers"]:
            change = tensors[f"{name}.up"].float() @ tensors[f"{name}.down"].float()
            model.get_submodule(name).weight += change
    return True
