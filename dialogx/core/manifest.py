"""A bundle's manifest: what its files are, and how to use them."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import platformdirs
import xxhash

from dialogx.core.errors import DialogxError, first_line
from dialogx.core.prompt import Layout
from dialogx.core.settings import UNTOLD, Settings

FORMAT = 4
MANIFEST, ZOO_MANIFEST = "manifest.json", "zoo.json"
DEFAULT_ENCODER = "intfloat/e5-small-v2"
DEFAULT_TRACKER = "sentence-transformers/all-MiniLM-L6-v2"  # the BERT that a tracker starts from
DEFAULT_JUDGE = "bert-base-uncased"  # of BERTScore and BERT-RUBER
DEFAULT_DECODER = "HuggingFaceTB/SmolLM2-360M-Instruct"
ENCODER, RELEVANCE, DECODER = "encoder", "relevance", "decoder"  # each file's name starts with one
TRACKER = "tracker"  # likewise; a bundle may have none
PREFIX, DRAFTS = f"{DECODER}.prefix", f"{DECODER}.drafts.npy"
# The weights that meant "as usual" in format 1. Now that is 1 for each part.
_FORMAT_1_WEIGHTS = {"prediction": 0.1, "meaning": 0.8, "words": 2, "recency": 0.3, "speaker": 2}


@dataclass(frozen=True)
class EncoderSpec:
    size: int
    window: int  # tokens
    layer: int  # the hidden layer that is averaged: -1 is the last
    query_prefix: str
    passage_prefix: str


@dataclass(frozen=True)
class RelevanceSpec:
    layers: int
    size: int
    attention_size: int


@dataclass(frozen=True)
class DecoderSpec:
    family: str
    layers: int
    size: int
    heads: int
    kv_heads: int
    head_size: int
    vocabulary: int
    window: int  # tokens
    z: bool = False  # it was trained to read Z
    target: str = "cpu"  # the device that it was exported for


@dataclass(frozen=True)
class Manifest:
    precision: str
    sources: dict[str, str]
    encoder: EncoderSpec
    relevance: RelevanceSpec
    decoder: DecoderSpec
    layout: Layout
    defaults: Settings
    files: dict[str, str]  # name -> checksum
    fingerprint: str = ""  # of all the above but the sources and defaults

    @property
    def memory_fingerprint(self) -> str:
        """Names what cached vectors depend on, so that a new decoder leaves them valid."""
        files = {k: v for k, v in self.files.items() if not k.startswith((DECODER, TRACKER))}
        return digest(files | asdict(self.encoder))

    @property
    def has_tracker(self) -> bool:
        return f"{TRACKER}.onnx" in self.files


def bundle_folder(model: str | os.PathLike[str] | None = None) -> Path:
    """`model`, or else DIALOGX_MODEL, or else the place where `dialogx export` writes."""
    chosen = model or os.environ.get("DIALOGX_MODEL")
    return Path(chosen).expanduser() if chosen else platformdirs.user_data_path("dialogx") / "model"


def write_manifest(folder: Path, manifest: Manifest) -> None:
    raw = {"format": FORMAT, **asdict(manifest)}
    raw["fingerprint"] = _fingerprint(raw)
    (folder / MANIFEST).write_text(json.dumps(raw, indent=2) + "\n", encoding="utf-8")


def read_manifest(folder: Path) -> Manifest:
    if (folder / ZOO_MANIFEST).is_file():
        raise DialogxError(
            f"{folder} holds a zoo model, which scores no turns. It works with `dialogx chat`, "
            "`eval perturb` and `eval attention`; for this, give a bundle that has an encoder."
        )
    if not (folder / MANIFEST).is_file():
        raise DialogxError(
            f"There is no model bundle at {folder}. Run `dialogx export` to write the default "
            "one, or point --model (or DIALOGX_MODEL) at a folder that `dialogx export` wrote."
        )
    try:
        raw = json.loads((folder / MANIFEST).read_bytes())
        check_format(folder, raw["format"], FORMAT)
        if raw["fingerprint"] != _fingerprint(raw):
            raise damaged(folder, f"{MANIFEST} does not match its fingerprint")
        if raw["format"] == 1:
            weights = raw["defaults"].get("weights", {})
            weights |= {p: min(w / _FORMAT_1_WEIGHTS.get(p, 1), 100) for p, w in weights.items()}
        if raw["format"] < 4 and raw["layout"].get("adapted"):  # the default decoder
            raw["defaults"]["untold"] = UNTOLD
        return Manifest(
            precision=raw["precision"],
            sources=raw["sources"],
            encoder=EncoderSpec(**raw["encoder"]),
            relevance=RelevanceSpec(**raw["relevance"]),
            decoder=DecoderSpec(**raw["decoder"]),
            layout=Layout(**raw["layout"]),
            defaults=Settings().override(raw["defaults"]),
            files=raw["files"],
            fingerprint=raw["fingerprint"],
        )
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(folder, f"{MANIFEST} cannot be read: {first_line(error)}") from error


def check_format(folder: Path, found: int, known: int) -> None:
    if found > known:
        raise DialogxError(
            f"The bundle at {folder} has format {found}, and this dialogx reads up to {known}. "
            "Upgrade dialogx, or export the model again."
        )


def verify_files(folder: Path, files: dict[str, str]) -> None:
    """A flipped bit in the weights would give wrong replies and no error, so check every byte."""
    for name, expected in files.items():
        try:
            if checksum(folder / name) != expected:
                raise damaged(folder, f"{name} does not match its checksum")
        except OSError as error:
            raise damaged(folder, f"{name}: {error.strerror}") from error


def damaged(folder: Path, cause: str) -> DialogxError:
    return DialogxError(
        f"The bundle at {folder} is damaged ({cause}). Copy it again, or rewrite it with "
        f"`dialogx export {folder}`."
    )


def checksum(path: Path) -> str:
    hashed, buffer = xxhash.xxh3_128(), memoryview(bytearray(1 << 19))
    with path.open("rb", buffering=0) as file:
        while size := file.readinto(buffer):
            hashed.update(buffer[:size])
    return hashed.hexdigest()


def _fingerprint(raw: dict[str, Any]) -> str:
    return digest({key: raw[key] for key in (ENCODER, RELEVANCE, DECODER, "layout", "files")})


def digest(value: object) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(value, sort_keys=True).encode())
