import json
import math

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from dialogx import Agent, DialogxError
from dialogx.agent.replay import Strategy, replay
from dialogx.core.manifest import read_manifest
from dialogx.core.settings import Settings
from dialogx.corpora import read_chats
from dialogx.models.pretrained import load_decoder
from tests.tiny import write_chats


@torch.inference_mode()
def by_pytorch(source, run, summary, prompt, reply):
    """From the saved tensors and plain transformers: equation 6, with Z at position 0."""
    saved, (model, _) = load_file(run / "decoder.safetensors"), load_decoder(str(source))
    for name, parameter in model.named_parameters():
        parameter.copy_(saved[f"language_model.{name}"])
    rows = model.get_input_embeddings()(torch.tensor(prompt + reply[:-1]))
    if summary is not None:
        x = (torch.tensor(summary) - saved["prefix.centre"]) / saved["prefix.scale"]
        x = saved["prefix.linear.weight"] @ torch.nn.functional.gelu(x)
        x += saved["prefix.linear.bias"]
        z = torch.layer_norm(x, x.shape, saved["prefix.norm.weight"], saved["prefix.norm.bias"])
        rows = torch.cat([z[None], rows])
    log_p = model(inputs_embeds=rows[None]).logits[0, -len(reply) :].log_softmax(-1)
    return log_p[range(len(reply)), reply].numpy()


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_what_is_served_equals_pytorch_with_and_without_z(tuned, tiny, family):
    folder, served = tuned[family], {}
    chat = next(read_chats(folder / "chats.jsonl")).messages
    with Agent(":memory:", folder / "bundle") as agent:
        writer, encoded = agent.load_decoder(), agent.encoder.turns(chat)
        (moment,) = replay(agent.scorer, chat, encoded, agent.settings.weights, [6])
        for z in True, False:
            settings = agent.settings.override({"z": z})
            prompt = writer.prompt(moment.context(Strategy(2, 2, z)), settings, moment.scores)
            served[z] = writer.log_probabilities(prompt, moment.reply.text)
            tokens = prompt.tokens, writer.prompter.reply_tokens(prompt, moment.reply.text)
            summary = moment.scores.summary() if z else None
            expected = by_pytorch(tiny / "sources" / family, folder / "run", summary, *tokens)
            np.testing.assert_allclose(served[z], expected, atol=1e-4)
        assert np.abs(served[True] - served[False]).max() > 1e-2
        assert agent.reply("ana", "Hello there").text


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_evaluation_finds_the_loss_that_training_reached(command, tuned, tiny, family):
    folder, turns = tuned[family], ["--every-turn"] * (family == "gpt2")

    def perplexity(model):
        given = [folder / "chats.jsonl", "--model", model, "--perplexity-only", "--json", *turns]
        (row,) = json.loads(command("eval", "replies", *given))["subsets"]["all"]["rows"].values()
        return row["metrics"]["Perplexity"]["value"]

    trained = torch.load(folder / "run/decoder.run.pt")["best"]["valid"]["lm"]
    assert perplexity(folder / "bundle") == pytest.approx(math.exp(trained), rel=0.02)  # bf16
    assert math.exp(trained) < perplexity(tiny / family) / 2


def test_the_papers_recipe_exports_an_untrained_decoder_alike(command, tuned, tiny, tmp_path):
    given = ["--checkpoint", tiny / "sources/bert-gru", "--decoder", tiny / "sources/gpt2"]
    command("export", "plain", "--recipe", "paper", "--precision", "fp32", *given)
    plain, trained = read_manifest(tmp_path / "plain"), read_manifest(tuned["gpt2"] / "bundle")
    assert plain.defaults == trained.defaults == Settings(paper_search=True)
    assert plain.layout == trained.layout
    assert plain.files["decoder.tokenizer.json"] == trained.files["decoder.tokenizer.json"]
    assert (plain.decoder.z, trained.decoder.z) == (False, True)
    with pytest.raises(DialogxError, match="not trained with the paper's layout"):
        command("export", "other", "--recipe", "paper", "--checkpoint", tuned["llama"] / "run")


def test_train_all_goes_on_with_the_decoder_alone(command, tiny, tmp_path):
    chats = write_chats(tmp_path / "chats.jsonl")
    data = ["--train", chats, "--valid", chats, "--out", "run", "--encoder", tiny / "sources/bert"]
    given = ["train", "all", *data, "--decoder", tiny / "sources/gpt2"]
    assert command(*given, "--max-minutes", 0).count("Time is up") == 2
    gru = (tmp_path / "run/relevance.safetensors").read_bytes()
    lines = command(*given).splitlines()
    assert lines[1].startswith("Resuming after batch 1 ")
    assert lines[-1] == "Next: dialogx export --checkpoint run"
    with pytest.raises(DialogxError, match="would spoil it"):
        command("train", "relevance", *data)
    assert (tmp_path / "run/relevance.safetensors").read_bytes() == gru
    for name in "decoder.run.pt", "decoder.examples.pt":
        (tmp_path / "run" / name).write_bytes(b"junk")
        with pytest.raises(DialogxError, match=f"{name} is damaged"):
            command(*given)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--recipe", "papr"], "Did you mean 'paper'"),
        (["--decoder", "sources/bert"], "of the 'bert' family"),
        (["--train", "missing.csv"], "missing.csv"),
    ],
)
def test_train_all_refuses_bad_input_before_it_trains(command, tiny, tmp_path, flags, message):
    (tmp_path / "sources").symlink_to(tiny / "sources")
    chats = write_chats(tmp_path / "chats.jsonl")
    models = ["--encoder", "sources/bert", "--decoder", "sources/gpt2"]
    with pytest.raises(DialogxError, match=message):
        command("train", "all", "--train", chats, "--valid", chats, "--out", "run", *models, *flags)
    assert not (tmp_path / "run").exists()
