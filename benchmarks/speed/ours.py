"""dialogx as a contender."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from dialogx import Agent
from dialogx.agent.decoder import Decoder
from dialogx.agent.search import Rules, search
from dialogx.core.manifest import DecoderSpec
from dialogx.core.prompt import Prompt
from dialogx.core.settings import Settings
from dialogx.core.turns import Chat, Message
from dialogx.db.audit import Audit


def _chat(name: str, turns: list[list[str]]) -> Chat:
    return Chat(name, [Message(role=role, text=text) for role, text in turns])


class Search:
    """The decoder and the search loop alone."""

    def __init__(self, folder: str, spec: dict[str, Any], device: str) -> None:
        self._decoder = Decoder(Path(folder), DecoderSpec(**spec), device)

    def beams(self, prompt: list[int], beams: int, count: int) -> dict[str, Any]:
        start, settings = (
            time.perf_counter(),
            Settings(beams=beams, min_tokens=count, max_tokens=count),
        )
        tree = self._decoder.start(prompt, beams * count)
        tokens = list(search(tree, settings, Rules(settings, [self._decoder.spec.vocabulary - 1])))
        return {"whole": time.perf_counter() - start, "tokens": tokens}

    def score(self, tokens: list[int]) -> list[float]:
        every = self._decoder.start(tokens, 0).feed(tokens[:-1], len(tokens), 1, True)[2]
        return every[np.arange(len(every)), tokens[1:]].tolist()


class Whole:
    """What a user calls, with its encoder, recall and SQLite file."""

    def __init__(self, bundle: str, device: str) -> None:
        self._scratch = TemporaryDirectory()
        self._agent = Agent(Path(self._scratch.name) / "speed.db", bundle, device)

    def store(self, name: str, turns: list[list[str]]) -> float:
        start = time.perf_counter()
        self._agent.import_chats([_chat(name, turns)])
        spent = time.perf_counter() - start
        self._agent.recall(name, "Load this chat.")
        return spent

    def reply(self, name: str, text: str, settings: dict[str, Any]) -> dict[str, Any]:
        start = time.perf_counter()
        stream = self._agent.stream(name, text, **settings)
        next(stream)
        first = time.perf_counter() - start
        reply = stream.finish()
        whole = time.perf_counter() - start
        prompt = Audit(self._agent.database).why(reply.id)["prompt"]
        return dict(first=first, whole=whole, prompt=prompt, text=reply.text, ending=reply.ending)  # noqa: C408

    def crowd(self, chats: dict[str, list[str]], count: int) -> dict[str, Any]:
        """A client for each chat."""
        settings = {"min_tokens": count, "max_tokens": count}

        def talk(name: str) -> list[dict[str, Any]]:
            return [self.reply(name, text, settings) for text in chats[name]]

        start = time.perf_counter()
        with ThreadPoolExecutor(len(chats)) as pool:
            replies = list(pool.map(talk, chats))
        return {"whole": time.perf_counter() - start, "replies": replies}

    def score(self, tokens: list[int]) -> list[float]:
        writer = self._agent.load_decoder()
        return writer.scores_after(Prompt("", tokens[:1], 0, []), tokens[1:]).tolist()

    def embed(self, texts: list[str]) -> dict[str, Any]:
        start = time.perf_counter()
        encoded = self._agent.encoder.turns([Message(role="user", text=text) for text in texts])
        whole = time.perf_counter() - start
        return {"whole": whole, "vectors": [each.vector.tolist() for each in encoded[:64]]}
