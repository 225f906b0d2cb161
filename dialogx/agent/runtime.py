"""ONNX Runtime sessions on the device that was asked for."""

import ctypes
import logging
import os
import sys
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import onnxruntime as ort
from tokenizers import Tokenizer

from dialogx.core.errors import DialogxError, first_line

DEVICES = ("auto", "cpu", "cuda")
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_FATAL_ONLY = 4  # failures reach us as exceptions; the log would print them a second time

log = logging.getLogger("dialogx")


class Device(NamedTuple):
    name: str  # "cpu" or "cuda"
    reason: str


def choose_device(device: str, graph: Path) -> Device:
    """Resolve `device`. Whether CUDA works is found by loading `graph` on it."""
    if device not in DEVICES:
        raise DialogxError(f"Unknown device {device!r}. Choose from {', '.join(DEVICES)}.")
    obstacle = None if device == "cpu" else _cuda_obstacle(graph)
    if device == "cuda" and obstacle:
        raise DialogxError(
            f"CUDA cannot be used: {obstacle}. It needs an NVIDIA driver and "
            '`pip install "onnxruntime-gpu[cuda,cudnn]"`. To run without, use --device cpu.'
        )
    if device != "auto":
        return Device(device, "as asked")
    chosen = Device("cpu", obstacle) if obstacle else Device("cuda", "CUDA loaded")
    log.info("Running on %s: %s", *chosen)
    return chosen


def open_session(graph: Path, device: str, fuse_norms: bool = True) -> Any:
    """On a CPU, the fused SkipLayerNormalization is six times slower than its parts."""
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Each session has its own threads. Left spinning after a run, they slow the next session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Shapes change with every prompt, and a pattern would be stored for each.
    options.enable_mem_pattern = False
    # Left alone, it starts a thread for each of the machine's cores, even those barred to us.
    if sys.platform == "linux" and (allowed := len(os.sched_getaffinity(0))) != os.cpu_count():
        options.intra_op_num_threads = allowed
    providers = [CUDA, CPU] if device == "cuda" else [CPU]
    disabled = None if fuse_norms or device != "cpu" else {"SkipLayerNormFusion"}
    try:
        session = ort.InferenceSession(
            graph, options, providers=providers, enable_fallback=0, disabled_optimizers=disabled
        )
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        raise DialogxError(
            f"onnxruntime {ort.__version__} cannot load {graph}: {first_line(error)}. "
            "Run `dialogx doctor`."
        ) from error
    if providers[0] not in session.get_providers():  # the fall back to CPU is otherwise silent
        raise DialogxError("the CUDA and cuDNN libraries did not load")
    return session


def open_tokenizer(folder: Path, part: str) -> Any:
    tokenizer = Tokenizer.from_file(str(folder / f"{part}.tokenizer.json"))
    tokenizer.encode_special_tokens = True  # a typed "[SEP]" is text
    return tokenizer


def _cuda_obstacle(graph: Path) -> str | None:
    if obstacle := _load_cuda_libraries():
        return obstacle
    try:
        open_session(graph, "cuda")
    except DialogxError as error:
        return first_line(error.__cause__ or error)
    return None


@cache
def _load_cuda_libraries() -> str | None:
    if CUDA not in ort.get_available_providers():
        return "this build of onnxruntime has no CUDA provider"
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return "no NVIDIA driver was found"
    ort.preload_dlls()
    return None
