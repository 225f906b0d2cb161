"""Fits the shipped adapter of the default decoder. See README.md in this folder."""

import argparse
import random
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from dialogx import Agent
from dialogx.agent.answer import choose_context
from dialogx.agent.memory import Memory
from dialogx.agent.prompter import Prompter
from dialogx.core.cues import about_whom
from dialogx.core.manifest import DEFAULT_DECODER, bundle_folder
from dialogx.core.turns import Message, Turn, numbered
from dialogx.models.adapter import WEIGHTS
from dialogx.models.files import save_weights
from dialogx.models.pretrained import load_decoder
from dialogx.models.relevance import weights_identity
from dialogx.training.checkpoint import digest
from dialogx.training.data import in_batches
from dialogx.training.loop import Schedule, train
from probes import weave

_RANK, _GAIN = 8, 2.0
_FIRST_LAYER = 14  # of 32; those below need no backward pass
_BATCH_TOKENS = 640
_DO_NOT_KNOW = "You haven't told me that yet."


class Example(NamedTuple):
    tokens: list[int]
    reply: int  # its length


class Pass(NamedTuple):
    kept: dict[str, float]  # the share of each kind of probe that is used
    untold: float  # questions a chat, about a fact that is not in it
    talk: float  # small talk a chat
    recent: float  # the share of prompts with the latest turns, which cost time
    learning_rate: float


# The first teaches reading, and the second what to do when the quoted turns are beside the point.
PASSES = (
    Pass(
        {"fact": 0.15, "contested": 0.42, "advice": 0.15, "general": 0.28, "check": 0.22},
        0.2,
        0.33,
        0.25,
        6e-4,
    ),
    Pass(
        {"fact": 0.04, "contested": 0.025, "advice": 0.015, "general": 0.13, "check": 0.02},
        0.02,
        0.7,
        0.6,
        4e-4,
    ),
)


class LowRank(nn.Module):
    def __init__(self, base: nn.Linear) -> None:
        super().__init__()
        self.base = base
        self.down = nn.Parameter(torch.randn(_RANK, base.in_features) / base.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(base.out_features, _RANK))

    def forward(self, x: Tensor) -> Tensor:
        return self.base(x) + x @ self.down.T @ (_GAIN * self.up.T)


class Losses(nn.Module):
    """Only the adapter is a part of this module, so that checkpoints leave the decoder out."""

    def __init__(self, decoder: Any) -> None:
        super().__init__()
        self._decoder, self.adapted = [decoder.requires_grad_(False).bfloat16()], {}
        decoder.set_attn_implementation("sdpa")
        for name, layer in list(decoder.model.layers.named_modules()):
            if isinstance(layer, nn.Linear) and int(name.split(".")[0]) >= _FIRST_LAYER:
                self.adapted[f"model.layers.{name}"] = LowRank(layer)
        for name, layer in self.adapted.items():
            decoder.set_submodule(name, layer)
        self.factors = nn.ParameterList(p for e in self.adapted.values() for p in (e.down, e.up))

    def forward(self, tokens: Tensor, is_reply: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        decoder = self._decoder[0].to(tokens.device)
        hidden = decoder.model(tokens[:, :-1], use_cache=False)[0][is_reply[:, 1:]]
        loss = nn.functional.cross_entropy(decoder.lm_head(hidden).float(), tokens[is_reply])
        return {"lm": loss}, is_reply.sum()


class AdapterTask:
    name = "adapter"

    def __init__(self, examples: dict[str, list[Example]], start: Path | None) -> None:
        decoder, _ = load_decoder(DEFAULT_DECODER)
        self._base, self.identity = weights_identity(decoder), digest(examples)
        self.model: Any = Losses(decoder)
        if start:
            tensors = load_file(start / WEIGHTS)
            for name, layer in self.model.adapted.items():
                layer.down.data = tensors[f"{name}.down"].float()
                layer.up.data = tensors[f"{name}.up"].float() / _GAIN
        self.loss_weights = {"lm": 1.0}
        self.batches = {
            split: in_batches(each, lambda example: len(example.tokens), _BATCH_TOKENS)
            for split, each in examples.items()
        }

    def collate(self, batch: list[Example]) -> Sequence[Tensor]:
        is_reply = [torch.arange(len(tokens)) >= len(tokens) - reply for tokens, reply in batch]
        rows = [torch.tensor(each.tokens) for each in batch]
        return pad_sequence(rows, batch_first=True), pad_sequence(is_reply, batch_first=True)

    def save(self, out: Path) -> None:
        tensors = {}
        for name, layer in self.model.adapted.items():
            tensors |= {f"{name}.down": layer.down.half(), f"{name}.up": (_GAIN * layer.up).half()}
        about = {"source": DEFAULT_DECODER, "identity": self._base, "layers": [*self.model.adapted]}
        save_weights(out / WEIGHTS, tensors, about)


def examples(
    scorer: Any, prompter: Prompter, defaults: Any, split: str, number: int
) -> Iterator[Example]:
    """Prompts as a reply would get them, for one of PASSES."""
    rng, facts, filler = random.Random(number), weave.read("facts", split), weave.read("filler")
    mix = PASSES[number]
    for chat, probes in weave.chats(split, number):
        memory, texts = Memory(scorer.relevance), {message.text for message in chat}
        memory.extend(numbered(chat), scorer.encoder.turns(chat))
        asked = [(p.message, p.reply, p.evidence + 1) for p in probes if _keep(p, mix, rng)]
        untold, talk = rng.choice(facts), rng.choice(filler)
        question = untold[rng.choice(["question", "paraphrase"])]
        if rng.random() < mix.untold and untold["fact"] not in texts and about_whom(question):
            asked.append((question, _DO_NOT_KNOW, None))
        if talk["user"] not in texts and rng.random() < mix.talk:
            asked.append((talk["user"], talk["assistant"], None))
        for text, reply, needed in asked:
            settings = replace(defaults, last_m=defaults.last_m if rng.random() < mix.recent else 1)
            message = Turn(**vars(Message(role="user", text=text)), position=len(chat) + 1)
            query = scorer.encoder.query(text)
            scores = scorer.score(memory, query, query.vector, settings.weights)
            prompt = prompter.build([*choose_context(scores, message, settings).values()], settings)
            if needed in (None, *(hit.position for hit in prompt.context)):
                tokens = prompter.reply_tokens(prompt, reply)
                yield Example(prompt.tokens + tokens, len(tokens))


def _keep(probe: weave.Probe, mix: Pass, rng: random.Random) -> bool:
    share = mix.kept.get(probe.kind if probe.outdated is None else "contested", 0)
    return rng.random() < share and bool(probe.reply)


def run_pass(scorer: Any, prompter: Prompter, settings: Any, number: int, out: Path) -> None:
    made = {
        split: list(islice(examples(scorer, prompter, settings, split, number), most))
        for split, most in (("train", None), ("valid", 40))
    }
    start = out / str(number - 1) if number else None
    schedule = Schedule(1, PASSES[number].learning_rate, validate_every=100)
    train(lambda: AdapterTask(made, start), schedule, out / str(number), print)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("--model", help="a bundle of the default models")
    args = parser.parse_args()
    with Agent(":memory:", args.model) as agent:
        about, settings = agent.manifest, agent.settings
        prompter = Prompter(bundle_folder(args.model), about.layout, about.decoder.window)
        for number in range(len(PASSES)):
            run_pass(agent.scorer, prompter, settings, number, args.out)


if __name__ == "__main__":
    main()
