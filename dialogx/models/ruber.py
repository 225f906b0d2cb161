"""BERT-RUBER's unreferenced scorer (Ghazarian et al. 2019): does this reply fit here?"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from dialogx.models.files import reading_weights, save_weights

WEIGHTS = "ruber.safetensors"


class Ruber(nn.Module):
    """The original reads the last turn alone. This reads the history's mean as well."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("spread", torch.ones(size))
        self.quadratic = nn.Parameter(torch.eye(size).repeat(2, 1, 1))
        self.dropout = nn.Dropout(0.1)
        self.layers = nn.Sequential(
            *(nn.Linear(3 * size + 2, 256), nn.Tanh(), nn.Linear(256, 512), nn.Tanh()),
            *(nn.Linear(512, 128), nn.Tanh(), nn.Linear(128, 1)),
        )

    def logits(self, queries: Tensor, replies: Tensor) -> Tensor:
        """Of queries [B, 2, size], as `query` gives them, and replies [B, size]."""
        queries, replies = (self.dropout((x - self.mean) / self.spread) for x in (queries, replies))
        products = torch.einsum("bqi,qij,bj->bq", queries, self.quadratic, replies)
        # Scaled down, the vectors leave room for the two products to be noticed.
        features = torch.cat([queries.flatten(1), products, replies], 1) / len(self.mean) ** 0.5
        return self.layers(features)[:, 0]

    def forward(
        self, queries: Tensor, real: Tensor, random: Tensor
    ) -> tuple[dict[str, Tensor], int]:
        right, wrong = (self.logits(queries, replies).float() for replies in (real, random))
        loss = (nn.functional.softplus(-right) + nn.functional.softplus(wrong)).mean() / 2
        return {"loss": loss, "accuracy": (right > wrong).float().mean()}, len(real)


def query(history: np.ndarray) -> np.ndarray:
    """From the vectors of the turns so far, [turns, size]."""
    return np.stack([history[-1], history.mean(0)])


def save_ruber(model: Ruber, out: Path, encoder: str, identity: str) -> None:
    save_weights(out / WEIGHTS, model.state_dict(), {"encoder": encoder, "identity": identity})


def load_ruber(folder: Path) -> tuple[Ruber, str, str]:
    """The model, and the name and identity of its BERT."""
    fix = "Give --ruber a folder that `dialogx train ruber` wrote."
    with reading_weights(folder / WEIGHTS, fix) as (tensors, about):
        model = Ruber(len(tensors["mean"]))
        model.load_state_dict(tensors)
        return model.eval(), about["encoder"], about["identity"]
