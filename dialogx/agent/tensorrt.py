"""TensorRT's options: the shapes that an engine covers, and where engines are kept.

With a profile for every dynamic input, an engine is built as its session opens. A shape outside the
profile would have it built again in the middle of a chat.
"""

from collections.abc import Mapping
from pathlib import Path

import onnxruntime as ort
import platformdirs
import xxhash

from dialogx.agent import nvidia
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import checksum

Axis = int | tuple[int, int, int]  # a fixed size, or the least, usual and largest
Profile = Mapping[str, tuple[Axis, ...]]  # by input


def bounds(axes: tuple[Axis, ...], which: int) -> list[int]:
    return [axis if isinstance(axis, int) else axis[which] for axis in axes]


def tensorrt_options(graph: Path, profile: Profile) -> dict[str, str]:
    """Not `trt_fp16_enable`: the graph states its types, and that would let fp32 be lowered."""
    shapes = {
        f"trt_profile_{level}_shapes": ",".join(
            f"{name}:{'x'.join(map(str, bounds(axes, which)))}" for name, axes in profile.items()
        )
        for which, level in enumerate(["min", "opt", "max"])
    }
    # ONNX Runtime names an engine by the graph's node names, so other weights would pass for these.
    machine = [ort.__version__, nvidia.describe("tensorrt")]
    model = map(checksum, sorted(graph.parent.glob(f"{graph.name}*")))
    timings = platformdirs.user_cache_path("dialogx") / "tensorrt" / _digest(*machine)
    engines = timings / _digest(*model, *shapes.values())
    try:
        engines.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise DialogxError(
            f"Cannot keep TensorRT's engines in {engines}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that can be written."
        ) from error
    return shapes | {
        "trt_engine_cache_enable": "True",
        "trt_engine_cache_path": str(engines),
        "trt_timing_cache_enable": "True",
        "trt_timing_cache_path": str(timings),
    }


def _digest(*parts: str) -> str:
    return xxhash.xxh3_64_hexdigest("\n".join(parts).encode())
