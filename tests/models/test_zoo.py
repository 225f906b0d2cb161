from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.word_attention import plain_form
from dialogx.agent.zoo import GREEDY, Zoo
from dialogx.core.errors import DialogxError
from dialogx.core.vocabulary import END, PAD
from dialogx.core.zoo import SIZES, VARIANTS, arch_named
from dialogx.models.zoo import readers
from dialogx.models.zoo.parts import BiGRU, Latent, Scorer, SelfAttention
from dialogx.models.zoo.readers import Focus
from dialogx.training.zoo import Example, collate
from tests.zoo import CHATS, TINY, VOCABULARY, example, exported, model_of

every_model = pytest.mark.parametrize("arch", VARIANTS)
turns = st.lists(st.integers(END + 1, len(VOCABULARY.words) - 1), max_size=6).map(
    lambda words: [*words, END]
)
examples = st.builds(Example, st.lists(turns, min_size=1, max_size=4), turns)
REAL = torch.tensor([[True, True, True, False]])


@torch.no_grad()
def total_loss(model, batch):
    losses, tokens = model(*collate(batch))
    return float(losses["loss"]) * tokens


@torch.no_grad()
def looks(model, texts, states):
    memory, _, _ = model.read(collate([example(*texts, "")])[0], torch.zeros(1, TINY.latent))
    return [model.reader.look(memory, state) for state in states]


@every_model
@settings(max_examples=6)
@given(batch=st.lists(examples, min_size=2, max_size=5))
def test_padding_changes_nothing(arch, batch, monkeypatch):
    monkeypatch.setattr(readers, "_GROUP", 3)
    model = model_of(arch)
    alone = sum(total_loss(model, [each]) for each in batch)
    assert total_loss(model, batch) == pytest.approx(alone, abs=1e-4)


@every_model
def test_it_learns_to_answer_from_the_first_turn_and_its_export_agrees(arch, tmp_path):
    size = replace(TINY, hidden=32, encoder_layers=1, decoder_layers=1, attention_layers=1)
    model, batch = model_of(arch, size).train(), [example(*chat) for chat in CHATS]
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for step in range(400):
        optimiser.zero_grad()
        model.train()(*collate(batch))[0]["loss"].backward()
        optimiser.step()
        if step % 10 == 0 and total_loss(model.eval(), batch) < 0.6:  # so each token has over 1/2
            break
    zoo = Zoo(exported(model.eval(), tmp_path))
    for (*history, reply), each in zip(CHATS, batch, strict=True):
        for beams in 1, 3:
            said = zoo.write(history, replace(GREEDY, beams=beams))
            assert VOCABULARY.decode(said) == reply.lower()
        stepwise = -zoo.follow(history, each.reply)["log_p"].sum()
        assert stepwise == pytest.approx(total_loss(model, [each]), abs=1e-4)


def test_stacked_layers_export_and_beams_keep_their_own_states(tmp_path):
    zoo, history = Zoo(exported(model_of("dshred+wa"), tmp_path)), CHATS[0][:3]
    run = zoo._start(history, np.zeros(TINY.latent))
    run.first(2)
    run.step([0, 0], [5, 6], 2)
    scores, ids = run.step([1, 0], [7, 8], 1)
    for row, before in enumerate([[6, 7], [5, 8]]):
        alone = zoo.follow(history, [*before, ids[row, 0]])["log_p"][-1]
        assert scores[row, 0] == pytest.approx(alone, abs=1e-5)


@pytest.mark.parametrize("arch", [name for name in VARIANTS if name.endswith("+wa")])
def test_fast_word_attention_equals_the_plain_form(arch):
    model, batch = model_of(arch), [example(*CHATS[0]), example("a fox", "it is a dog , nice")]
    assert total_loss(model, batch) == pytest.approx(total_loss(plain_form(model), batch), abs=1e-4)


