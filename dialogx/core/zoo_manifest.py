"""What a zoo bundle holds beside its two graphs."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from dialogx.core.errors import first_line
from dialogx.core.manifest import ZOO_MANIFEST, check_format, damaged, digest
from dialogx.core.zoo import Size

FORMAT = 1
READER, STEP = "zoo.reader.onnx", "zoo.step.onnx"


@dataclass(frozen=True)
class ZooManifest:
    arch: str
    size: Size
    weights: str  # the checksum of the checkpoint that was exported
    files: dict[str, str]  # name -> checksum
    words: list[str]
    unigram: list[float]  # each word's log-probability in the training replies

    @property
    def fingerprint(self) -> str:
        return digest(asdict(self))


def is_zoo(folder: Path) -> bool:
    return (folder / ZOO_MANIFEST).is_file()


def write_zoo_manifest(folder: Path, manifest: ZooManifest) -> None:
    raw = {"format": FORMAT, "fingerprint": manifest.fingerprint, **asdict(manifest)}
    (folder / ZOO_MANIFEST).write_text(json.dumps(raw) + "\n", encoding="utf-8")


def read_zoo_manifest(folder: Path) -> ZooManifest:
    try:
        raw = json.loads((folder / ZOO_MANIFEST).read_bytes())
        check_format(folder, raw.pop("format"), FORMAT)
        if raw.pop("fingerprint") != digest(raw):
            raise damaged(folder, f"{ZOO_MANIFEST} does not match its fingerprint")
        return ZooManifest(**raw | {"size": Size(**raw["size"])})
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(folder, f"{ZOO_MANIFEST} cannot be read: {first_line(error)}") from error
