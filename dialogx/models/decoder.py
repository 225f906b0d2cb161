"""The paper's decoder (section 3.2): a language model that reads Z first, and its weights."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from dialogx.core.errors import DialogxError
from dialogx.core.manifest import checksum
from dialogx.models import relevance
from dialogx.models.files import reading_weights, save_weights

WEIGHTS = "decoder.safetensors"
_FIX = "Train it again with `dialogx train decoder`."


@dataclass(frozen=True)
class Tuning:
    """How a decoder was fine-tuned, and so how to serve it."""

    source: str
    relevance: str  # the checksum of the weights that made its Z
    top_k: int
    last_m: int
    z: bool
    as_published: bool


class Prefix(nn.Module):
    """Equation 6, from [X_t; b'_{t+1}] to Z_t."""

    def __init__(self, vector_size: int, size: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(2 * vector_size))
        self.register_buffer("scale", torch.ones(2 * vector_size))
        self.linear, self.norm = nn.Linear(2 * vector_size, size), nn.LayerNorm(size)

    def forward(self, summaries: Tensor) -> Tensor:
        return self.norm(self.linear(nn.functional.gelu((summaries - self.centre) / self.scale)))


class PrefixedDecoder(nn.Module):
    def __init__(self, language_model: Any, vector_size: int | None) -> None:
        """Without `vector_size` there is no Z."""
        super().__init__()
        self.language_model, table = language_model, language_model.get_input_embeddings().weight
        self.prefix = Prefix(vector_size, table.shape[1]) if vector_size else None
        if self.prefix:  # a unit gain would be ten times a word's size
            self.prefix.norm.weight.data.fill_(table.std().item())

    def forward(self, tokens: Tensor, z: Tensor | None) -> Tensor:
        """Final hidden states. Z [batch, size] stands wherever a row of `tokens` opens with -1."""
        embedded = self.language_model.get_input_embeddings()(tokens.clamp(min=0))
        if z is not None:
            embedded = torch.where(tokens[..., None] < 0, z[:, None].to(embedded.dtype), embedded)
        return self.language_model.base_model(inputs_embeds=embedded, use_cache=False)[0]

    def predict(self, tokens: list[int], summary: Any = None) -> Tensor:
        """Log-probabilities after each of one prompt's tokens: [tokens, vocabulary]."""
        z = None if summary is None or not self.prefix else self.prefix(torch.tensor(summary)[None])
        hidden = self(torch.tensor([[-1] * (z is not None) + tokens]), z)
        return self.language_model.lm_head(hidden)[0, -len(tokens) :].log_softmax(-1)


def save_decoder(model: PrefixedDecoder, folder: Path, tuning: Tuning) -> None:
    tensors = dict(model.named_parameters())  # tied weights once
    tensors |= {f"prefix.{n}": b for n, b in model.prefix.named_buffers()} if model.prefix else {}
    save_weights(folder / WEIGHTS, tensors, asdict(tuning))


def read_tuning(checkpoint: Path | None) -> Tuning | None:
    if not (checkpoint and (checkpoint / WEIGHTS).exists()):
        return None
    with reading_weights(checkpoint / WEIGHTS, _FIX) as (_, about):
        tuning = Tuning(**about)
    gru = checkpoint / relevance.WEIGHTS
    if tuning.z and not (gru.exists() and checksum(gru) == tuning.relevance):
        raise DialogxError(
            f"{gru} is not the one that the decoder beside it was trained on, so its Z would be "
            "wrong. Copy that file to a new folder, and run `dialogx train decoder` there."
        )
    return tuning


def load_tuned(model: PrefixedDecoder, checkpoint: Path) -> None:
    with reading_weights(checkpoint / WEIGHTS, _FIX) as (tensors, about):
        shapes = {name: each.shape for name, each in model.named_parameters()}
        if any(name not in tensors or tensors[name].shape != shapes[name] for name in shapes):
            raise DialogxError(
                f"{checkpoint} was trained from {about['source']!r}, and --decoder is another "
                "model. Leave --decoder out."
            )
        model.load_state_dict(tensors, strict=False)
