"""The BERT graph: a vector for each passage (equation 1) and a short code for each word."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import xxhash

from dialogx.agent.runtime import cores, open_session, open_tokenizer
from dialogx.agent.tensorrt import Profile
from dialogx.core.manifest import ENCODER, EncoderSpec
from dialogx.core.prompt import GAP
from dialogx.core.turns import Message
from dialogx.core.words import FRAMING, PASSAGE_CHARS, passages, words

# Raise this with any change to passages, words or pooling: stored vectors are then rebuilt.
CACHE_VERSION = 1
_BATCH_TEXTS = 32  # on a GPU
_MANY = 16  # texts; from here on, each of a CPU's cores takes texts of its own
_INPUTS = "input_ids", "attention_mask", "token_type_ids"

States = tuple[np.ndarray, list[tuple[int, int]]]
T = TypeVar("T")


@dataclass(frozen=True)
class Encoded:
    """A turn as relevance keeps it. Rounded as stored, so that a restart changes no score."""

    vectors: np.ndarray  # [passages, size] float16
    codes: list[np.ndarray]  # for each passage, [words, size / 8]: the signs of each word's vector

    @property
    def vector(self) -> np.ndarray:
        """The paper's b_t."""
        return self.vectors.mean(0, dtype=np.float32)

    def to_bytes(self) -> bytes:
        counts = np.array([len(self.codes), *map(len, self.codes)], "<u2")
        return b"".join(a.tobytes() for a in (counts, self.vectors.astype("<f2"), *self.codes))

    @classmethod
    def from_bytes(cls, data: bytes, size: int) -> "Encoded":
        count = int.from_bytes(data[:2], "little")
        vectors = np.frombuffer(data, "<f2", count * size, 2 + 2 * count).reshape(count, size)
        codes, start, width = [], 2 + 2 * count + vectors.nbytes, -(-size // 8)
        for rows in np.frombuffer(data, "<u2", count, 2).tolist():
            codes.append(np.frombuffer(data, np.uint8, rows * width, start).reshape(rows, width))
            start += rows * width
        return cls(vectors, codes)


@dataclass(frozen=True)
class Query:
    text: str
    vector: np.ndarray  # [size]
    stems: list[str]
    words: np.ndarray  # [len(stems), size], centred and of length 1


def spoken(passage: str, name: str | None) -> str:
    """A passage as it is indexed: questions name the speaker, who seldom names themselves."""
    return f"{name}: {passage}" if name else passage


def encoder_profile(spec: EncoderSpec) -> Profile:
    return dict.fromkeys(_INPUTS, ((1, 1, _BATCH_TEXTS), (1, min(32, spec.window), spec.window)))


class Encoder:
    def __init__(self, folder: Path, spec: EncoderSpec, device: str) -> None:
        self.spec = spec
        graph = folder / f"{ENCODER}.onnx"
        self._session = open_session(graph, device, encoder_profile(spec))
        self._of_one_thread = open_session(graph, device, threads=1) if device == "cpu" else None
        self._tokenizer = open_tokenizer(folder, ENCODER)
        self._tokenizer.enable_truncation(spec.window)
        # Token vectors share one large direction, which would make every two words look alike.
        self._centre = np.load(folder / f"{ENCODER}.centre.npy")

    @cached_property
    def arithmetic(self) -> str:
        """Differs between processors and onnxruntime releases that round differently."""
        probe = " ".join(f"Probe {n} of {n * n} words." for n in range(8))
        return xxhash.xxh32_hexdigest(self.token_states([probe])[0][0].tobytes())

    def turns(self, messages: Sequence[Message]) -> list[Encoded]:
        split = [[spoken(p, message.name) for p in passages(message.text)] for message in messages]
        prefixed = [self.spec.passage_prefix + passage for each in split for passage in each]
        results, encoded = iter(self._each(prefixed, self._pooled)), []
        for each in split:
            vectors, codes = zip(*islice(results, len(each)), strict=True)
            encoded.append(Encoded(np.array(vectors, np.float16), list(codes)))
        return encoded

    def query(self, text: str) -> Query:
        """A long message asks what it wants at its start or, more often, at its end."""
        if len(text) > 2 * PASSAGE_CHARS:
            text = text[: PASSAGE_CHARS // 2] + GAP + text[-PASSAGE_CHARS:]
        prefix = self.spec.query_prefix
        ((states, spans),) = self.token_states([prefix + text])
        stems, vectors = self._word_vectors(prefix, text, states, spans)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-6
        kept = [at for at, stem in enumerate(stems) if stem not in FRAMING] or range(len(stems))
        return Query(text, states.mean(0), [stems[at] for at in kept], vectors[list(kept)])

    def token_ids(self, text: str) -> list[int]:
        return self._tokenizer.encode(text).ids

    def token_states(self, texts: Sequence[str]) -> list[States]:
        """For each text, its tokens' vectors [tokens, size] and character spans."""
        return self._each(texts, lambda _, states: states)

    def _each(self, texts: Sequence[str], finish: Callable[[str, States], T]) -> list[T]:
        """A CPU runs one text at a time, so that in 8 bits too none depends on another."""
        size = 1 if self._of_one_thread else _BATCH_TEXTS
        many = self._of_one_thread and len(texts) >= _MANY
        session = self._of_one_thread if many else self._session
        order = sorted(dict.fromkeys(texts), key=len, reverse=True)

        def run(batch: list[str]) -> list[T]:
            return list(map(finish, batch, self._run(session, batch)))

        batches = (order[start : start + size] for start in range(0, len(order), size))
        with ThreadPoolExecutor(cores()) if many else nullcontext() as pool:
            done = chain.from_iterable(pool.map(run, batches) if pool else map(run, batches))
            results = dict(zip(order, done, strict=True))
        return [results[text] for text in texts]

    def _run(self, session: Any, texts: list[str]) -> list[States]:
        encodings = [self._tokenizer.encode(text) for text in texts]
        ids, mask, types = np.zeros((3, len(texts), max(map(len, encodings))), np.int64)
        for row, encoding in enumerate(encodings):
            ids[row, : len(encoding)], mask[row, : len(encoding)] = encoding.ids, 1
        (states,) = session.run(None, dict(zip(_INPUTS, (ids, mask, types), strict=True)))
        return [(states[row, : len(each)], each.offsets) for row, each in enumerate(encodings)]

    def _pooled(self, prefixed: str, found: States) -> tuple[np.ndarray, np.ndarray]:
        """A passage's mean vector and word codes."""
        prefix = self.spec.passage_prefix
        _, vectors = self._word_vectors(prefix, prefixed.removeprefix(prefix), *found)
        return found[0].mean(0), np.packbits(vectors > 0, axis=1)

    def _word_vectors(
        self, prefix: str, text: str, states: np.ndarray, spans: list[tuple[int, int]]
    ) -> tuple[list[str], np.ndarray]:
        """Each content word's stem, and the sum of its tokens' centred vectors."""
        found = words(text)
        starts, ends = np.array(spans).T - len(prefix)
        places = np.array([word[1:] for word in found], np.int64).reshape(-1, 2)
        inside = (starts < places[:, 1:]) & (ends > places[:, :1])  # [words, tokens]
        vectors = np.einsum("wt,td->wd", inside.astype(np.float32), states - self._centre)
        return [word.stem for word in found], vectors
