"""Chats for training, and their turns' vectors, each computed once."""

import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import TypeVar

from dialogx.agent.encoder import CACHE_VERSION, Encoded, Encoder
from dialogx.agent.relevance import Relevance
from dialogx.agent.replay import reply_positions
from dialogx.agent.scoring import Scorer
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import EncoderSpec
from dialogx.core.progress import progress
from dialogx.core.turns import Message
from dialogx.corpora import read_chats
from dialogx.export.encoder import export_encoder
from dialogx.export.relevance import export_relevance
from dialogx.export.target import Target
from dialogx.models.pretrained import encoder_spec, load_encoder, located
from dialogx.models.relevance import load_relevance, trained_encoder, weights_identity
from dialogx.training.checkpoint import digest

_PAGE = 2048  # turns encoded between commits

Sources = Mapping[str, Sequence[str | Path]]  # split -> files or databases
T = TypeVar("T")


def read_splits(
    sources: Sources, every_turn: bool, personas: bool = False
) -> dict[str, list[list[Message]]]:
    splits = {}
    for split, given in sources.items():
        chats = (chat.messages for source in given for chat in read_chats(source, personas))
        splits[split] = [messages for messages in chats if len(messages) > 1]
        if given and not splits[split]:
            raise DialogxError(
                f"No chat in --{split} has two messages, so there is no next turn to predict. "
                "Give longer chats."
            )
        if given and not any(reply_positions(chat, every_turn) for chat in splits[split]):
            raise DialogxError(
                f"No assistant turn in --{split} follows another turn. Give chats in which the "
                "assistant replies, or add --every-turn."
            )
    return {split: chats for split, chats in splits.items() if chats}


def in_batches(examples: Iterable[T], length: Callable[[T], int], budget: int) -> list[list[T]]:
    """Examples of like length together, so that little is padding."""
    batches: list[list[T]] = []
    for example in sorted(examples, key=length):
        if not batches or (len(batches[-1]) + 1) * length(example) > budget:
            batches.append([])
        batches[-1].append(example)
    return batches


class Vectors:
    """The 8-bit encoder that serving runs, so that training sees the same vectors."""

    def __init__(self, source: str, spec: EncoderSpec, out: Path) -> None:
        bert, self.tokenizer = load_encoder(source)
        self.source, self.identity = located(source), weights_identity(bert)
        self._path, self._model = out / "vectors.db", digest(self.identity, spec, CACHE_VERSION)
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
            export_encoder(bert, self.tokenizer, spec, Path(scratch), Target("cpu", "int8"))
            self.encoder = Encoder(Path(scratch), spec, "cpu")

    def of(self, chats: Sequence[Sequence[Message]]) -> list[list[Encoded]]:
        keys = [[digest(self._model, turn.name, turn.text) for turn in chat] for chat in chats]
        pairs = (pair for each in zip(keys, chats, strict=True) for pair in zip(*each, strict=True))
        turns, found = dict(pairs), {}
        with closing(sqlite3.connect(self._path, timeout=600)) as cache:
            cache.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, data BLOB)")
            for key in turns:
                for (data,) in cache.execute("SELECT data FROM vectors WHERE key = ?", [key]):
                    found[key] = Encoded.from_bytes(data, self.encoder.spec.size)
            missing = iter([key for key in turns if key not in found])
            with progress("Encoding turns", len(turns) - len(found), "turn") as bar:
                while page := list(islice(missing, _PAGE)):
                    encoded = self.encoder.turns([turns[key] for key in page])
                    found.update(zip(page, encoded, strict=True))
                    with cache:
                        rows = [(key, found[key].to_bytes()) for key in page]
                        cache.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)
                    bar.update(len(page))
        return [[found[key] for key in each] for each in keys]


def open_scorer(checkpoint: Path | None, out: Path) -> tuple[Vectors, Scorer]:
    """As a bundle exported from `checkpoint` will score."""
    source = trained_encoder(checkpoint)
    vectors = Vectors(source, encoder_spec(source), out)
    gru, _ = load_relevance(checkpoint, source, vectors.identity)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        export_relevance(gru, Path(scratch))
        return vectors, Scorer(vectors.encoder, Relevance(Path(scratch), gru.spec, "cpu"))
