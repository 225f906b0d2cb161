"""ONNX Runtime sessions on a device."""

import os
import sys
from pathlib import Path
from typing import Any

import onnxruntime as ort
from tokenizers import Tokenizer

from dialogx.agent.nvidia import PROVIDERS
from dialogx.agent.tensorrt import Profile, tensorrt_options
from dialogx.core.errors import DialogxError, first_line

_FATAL_ONLY = 4  # failures reach us as exceptions; the log would print them a second time
# On a CPU, SkipLayerNormalization is six times slower than its parts.
_SLOW_FUSIONS = {"SkipLayerNormFusion"}


def providers(
    graph: Path, device: str, profile: Profile | None = None, replayed: bool = False
) -> dict[str, dict[str, str]]:
    """Each provider's options, best first. TensorRT takes only the graphs that have a profile."""
    found = {}
    if device == "tensorrt" and profile:
        found[PROVIDERS["tensorrt"]] = tensorrt_options(graph, profile)
    if device != "cpu":  # TF32 would cost the fp32 operations their point
        found[PROVIDERS["cuda"]] = {"use_tf32": "0", "enable_cuda_graph": str(int(replayed))}
    return found | {PROVIDERS["cpu"]: {}}


def cores() -> int:
    """Those that this process may use."""
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def open_session(
    graph: Path,
    device: str,
    profile: Profile | None = None,
    replayed: bool = False,
    threads: int | None = None,
) -> Any:
    """With `replayed`, CUDA captures a graph for each run that names one."""
    options = ort.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    # Each session has its own threads. Left spinning after a run, they slow the next session.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Shapes change with every prompt, and a pattern would be stored for each.
    options.enable_mem_pattern = False
    # Left alone, it starts a thread for each of the machine's cores, even those barred to us.
    if threads or cores() != os.cpu_count():
        options.intra_op_num_threads = threads or cores()
    wanted = providers(graph, device, profile, replayed)
    try:
        session = ort.InferenceSession(
            graph,
            options,
            providers=list(wanted.items()),
            enable_fallback=0,
            disabled_optimizers=_SLOW_FUSIONS if device == "cpu" else None,
        )
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        raise DialogxError(
            f"onnxruntime {ort.__version__} cannot load {graph}: {first_line(error)}. "
            "Run `dialogx doctor`."
        ) from error
    if missing := [name for name in wanted if name not in session.get_providers()]:
        # The fall back to another provider is otherwise silent.
        raise DialogxError(f"{missing[0]} did not start. Run `dialogx doctor`")
    return session


def open_tokenizer(folder: Path, part: str) -> Any:
    tokenizer = Tokenizer.from_file(str(folder / f"{part}.tokenizer.json"))
    tokenizer.encode_special_tokens = True  # a typed "[SEP]" is text
    return tokenizer
