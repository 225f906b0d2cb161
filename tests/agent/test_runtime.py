import logging
import subprocess
import sys

import pytest

from dialogx import Agent, DialogxError
from dialogx.agent import runtime


@pytest.fixture
def no_gpu(tiny):
    if runtime.choose_device("auto", tiny / "llama" / "relevance.onnx").name == "cuda":
        pytest.skip("this machine has CUDA")


def test_auto_says_what_it_chose(tiny, caplog):
    with caplog.at_level(logging.INFO, "dialogx"), Agent(model=tiny / "llama") as agent:
        assert f"Running on {agent.device}: {agent.device_reason}" in caplog.text


@pytest.mark.usefixtures("no_gpu")
@pytest.mark.parametrize("has_driver", [False, True])
def test_cuda_without_cuda_is_an_error_not_a_cpu_session(tiny, monkeypatch, has_driver):
    if has_driver:
        monkeypatch.setattr(runtime, "_load_cuda_libraries", lambda: None)
    with pytest.raises(DialogxError, match=r"CUDA cannot be used.*--device cpu"):
        Agent(model=tiny / "llama", device="cuda")
    with Agent(model=tiny / "llama") as agent:
        assert agent.device == "cpu"


def test_an_unknown_device(tiny):
    with pytest.raises(DialogxError, match="Choose from auto, cpu, cuda"):
        Agent(model=tiny / "llama", device="gpu")


def test_onnxruntime_telemetry_is_off_before_it_loads(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = "import os, sys, dialogx\n"
    script += "print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"1", b"False"]
