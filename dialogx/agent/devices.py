"""Which device a bundle runs on."""

import logging
from pathlib import Path
from typing import NamedTuple

from dialogx.agent import nvidia
from dialogx.agent.runtime import open_session
from dialogx.core.errors import DialogxError, first_line
from dialogx.core.manifest import RELEVANCE, Manifest

DEVICES = ("auto", *nvidia.PROVIDERS)
NAMES = {"cuda": "CUDA", "tensorrt": "TensorRT"}

log = logging.getLogger("dialogx")


class Device(NamedTuple):
    name: str  # "cpu", "cuda" or "tensorrt"
    reason: str


def check_device(device: str) -> None:
    if device not in DEVICES:
        raise DialogxError(f"Unknown device {device!r}. Choose from {', '.join(DEVICES)}.")


def choose_device(device: str, folder: Path, manifest: Manifest) -> Device:
    """A device that was asked for must load. `auto` takes the best that suits the bundle."""
    check_device(device)
    if device == "auto":
        chosen = _best(folder, manifest)
        log.info("Running on %s: %s", *chosen)
        return chosen
    if cause := obstacle(device, folder):
        raise DialogxError(
            f"{NAMES[device]} cannot be used: {cause}. It needs an NVIDIA driver and, in the "
            f'dialogx folder, `pip install ".[{device}]"`. To run without, use --device cpu.'
        )
    if device == "tensorrt" and manifest.decoder.target == "cpu":
        raise DialogxError(
            f"The bundle at {folder} has operators that TensorRT lacks. "
            "Write one with `dialogx export --device tensorrt`."
        )
    return Device(device, "as asked")


def obstacle(device: str, folder: Path) -> str | None:
    """Whether a GPU works is found by loading the bundle's smallest graph on it."""
    if device == "cpu":
        return None
    if cause := nvidia.obstacle(device):
        return cause
    try:
        open_session(folder / f"{RELEVANCE}.onnx", device)
    except DialogxError as error:
        return first_line(error.__cause__ or error)
    return None


def _best(folder: Path, manifest: Manifest) -> Device:
    if manifest.precision.startswith("int"):
        return Device("cpu", f"the bundle is in {manifest.precision}, which is for a CPU")
    cause = None
    for device in ["tensorrt"] * (manifest.decoder.target == "tensorrt") + ["cuda"]:
        passed_over, cause = cause, obstacle(device, folder)
        if not cause:
            return Device(device, passed_over or f"{NAMES[device]} loaded")
    return Device("cpu", str(cause))
