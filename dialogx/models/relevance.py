"""The paper's dialogue encoder (section 3.1), and its weights on disk."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
import xxhash
from torch import Tensor, nn

from dialogx.core.errors import DialogxError
from dialogx.core.manifest import EncoderSpec, RelevanceSpec
from dialogx.models.files import reading_weights, save_weights

WEIGHTS = "relevance.safetensors"
SHIPPED = Path(__file__).parent / "weights"


class RelevanceEncoder(nn.Module):
    def __init__(self, spec: RelevanceSpec, dropout: float = 0.0) -> None:
        super().__init__()
        self.spec, size = spec, spec.size
        self.gru = nn.GRU(size, size, spec.layers, batch_first=True, dropout=dropout)
        self.hidden = nn.Linear(size, size)
        self.predict = nn.Linear(size, size)
        self.key = nn.Linear(size, spec.attention_size)
        self.query = nn.Linear(size, spec.attention_size, bias=False)
        self.energy = nn.Linear(spec.attention_size, 1, bias=False)
        # A BERT's vectors differ little around a large mean. These are not trained.
        self.register_buffer("centre", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def fit_scale(self, vectors: Tensor) -> None:
        self.centre = vectors.float().mean(0)
        self.scale = vectors.float().std(0, correction=0).clamp(min=1e-3)

    def standard(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre) / self.scale

    def forward(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """From b_1..b_T [batch, T, size]: each b'_{t+1}, and attention energies [batch, t, i]."""
        vectors = self.standard(vectors)
        contextual, _ = self.gru(vectors)  # equation 2
        predictions = self.predict(nn.functional.gelu(self.hidden(contextual)))
        mixed = self.query(predictions)[:, :, None] + self.key(vectors)[:, None]
        energies = self.energy(mixed.tanh()).squeeze(-1)
        future = torch.ones_like(energies[0], dtype=torch.bool).triu(1)
        return predictions * self.scale + self.centre, energies.masked_fill(future, -torch.inf)


def weights_identity(model: nn.Module) -> str:
    """Names a model by its weights, so a copy in a folder is the same and a fine-tune is not."""
    digest = xxhash.xxh3_64()
    for _, parameter in sorted(model.named_parameters(), key=lambda item: item[0]):
        digest.update(parameter.detach().contiguous().numpy())
    return digest.hexdigest()


def save_relevance(
    model: RelevanceEncoder, folder: Path, source: str, identity: str, encoder: EncoderSpec
) -> None:
    """Write the weights in fp16, with a record of the encoder whose vectors they were fitted to."""
    about = {"spec": asdict(model.spec), "source": source, "identity": identity}
    tensors = {name: value.half() for name, value in model.state_dict().items()}
    save_weights(folder / WEIGHTS, tensors, about | {"encoder": asdict(encoder)})


def trained_encoder(checkpoint: Path | None) -> str:
    """The encoder that the checkpoint's weights, or else the shipped ones, were trained on."""
    fix = "Give a folder that `dialogx train` wrote."
    with reading_weights((checkpoint or SHIPPED) / WEIGHTS, fix) as (_, about):
        return about["source"]


def load_relevance(
    checkpoint: Path | None, source: str, identity: str
) -> tuple[RelevanceEncoder, EncoderSpec]:
    """The checkpoint's weights, or else the shipped ones, if they were trained on this encoder."""
    fix = (
        f"Train them with `dialogx train relevance --encoder {source} --train FILE --valid FILE "
        f"--out DIR`, then run `dialogx export --encoder {source} --checkpoint DIR`."
    )
    model, about = _read(checkpoint or SHIPPED, fix)
    if about["identity"] != identity:
        raise DialogxError(
            f"There are no trained relevance weights for the encoder {source!r}: "
            f"{f'those in {checkpoint}' if checkpoint else 'the shipped ones'} are for "
            f"{about['source']!r}. {fix}"
        )
    return model.eval(), EncoderSpec(**about["encoder"])


def shipped_relevance(identity: str, encoder: EncoderSpec) -> RelevanceEncoder | None:
    """The shipped weights, if they were trained on the same vectors as this encoder gives."""
    model, about = _read(SHIPPED, "Install dialogx again.")
    return model if (about["identity"], about["encoder"]) == (identity, asdict(encoder)) else None


def _read(folder: Path, fix: str) -> tuple[RelevanceEncoder, dict[str, Any]]:
    with reading_weights(folder / WEIGHTS, fix) as (tensors, about):
        model = RelevanceEncoder(RelevanceSpec(**about["spec"]))
        model.load_state_dict(dict(model.named_buffers()) | tensors)  # 0.1.0 saved no buffers
    return model, about
