"""NVIDIA's libraries: loading them, and naming the one that is missing."""

import ctypes
import io
import sys
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib import import_module
from typing import Any

import onnxruntime as ort

PROVIDERS = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}
_WINDOWS = sys.platform == "win32"
_DRIVER = "nvcuda.dll" if _WINDOWS else "libcuda.so.1"
_TENSORRT = "nvinfer", "nvinfer_plugin", "nvonnxparser"


def cuda_release() -> int | None:
    """The major version of CUDA that this onnxruntime was built for."""
    version = getattr(ort, "cuda_version", None)
    return int(version.split(".")[0]) if version else None


def libraries(device: str) -> dict[str, str]:
    """The file of each library that the provider of `device` links, besides the driver."""
    release = cuda_release()
    cuda = {"cudart": release, "cublasLt": release, "cublas": release, "curand": 10, "cudnn": 9}
    cuda |= {"cufft": 11} if release == 12 else {}
    tensorrt = dict.fromkeys(_TENSORRT if device == "tensorrt" else (), 10)
    if _WINDOWS:
        files = {name: f"{name}64_{version}.dll" for name, version in cuda.items()}
        return files | {name: f"{name}_{version}.dll" for name, version in tensorrt.items()}
    return {name: f"lib{name}.so.{version}" for name, version in (cuda | tensorrt).items()}


@cache
def obstacle(device: str) -> str | None:
    """Load what `device` needs, or say why it cannot run."""
    if PROVIDERS[device] not in ort.get_available_providers():
        return f"this build of onnxruntime has no {PROVIDERS[device]}"
    if not _library(_DRIVER):
        return f"no NVIDIA driver was found ({_DRIVER})"
    with redirect_stdout(io.StringIO()):  # it prints its failures, and stdout may carry JSON
        ort.preload_dlls()
    if device == "tensorrt":
        with suppress(ImportError):  # installed without pip, it is on the library path
            import_module("tensorrt_libs")
    missing = [file for file in libraries(device).values() if not _library(file)]
    return f"{', '.join(missing)} did not load" if missing else None


def describe(device: str) -> str:
    """The GPU and the libraries' versions, for a device with no obstacle."""
    driver, name, gpu = _library(_DRIVER), ctypes.create_string_buffer(256), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(gpu), 0):
        return "no GPU is visible"
    driver.cuDeviceGetName(name, len(name), gpu)
    loaded = {each: _library(file) for each, file in libraries(device).items()}
    runtime = ctypes.c_int()
    loaded["cudart"].cudaRuntimeGetVersion(ctypes.byref(runtime))
    cudnn = loaded["cudnn"].cudnnGetVersion()
    found = f"{name.value.decode()}, CUDA {runtime.value}, cuDNN {cudnn}"
    if device == "tensorrt":
        return f"{found}, TensorRT {loaded['nvinfer'].getInferLibVersion()}"
    return found


def _library(name: str) -> Any:
    try:
        return ctypes.CDLL(name)
    except OSError:
        return None