def test_attention_is_equations_1_and_2():
    focus = Focus("dynamic", 2)
    with torch.no_grad():
        focus.dynamic.query.weight.copy_(torch.eye(2))
        focus.dynamic.query.bias.zero_()
        focus.dynamic.key.weight.copy_(torch.eye(2))
        focus.dynamic.v.copy_(torch.tensor([1.0, 0]))
    states = torch.tensor([[[1.0, 0], [0, 1], [-1, 0], [9, 9]]])
    vector, weights = focus(focus.prepare(states, REAL), torch.tensor([[1.0, 0]]))
    # The scores are tanh(2), tanh(1) and tanh(0).
    assert weights[0].tolist() == pytest.approx([0.4549, 0.3716, 0.1735, 0], abs=1e-4)
    assert vector[0].tolist() == pytest.approx([0.2814, 0.3716], abs=1e-4)


def test_wseq_weighs_turns_by_their_cosine_to_the_last():
    focus, states = Focus("cosine", 2), torch.tensor([[[-3.0, 0], [0, 2], [1, 0], [9, 9]]])
    vector, weights = focus(focus.prepare(states, REAL), torch.randn(1, 2))
    # The cosines are -1, 0 and 1.
    assert weights[0].tolist() == pytest.approx([0.0900, 0.2447, 0.6652, 0], abs=1e-4)
    assert vector[0].tolist() == pytest.approx([0.3951, 0.4895], abs=1e-4)


@torch.no_grad()
def test_dshreds_static_query_is_the_last_turn():
    torch.manual_seed(0)
    focus, states = Focus("static", 4), torch.randn(1, 4, 4)
    one, other = (focus(focus.prepare(states, REAL), torch.randn(1, 4))[0][0] for _ in range(2))
    static, real = focus.static, states[0, :3]
    expected = ((static.query(real[2]) + static.key(real)).tanh() @ static.v).softmax(0) @ real
    assert torch.allclose(one[4:], expected) and torch.allclose(other[4:], expected)
    assert not torch.allclose(one[:4], other[:4])


@torch.no_grad()
def test_vhreds_kl_is_that_of_two_gaussians_and_is_annealed():
    latent, summary, reply = Latent(4, 3), torch.randn(2, 4), torch.randn(2, 4)
    prior, posterior = (
        torch.distributions.Normal(each[:, :3], (each[:, 3:] / 2).exp())
        for each in (latent.prior(summary), latent.posterior(torch.cat([summary, reply], 1)))
    )
    z, kl = latent(summary, torch.ones(2, 3), reply)
    assert torch.allclose(kl, torch.distributions.kl_divergence(posterior, prior).sum(), atol=1e-5)
    assert torch.allclose(z, posterior.mean + posterior.stddev)
    assert torch.equal(latent(summary, torch.zeros(2, 3))[0], prior.mean)

    model, losses = model_of("vhred").train(), []
    for done in 0, 4, 9, 50:  # the weights are 0.1, 0.5, 1 and 1
        model.updates.fill_(done)
        torch.manual_seed(0)
        losses.append(total_loss(model, [example(*CHATS[0])]))
    assert losses[2] == losses[3] > losses[0]
    assert (losses[1] - losses[0]) / (losses[2] - losses[0]) == pytest.approx(4 / 9, abs=0.01)


def test_vhred_draws_its_latent_only_when_sampling(tmp_path):
    zoo = Zoo(exported(model_of("vhred"), tmp_path))
    starts = [zoo._start(["a cat"], np.full(TINY.latent, n))._feed["state"] for n in (0, 1)]
    assert not np.allclose(*starts)
    assert zoo.write(["a cat"]) == zoo.write(["a cat"], replace(GREEDY, seed=5))


