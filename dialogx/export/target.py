"""What a bundle is exported for: a device and a precision."""

from pathlib import Path
from typing import NamedTuple

from dialogx.agent.devices import check_device, obstacle
from dialogx.core.errors import DialogxError

# The first is the default.
PRECISIONS = {
    "cpu": ("int8", "int4", "fp32"),
    "cuda": ("fp16", "fp32"),
    "tensorrt": ("fp16", "fp32"),
}


class Target(NamedTuple):
    device: str
    precision: str

    @property
    def gpu(self) -> bool:
        return self.device != "cpu"

    @property
    def quantised(self) -> bool:
        return self.precision.startswith("int")


def check_target(device: str, precision: str | None) -> None:
    check_device(device)
    known = PRECISIONS.get(device) or list(dict.fromkeys(sum(PRECISIONS.values(), ())))
    if precision not in (None, *known):
        where = "" if device == "auto" else f" for {device}"
        raise DialogxError(f"There is no precision {precision!r}{where}. Use {', '.join(known)}.")


def choose_target(device: str, precision: str | None, folder: Path) -> Target:
    """The device need not be in this machine. `folder` has a graph with which to look for CUDA."""
    if device == "auto":
        suited = [each for each in ("cuda", "cpu") if precision in (None, *PRECISIONS[each])]
        device = next((each for each in suited if not obstacle(each, folder)), suited[0])
    return Target(device, precision or PRECISIONS[device][0])
