"""A zoo model or a DialoGX bundle, as something that answers a history."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Protocol

from dialogx.agent.agent import Agent
from dialogx.agent.replay import Strategy, replay
from dialogx.agent.zoo import GREEDY, Zoo
from dialogx.core.turns import Message
from dialogx.core.zoo_manifest import is_zoo

_REMEMBERED = 4096  # turns; the perturbed histories of one chat share most of theirs


class Subject(Protocol):
    fingerprint: str

    def answer(self, history: Sequence[Message], real: Message, write: bool) -> tuple[float, str]:
        """The real reply's loss in nats, its end included, and perhaps the model's own reply."""


@contextmanager
def open_subject(folder: Path, device: str, greedy: bool = False) -> Iterator[Subject]:
    """With `greedy`, a bundle searches as a zoo model does, and not by its own settings."""
    if is_zoo(folder):
        yield _ZooSubject(Zoo(folder, device))
        return
    with Agent(":memory:", folder, device) as agent:
        yield _BundleSubject(agent, greedy)


class _ZooSubject:
    def __init__(self, zoo: Zoo) -> None:
        self._zoo, self.fingerprint = zoo, zoo.manifest.fingerprint

    def answer(self, history: Sequence[Message], real: Message, write: bool) -> tuple[float, str]:
        zoo, texts = self._zoo, [turn.text for turn in history]
        loss = -zoo.follow(texts, zoo.vocabulary.encode(real.text))["log_p"].sum()
        return float(loss), zoo.vocabulary.decode(zoo.write(texts)) if write else ""


class _BundleSubject:
    """It scores and selects among the turns that it is given, as it does in a chat."""

    def __init__(self, agent: Agent, greedy: bool) -> None:
        self._agent, self._writer, self._settings = agent, agent.load_decoder(), agent.settings
        if greedy:
            search = ("beams", "min_tokens", "max_tokens", "temperature", "paper_search")
            self._settings = replace(agent.settings, **{n: getattr(GREEDY, n) for n in search})
        self.fingerprint = f"{agent.manifest.fingerprint} {self._settings}"
        self._encoded = lru_cache(_REMEMBERED)(
            lambda name, text: agent.encoder.turns([Message(role="user", name=name, text=text)])[0]
        )

    def answer(self, history: Sequence[Message], real: Message, write: bool) -> tuple[float, str]:
        writer, settings, chat = self._writer, self._settings, [*history, real]
        encoded = [self._encoded(turn.name, turn.text) for turn in history]
        (moment,) = replay(self._agent.scorer, chat, encoded, settings.weights, [len(chat)])
        context = moment.context(Strategy(settings.top_k, settings.last_m, settings.z))
        prompt = writer.prompt(context, settings, moment.scores)
        loss = -writer.log_probabilities(prompt, real.text).sum()
        return float(loss), "".join(writer.write(prompt, settings)) if write else ""
