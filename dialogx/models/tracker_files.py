"""A tracker in a checkpoint folder."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from dialogx.core.errors import DialogxError
from dialogx.core.slots import Slot, slots_from_json
from dialogx.models.files import reading_weights, save_weights
from dialogx.models.pretrained import load_encoder, read_config
from dialogx.models.tracker import TrackerModel, schema_vectors

WEIGHTS = "tracker.safetensors"
_FROZEN = "bert.embeddings.word_embeddings.weight"  # training leaves it as it was


@dataclass(frozen=True)
class Trained:
    source: str  # the BERT that it started from, which also gives the schema's vectors
    slots: list[Slot]
    spellings: dict[str, dict[str, str]]


def new_tracker(source: str, slots: Sequence[Slot]) -> tuple[TrackerModel, Any]:
    read_config(source, "encoder", ["bert"])
    bert, tokenizer = load_encoder(source)
    model = TrackerModel(bert)
    model.describe(*schema_vectors(bert, tokenizer, slots))
    tokenizer.backend_tokenizer.no_padding()
    tokenizer.backend_tokenizer.no_truncation()
    tokenizer.backend_tokenizer.encode_special_tokens = True  # a typed "[SEP]" is text
    return model, tokenizer


def save_tracker(model: TrackerModel, about: Trained, out: Path) -> None:
    save_weights(out / WEIGHTS, model.state_dict(), asdict(about))


def load_tracker(
    checkpoint: Path, slots: Sequence[Slot] | None = None
) -> tuple[TrackerModel, Any, Trained]:
    """For the slots that it was trained on, or for any others."""
    fix = "Give a folder that `dialogx train tracker` wrote."
    with reading_weights(checkpoint / WEIGHTS, fix) as (tensors, raw):
        about = Trained(
            raw["source"], list(slots or slots_from_json(raw["slots"])), raw["spellings"]
        )
        model, tokenizer = new_tracker(about.source, about.slots)
        if not model.state_dict()[_FROZEN].equal(tensors[_FROZEN]):
            raise DialogxError(
                f"{about.source!r} is no longer the model that the tracker in {checkpoint} started "
                "from. Put that model back, or train the tracker again."
            )
        model.load_state_dict(tensors)
    return model.eval(), tokenizer, about
