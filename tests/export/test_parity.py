"""The served graphs against PyTorch and transformers."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from dialogx.agent.decoder import Decoder
from dialogx.agent.encoder import Encoder
from dialogx.agent.runtime import open_session, open_tokenizer
from dialogx.agent.search import Rules, search
from dialogx.core.manifest import read_manifest
from dialogx.core.prompt import PromptBuilder
from dialogx.core.settings import Settings
from dialogx.core.turns import Hit, Message
from dialogx.export.decoder import decoder_spec, export_decoder
from dialogx.export.families import describe
from dialogx.export.target import Target
from dialogx.models.pretrained import load_decoder, load_encoder
from dialogx.models.relevance import load_relevance, weights_identity
from tests.tiny import make_decoder


@pytest.fixture(
    scope="module", params=["gpt2 cpu", "llama cpu", "qwen2 cpu", "gpt2 cuda", "qwen2 tensorrt"]
)
def pair(request, tmp_path_factory):
    family, device = request.param.split()
    folder, target = tmp_path_factory.mktemp(family), Target(device, "fp32")
    make_decoder(folder, family)
    model, _ = load_decoder(str(folder))
    with torch.no_grad():  # so that beams end at various lengths
        model.lm_head.weight[0] *= 4
    export_decoder(describe(model), folder, target)
    return model, Decoder(folder, decoder_spec(describe(model), target, False), "cpu")


@settings(max_examples=25)
@given(
    prompt=st.lists(st.integers(1, 700), min_size=1, max_size=20),
    beams=st.sampled_from([1, 2, 5]),
    least=st.integers(0, 11),
    penalty=st.sampled_from([0.1, 1.0, 2.0]),
)
def test_tokens_equal_transformers(pair, prompt, beams, least, penalty):
    model, decoder = pair
    expected = model.generate(
        torch.tensor([prompt]),
        num_beams=beams,
        min_new_tokens=least,
        max_new_tokens=20,
        length_penalty=penalty,
        eos_token_id=0,
        pad_token_id=0,
    )[0, len(prompt) :].tolist()
    chosen = Settings(beams=beams, min_tokens=least, max_tokens=20, length_penalty=penalty)
    actual = list(search(decoder.start(prompt, room=8), chosen, Rules(chosen, [0])))
    assert actual == [token for token in expected if token != 0]


@torch.no_grad()
def test_z_enters_at_position_0(pair):
    model, decoder = pair
    z, tokens = torch.randn(1, 1, 64), [5, 6, 7, 8]
    embedded = torch.cat([z, model.get_input_embeddings()(torch.tensor([tokens]))], dim=1)
    expected = model(inputs_embeds=embedded).logits[0, -2:].log_softmax(-1).topk(5).values
    tree = decoder.start(tokens[:-1], room=1, shared=2, z=z.numpy())
    actual = np.concatenate([tree.first(5)[0], tree.step([0], tokens[-1:], 5)[0]])
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@torch.no_grad()
@pytest.mark.parametrize("turns", [1, 2, 500])
@pytest.mark.parametrize("batch", [1, 7])
def test_the_gru_graph(tiny, turns, batch):
    bert, _ = load_encoder(str(tiny / "sources/bert"))
    model, _ = load_relevance(tiny / "sources/bert-gru", "bert", weights_identity(bert))
    vectors = model.centre + model.scale * torch.randn(batch, turns, 64)
    standard = model.standard(vectors)
    predictions, energies = model(vectors)
    feed = {
        "vectors": vectors.numpy(),
        "seen": np.array([0]),
        "keys": np.zeros((batch, 0, 64), "f"),
    }
    feed["state"] = np.zeros((2, batch, 64), np.float32)
    actual = open_session(tiny / "llama/relevance.onnx", "cpu").run(None, feed)
    expected = model.gru(standard)[1], model.key(standard), predictions[:, -1], energies[:, -1]
    for one, other in zip(actual, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-4)


@torch.no_grad()
def test_a_plain_bert_gives_the_mean_of_its_second_to_last_layer(tiny):
    bert, tokenizer = load_encoder(str(tiny / "sources/bert"))
    texts = ["Hello.", "A rather longer turn, so that the other one is padded."]
    encoder = Encoder(tiny / "llama", read_manifest(tiny / "llama").encoder, "cpu")
    encoded = encoder.turns([Message(role="user", text=text) for text in texts])
    for text, actual in zip(texts, encoded, strict=True):
        states = bert(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
        np.testing.assert_allclose(actual.vector, states.hidden_states[-2][0].mean(0), atol=2e-3)


def test_prompt_tokens_equal_the_chat_templates(tiny):
    turns = [("user", " Hi\n"), ("assistant", "Hello!"), ("user", "\nHow are you?")]
    hits = [
        Hit(position=at, role=role, text=text, excerpt=text, score=0, parts={}, reason="recent")
        for at, (role, text) in enumerate(turns)
    ]
    builder = PromptBuilder(
        read_manifest(tiny / "llama").layout, open_tokenizer(tiny / "llama", "decoder")
    )
    messages = [{"role": role, "content": text} for role, text in [("system", "Be kind."), *turns]]
    _, tokenizer = load_decoder(str(tiny / "sources/llama"))
    expected = tokenizer.apply_chat_template(messages, add_generation_prompt=True)
    assert builder.build(hits, "Be kind.", 400).tokens == expected
