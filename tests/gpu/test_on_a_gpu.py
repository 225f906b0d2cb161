"""Parity on a real GPU: `pytest -m gpu`. For speed: `python -m benchmarks.speed --device cuda`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers

from dialogx import Agent
from dialogx.agent import nvidia
from dialogx.agent.decoder import Decoder
from dialogx.export.decoder import decoder_spec, export_decoder
from dialogx.export.families import describe
from dialogx.export.target import Target

pytestmark = pytest.mark.gpu


@pytest.fixture(params=["cuda", "tensorrt"])
def device(request):
    if cause := nvidia.obstacle(request.param):
        pytest.skip(cause)
    return request.param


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


@torch.no_grad()
def test_dialogpt_larges_shape_matches_pytorch_up_to_the_longest_prompt(device, tmp_path):
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_embd=1280, n_layer=36, n_head=20)
    model, target = transformers.GPT2LMHeadModel(config).eval(), Target(device, "fp16")
    export_decoder(describe(model), tmp_path, target)
    decoder = Decoder(tmp_path, decoder_spec(describe(model), target, False), device)
    for length in 20, 1024, 40:  # so that a prompt of another shape comes between replayed steps
        tokens = torch.randint(config.vocab_size, (length,)).tolist()
        expected = model(torch.tensor([tokens])).logits[0, -4:].log_softmax(-1).topk(5).values
        tree = decoder.start(tokens[:-3], 15)
        actual = [tree.first(5)[0]] + [tree.step([0] * 5, [t] * 5, 5)[0][:1] for t in tokens[-3:]]
        np.testing.assert_allclose(np.concatenate(actual), expected, atol=0.05)