@torch.no_grad()
def test_the_grus_equal_torchs_bidirectional_one():
    ours, theirs = BiGRU(3, 5, 2, 0), torch.nn.GRU(3, 5, 2, batch_first=True, bidirectional=True)
    for name, weight in theirs.named_parameters():
        kind, layer = name.removesuffix("_reverse").rsplit("_l", 1)
        direction = ours.back if name.endswith("_reverse") else ours.ahead
        getattr(direction[int(layer)], f"{kind}_l0").copy_(weight)
    x = torch.randn(1, 4, 3)
    (states, summary), (expected, ends) = ours(x, REAL), theirs(x[:, :3])
    assert torch.allclose(states[:, :3], sum(expected.chunk(2, -1)), atol=1e-6)
    assert torch.allclose(summary, ends[-2:].sum(0), atol=1e-6)


@torch.no_grad()
def test_self_attention_equals_torchs_layer():
    ours, theirs = SelfAttention(4, 2, 1, 0), torch.nn.TransformerEncoderLayer(4, 2, 16, 0)
    layer, attention = ours.layers[0], theirs.self_attn
    attention.in_proj_weight, attention.in_proj_bias = layer.qkv.weight, layer.qkv.bias
    attention.out_proj, theirs.linear1, theirs.linear2 = layer.mix, layer.feed[0], layer.feed[2]
    x, angles = torch.randn(1, 4, 4), torch.tensor([[2, 0.02], [1, 0.01], [0, 0]])
    expected = theirs(x[0, :3] + torch.cat([angles.sin(), angles.cos()], 1))
    assert torch.allclose(ours(x, REAL)[0][0, :3], expected, atol=1e-5)


@every_model
def test_each_variant_has_its_own_parts(arch):
    model, base = model_of(arch), arch.removesuffix("+wa")
    kinds = [type(each) for each in model.modules()]
    assert (SelfAttention in kinds) == (base in ("seq2seq-trs", "recosa"))
    assert (Latent in kinds) == (base == "vhred")
    assert kinds.count(Scorer) == {"wseq": 0, "dshred": 2}.get(base, 1) + (base != arch)
    model(*collate([example(*CHATS[0])]))[0]["loss"].backward()
    unused = {name for name, each in model.named_parameters() if each.grad is None}
    assert all(name.startswith("latent.posterior") for name in unused)


def test_only_word_attention_pools_a_turn_anew_at_each_step():
    states, history = torch.randn(2, 1, TINY.hidden), ["i have a cat"]
    for arch, moves in ("hred", False), ("hred+wa", True):  # one turn, whose weight must be 1
        (one, _), (other, _) = looks(model_of(arch), history, states)
        assert torch.allclose(one, other) != moves
    ((_, weights),) = looks(model_of("hred+wa"), ["a cat", "nice"], states[:1])
    assert (weights["words"][0] > 0).tolist() == [[1, 1, 1, 0, 0], [0, 0, 0, 1, 1]]
    assert weights["words"].sum(-1)[0].tolist() == pytest.approx([1, 1])


def test_only_a_flat_model_reads_words_across_turns():
    tokens = collate([example("a cat", "it is", ""), example("a dog", "it is", "")])[0]
    assert PAD not in tokens
    for arch, key, apart in ("hred+wa", "words", True), ("seq2seq", "states", False):
        first, second = model_of(arch).read(tokens, torch.zeros(2, 4))[0][key][:, 3:]
        assert torch.allclose(first, second) == apart


def test_names():
    assert len(VARIANTS) == 11
    assert arch_named("HRAN") == arch_named("hred", True) == arch_named("hran", True) == "hred+wa"
    assert [arch_named(each.title) for each in VARIANTS.values()] == list(VARIANTS)
    assert list(vars(SIZES["paper"]).values())[:7] == [512, 256, 2, 2, 3, 0.3, 8]


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (["vhred+wa"], "VHRED draws its latent"),
        (["Seq2Seq+trs", True], "attends over words already"),
        (["seq2seq+attn+wa"], "attends over words already"),
        (["recossa"], "Did you mean 'recosa'"),
        (["gpt"], "Choose from seq2seq"),
    ],
)
def test_wrong_names(given, cause):
    with pytest.raises(DialogxError, match=cause):
        arch_named(*given)
