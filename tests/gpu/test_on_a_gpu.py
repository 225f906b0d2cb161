"""Parity on a real GPU: `pytest -m gpu`. For speed: `python -m benchmarks.speed --device cuda`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers

from dialogx import Agent
from dialogx.agent import nvidia
from dialogx.agent.decoder import Decoder
from dialogx.agent.zoo import Zoo
from dialogx.core.zoo import VARIANTS
from dialogx.export.decoder import decoder_spec, export_decoder
from dialogx.export.families import describe
from dialogx.export.target import Target
from tests import zoo
from tests.bookings import TABLE, TRAIN
from tests.tiny import TEXTS

pytestmark = pytest.mark.gpu


SHAPES = {
    "DialoGPT-large": transformers.GPT2Config(n_embd=1280, n_layer=36, n_head=20),
    "SmolLM2-360M": transformers.LlamaConfig(
        49152, 960, 2560, 32, 15, 5, rope_theta=1e5, tie_word_embeddings=True
    ),
}


def usable(device):
    if cause := nvidia.obstacle(device):
        pytest.skip(cause)
    return device


@pytest.fixture(scope="session", params=["cuda", "tensorrt"])
def device(request):
    return usable(request.param)


@pytest.fixture(scope="session")
def cuda():
    return usable("cuda")


@pytest.mark.parametrize("bundle", ["cuda", "tensorrt"])
def test_recall_and_replies_at_once_equal_those_alone(device, tiny, bundle):
    scores = []
    for each in "cpu", device:
        with Agent(f"{each}.db", tiny / bundle, each, max_tokens=12) as agent:
            agent.add("ana", "My cat is called Miso.")
            scores.append(agent.recall("ana", "my cat")[0].score)

            def answer(name, agent=agent):
                return agent.reply(name, f"Tell me of number {name[1:]}.").text

            alone = [answer(f"a{n}") for n in range(8)]
            with ThreadPoolExecutor(8) as pool:
                assert list(pool.map(answer, [f"b{n}" for n in range(8)])) == alone
    assert scores[1] == pytest.approx(scores[0], abs=0.1)


@pytest.mark.parametrize("shape", SHAPES)
@torch.no_grad()
def test_a_real_shape_matches_pytorch_up_to_a_long_prompt(device, shape, tmp_path):
    torch.manual_seed(0)
    config, target = SHAPES[shape], Target(device, "fp16")
    model = transformers.AutoModelForCausalLM.from_config(config).eval()
    export_decoder(describe(model), tmp_path, target)
    decoder = Decoder(tmp_path, decoder_spec(describe(model), target, False), device)
    for length in 20, 1024, 40:  # so that a prompt of another shape comes between replayed steps
        tokens = torch.randint(config.vocab_size, (length,)).tolist()
        expected = model(torch.tensor([tokens])).logits[0, -4:].log_softmax(-1).topk(5).values
        tree = decoder.start(tokens[:-3], 15)
        actual = [tree.first(5)[0]] + [tree.step([0] * 5, [t] * 5, 5)[0][:1] for t in tokens[-3:]]
        np.testing.assert_allclose(np.concatenate(actual), expected, atol=0.05)


def test_the_tracker_finds_the_same_state(device, tiny):
    states = []
    for each in "cpu", device:
        with Agent(":memory:", tiny / "cuda", each) as agent:
            for text in TRAIN, "Nice weather.", TABLE:
                agent.add("ana", text)
            states.append(agent.state("ana"))
    assert states[0] == states[1] != {}


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_a_trained_fp32_bundle_replies_as_on_a_cpu(cuda, tuned, family):
    replies = []
    for each in "cpu", cuda:
        with Agent(":memory:", tuned[family] / "bundle", each, max_tokens=12) as agent:
            replies.append([agent.reply("ana", text).text for text in TEXTS[:6]])
    assert replies[0] == replies[1]


@pytest.mark.parametrize("arch", VARIANTS)
def test_a_zoo_model_scores_as_on_a_cpu(cuda, arch, tmp_path):
    bundle, (*history, reply) = zoo.exported(zoo.model_of(arch), tmp_path), zoo.CHATS[0]
    expected, actual = (
        Zoo(bundle, each).follow(history, zoo.VOCABULARY.encode(reply))["log_p"]
        for each in ("cpu", cuda)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-3)
