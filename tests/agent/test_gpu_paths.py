"""What can be checked of CUDA and TensorRT without a GPU, on each environment's onnxruntime."""

import re
import sys
from pathlib import Path

import numpy as np
import onnxruntime as ort
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dialogx import Agent
from dialogx.agent import nvidia
from dialogx.agent.cache import GROWTH, DecoderGraph, decoder_profile
from dialogx.agent.decoder import Decoder
from dialogx.agent.encoder import encoder_profile
from dialogx.agent.lanes import LANES, Lane
from dialogx.agent.runtime import providers
from dialogx.agent.tensorrt import bounds
from dialogx.core.manifest import read_manifest
from dialogx.core.settings import MOST_BEAMS, MOST_TOKENS
from dialogx.core.turns import Message

needs_the_gpu_wheel = pytest.mark.skipif(
    sys.platform != "linux" or not nvidia.cuda_release(), reason="it reads the wheel's libraries"
)


def library(device):
    return (Path(ort.__file__).parent / f"capi/libonnxruntime_providers_{device}.so").read_bytes()


def inside(shape, axes):
    return all(a <= n <= b for n, a, b in zip(shape, bounds(axes, 0), bounds(axes, 2), strict=True))


@pytest.fixture
def options(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def options(bundle="tensorrt", gpu="one GPU"):
        monkeypatch.setattr(nvidia, "describe", lambda _: gpu)
        profile = decoder_profile(read_manifest(tiny / "tensorrt").decoder)
        return providers(tiny / bundle / "decoder.onnx", "tensorrt", profile)

    return options


@needs_the_gpu_wheel
@pytest.mark.parametrize("device", ["cuda", "tensorrt"])
def test_the_provider_knows_each_option_and_links_only_what_is_looked_for(options, device):
    binary = library(device)
    names = options()[nvidia.PROVIDERS[device]]
    assert [name for name in names if name.encode() + b"\0" not in binary] == []
    linked = set(re.findall(rb"\0(lib(?:cu|nv)\w+\.so\.\d+)(?=\0)", binary[:2_000_000]))
    assert {b"libcuda.so.1"} < linked | {b"libcuda.so.1"}
    assert linked <= {b"libcuda.so.1", *map(str.encode, nvidia.libraries(device).values())}


def test_engines_are_kept_apart_by_model_and_gpu(options):
    def paths(**given):
        chosen = options(**given)[nvidia.PROVIDERS["tensorrt"]]
        return chosen["trt_engine_cache_path"], chosen["trt_timing_cache_path"]

    usual, other_model, other_gpu = paths(), paths(bundle="gpt2"), paths(gpu="another")
    assert usual == paths()
    assert len({usual[0], other_model[0], other_gpu[0]}) == 3
    assert usual[1] == other_model[1] != other_gpu[1]


@pytest.fixture(scope="module")
def watched(tiny):
    """An agent on TensorRT's way of binding, and the shapes that it has sent to the decoder."""
    sent, feed = [], DecoderGraph.feed

    def record(graph, rows, capacity, *rest):
        inputs = feed(graph, rows, capacity, *rest)
        sent.extend((name, array.shape) for name, array in inputs.items())
        sent.append(("past_0", (len(rows.tokens), graph.spec.kv_heads, capacity, 16)))
        return inputs

    with (
        pytest.MonkeyPatch.context() as patch,
        Agent(":memory:", tiny / "tensorrt", "cpu") as agent,
    ):
        patch.setattr(DecoderGraph, "feed", record)
        yield agent, sent


@settings(max_examples=12)
@given(st.integers(1, 900), st.sampled_from([1, 5, MOST_BEAMS]), st.sampled_from([1, 30]))
def test_each_shape_sent_to_the_decoder_is_inside_its_profile(watched, words, beams, tokens):
    agent, sent = watched
    sent.clear()
    agent.reply("ana", "word " * words, beams=beams, min_tokens=tokens, max_tokens=tokens)
    profile = decoder_profile(agent.manifest.decoder)
    assert sent
    assert [(name, shape) for name, shape in sent if not inside(shape, profile[name])] == []
    assert agent.load_decoder()._decoder.graph.inputs.keys() <= profile.keys()


def test_the_profile_has_room_for_the_longest_reply(tiny):
    spec = read_manifest(tiny / "tensorrt").decoder
    rows = spec.window + MOST_BEAMS * (MOST_TOKENS - 1) + GROWTH
    assert inside((1, spec.kv_heads, rows, spec.head_size), decoder_profile(spec)["past_0"])


@settings(max_examples=10)
@given(st.lists(st.sampled_from([0, 3, 300]), min_size=1, max_size=70))
def test_each_shape_sent_to_the_encoder_is_inside_its_profile(tiny, lengths):
    with Agent(":memory:", tiny / "tensorrt", "cpu") as agent:
        encoder, feeds, run = agent.encoder, [], agent.encoder._session.run
        encoder._of_one_thread = None  # as on a GPU
        encoder._session.run = lambda names, feed: feeds.append(feed) or run(names, feed)
        texts = [f"{n}{' 7,' * length}" for n, length in enumerate(lengths)]
        encoder.turns([Message(role="user", text=text) for text in texts])
        encoder.query(max(texts, key=len))
    profile = encoder_profile(encoder.spec)
    assert feeds
    assert all(inside(array.shape, profile[name]) for f in feeds for name, array in f.items())


def test_steps_on_cuda_keep_their_shapes_and_addresses_and_see_no_earlier_reply(tiny):
    decoder = Decoder(tiny / "cuda", read_manifest(tiny / "cuda").decoder, "cpu")
    trees = [decoder.start([5, 6, 7], 4) for _ in range(LANES + 1)]
    assert [isinstance(tree.cache, Lane) for tree in trees] == [True] * LANES + [False]
    expected, lane = trees.pop().first(5)[0], trees[0].cache

    def addresses():
        return [(e.data_ptr(), e.shape()) for e in (*lane._inputs.values(), *lane.tensors)]

    before = addresses()
    trees[0].feed(list(range(100, 200)))
    trees[0].step([0, 0], [8, 9], 5)
    del trees[0]
    again = decoder.start([5, 6, 7], 4)
    assert again.cache is lane
    np.testing.assert_allclose(again.first(5)[0], expected, atol=0.02)
    assert addresses() == before
