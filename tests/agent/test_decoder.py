import numpy as np
import pytest

from dialogx.agent.decoder import Decoder
from dialogx.core.manifest import read_manifest

PROMPT = np.random.default_rng(0).integers(3, 700, 300).tolist()  # more than one chunk


@pytest.fixture(params=["gpt2", "llama", "int8", "cuda", "tensorrt"])
def decoder(request, tiny):
    return Decoder(tiny / request.param, read_manifest(tiny / request.param).decoder, "cpu")


@pytest.fixture
def close(request):
    # In 8 bits, a difference in the last digit can tip an activation into the next level.
    tolerance = {"int8": 0.1, "cuda": 0.02, "tensorrt": 0.02}.get(request.node.callspec.id, 1e-4)
    return lambda a, b: np.testing.assert_allclose(a, b, atol=tolerance)


def test_steps_through_a_growing_cache_equal_one_pass(decoder, close):
    whole, _ = decoder.start(PROMPT, room=0).feed(PROMPT, keep=len(PROMPT), k=5)
    tree = decoder.start(PROMPT[:3], room=0)
    stepwise = [tree.first(5)[0]] + [tree.step([0], [token], 5)[0] for token in PROMPT[3:]]
    close(np.concatenate(stepwise), whole[2:])


def test_a_hypothesis_sees_its_own_ancestors_only(decoder, close):
    tree = decoder.start(PROMPT[:20], room=8)
    tree.first(5)
    tree.step([0, 0, 0], [10, 11, 12], 5)
    together, _ = tree.step([2, 0, 2], [13, 14, 15], 5)
    for row, tokens in enumerate([[12, 13], [10, 14], [12, 15]]):
        close(together[row], decoder.start(PROMPT[:20] + tokens, room=0).first(5)[0][0])


def test_a_shared_start_changes_nothing(decoder, close):
    for prompt in PROMPT[:30], PROMPT[:10] + PROMPT[50:70], PROMPT[5:40]:
        close(decoder.start(prompt, 0, shared=10).first(5)[0], decoder.start(prompt, 0).first(5)[0])


def test_more_candidates_than_the_graph_ranks(decoder, close):
    few, many = (decoder.start(PROMPT[:9], room=0).first(k) for k in (5, 300))
    assert many[1].shape == (1, 300)
    close(many[0][:, :5], few[0])
    assert (np.diff(many[0]) <= 0).all()


def test_a_prompt_is_reused_by_its_own_conversation_alone(tiny):
    decoder = Decoder(tiny / "llama", read_manifest(tiny / "llama").decoder, "cpu")
    tree = decoder.start(PROMPT[:30], 4, shared=10, owner="ana")
    tree.first(1)
    tree.step([0, 0], [PROMPT[30], 5], 1)  # beams are no part of what is kept
    decoder.finish(tree, "ana")
    trees = {
        who: decoder.start(PROMPT[:40], 0, shared=10, owner=who) for who in ("ana", "bo", None)
    }
    assert {who: tree.used for who, tree in trees.items()} == {"ana": 30, "bo": 10, None: 10}
    np.testing.assert_allclose(trees["ana"].first(5)[0], trees["bo"].first(5)[0], atol=1e-4)
    assert decoder.start(PROMPT[:20] + PROMPT[50:60], 0, shared=10, owner="ana").used == 20
    decoder.prefixes.drop("ana")
    assert decoder.start(PROMPT[:40], 0, shared=10, owner="ana").used == 10
