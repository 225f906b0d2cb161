import logging
import subprocess
import sys

import pytest

from dialogx import Agent, DialogxError
from dialogx.agent import devices, nvidia
from dialogx.core.manifest import read_manifest


@pytest.fixture
def no_gpu(tiny):
    if not devices.obstacle("cuda", tiny / "llama"):
        pytest.skip("this machine has CUDA")


def test_auto_says_what_it_chose(tiny, caplog):
    with caplog.at_level(logging.INFO, "dialogx"), Agent(model=tiny / "llama") as agent:
        assert f"Running on {agent.device}: {agent.device_reason}" in caplog.text


@pytest.mark.usefixtures("no_gpu")
@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
@pytest.mark.parametrize(
    ("found", "cause"),
    [((), "no NVIDIA driver"), (("libcuda.so.1",), "libcudart.so.1.*libcudnn.so.9"), (None, "")],
)
def test_a_gpu_that_does_not_load_is_an_error_not_a_cpu_session(
    tiny, monkeypatch, device, found, cause
):
    monkeypatch.setattr(nvidia, "_library", lambda name: found is None or name in found)
    monkeypatch.setattr(nvidia, "obstacle", nvidia.obstacle.__wrapped__)
    with pytest.raises(
        DialogxError, match=rf"cannot be used: .*{cause}.*\[{device}\].*--device cpu"
    ):
        Agent(model=tiny / device, device=device)
    with Agent(model=tiny / device) as agent:
        assert agent.device == "cpu"


@pytest.mark.parametrize(
    ("bundle", "missing", "expected"),
    [
        ("int8", "", "cpu"),
        ("llama", "", "cuda"),
        ("cuda", "", "cuda"),
        ("tensorrt", "", "tensorrt"),
        ("tensorrt", "tensorrt", "cuda"),
    ],
)
def test_auto_takes_the_device_that_suits_the_bundle(tiny, monkeypatch, bundle, missing, expected):
    monkeypatch.setattr(devices, "obstacle", lambda device, _: "absent" * (device == missing))
    assert devices.choose_device("auto", tiny, read_manifest(tiny / bundle)).name == expected


def test_tensorrt_refuses_a_bundle_for_a_cpu(tiny, monkeypatch):
    monkeypatch.setattr(devices, "obstacle", lambda *_: None)
    with pytest.raises(DialogxError, match="dialogx export --device tensorrt"):
        Agent(model=tiny / "llama", device="tensorrt")


def test_an_unknown_device(tiny):
    with pytest.raises(DialogxError, match="Choose from auto, cpu, cuda"):
        Agent(model=tiny / "llama", device="gpu")


def test_onnxruntime_telemetry_is_off_before_it_loads(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    script = "import os, sys, dialogx\n"
    script += "print(os.environ['ORT_DISABLE_TELEMETRY'], 'onnxruntime' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"1", b"False"]
