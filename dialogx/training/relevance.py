"""`dialogx train relevance`: the paper's encoder and its two losses (equations 3 to 5)."""

import tempfile
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
import xxhash
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from dialogx.agent.encoder import Encoder
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import EncoderSpec, RelevanceSpec
from dialogx.core.progress import progress
from dialogx.core.turns import Message
from dialogx.corpora import read_chats
from dialogx.export.encoder import export_encoder
from dialogx.models.pretrained import encoder_spec, load_encoder
from dialogx.models.relevance import RelevanceEncoder, encoder_identity, save_relevance
from dialogx.training.loop import Schedule, train

_ATTENTION_SIZE = 64  # every earlier turn keeps a key of this size, and is scored through it
_DROPOUT = 0.2
_BATCH_TURNS = 256
_LONGEST_CHAT = 64  # turns; longer chats are cut up, since attention is quadratic in training
_LONGEST_TARGET = 64  # tokens of the next turn that the bag-of-words loss covers
_SHARD = 4096  # turns in one file of cached vectors

Example = tuple[Tensor, Tensor]  # vectors [turns, size]; token ids [turns, tokens], padded with -1


class RelevanceLosses(nn.Module):
    """The encoder with the bag-of-words head, which only training needs."""

    def __init__(self, spec: RelevanceSpec, vocabulary: int) -> None:
        super().__init__()
        self.encoder = RelevanceEncoder(spec, _DROPOUT)
        self.bag_of_words = nn.Sequential(
            nn.Linear(spec.size, spec.size),
            nn.GELU(),
            nn.Dropout(_DROPOUT),
            nn.Linear(spec.size, vocabulary),
        )

    def forward(self, vectors: Tensor, tokens: Tensor) -> tuple[dict[str, Tensor], Tensor]:
        history, following, words = vectors[:, :-1], vectors[:, 1:], tokens[:, 1:]
        real = words[:, :, 0] >= 0  # [batch, turns - 1]
        predictions, energies = self.encoder(history)
        context = energies.softmax(-1) @ history  # X_t
        log_p = self.bag_of_words(context[real]).float().log_softmax(-1)  # equation 3
        words = words[real]
        present = words >= 0
        bow = -(log_p.gather(1, words.clamp(min=0)) * present).sum(1) / present.sum(1)
        l1 = nn.functional.l1_loss(predictions[real].float(), following[real])
        return {"bow": bow.mean(), "l1": l1}, real.sum()


class RelevanceTask:
    def __init__(
        self, source: str, files: dict[str, Sequence[Path]], out: Path, seed: int = 0
    ) -> None:
        chats = {split: _read(paths) for split, paths in files.items()}
        self._source, self._spec = source, encoder_spec(source)
        bert, tokenizer = load_encoder(source)
        self._bert_identity = encoder_identity(bert)
        self.identity = _digest(self._bert_identity, self._spec, chats)
        out.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:  # train on the vectors that serving sees
            export_encoder(bert, tokenizer, self._spec, Path(scratch), int8=True)
            encoder = Encoder(Path(scratch), self._spec, "cpu")
            self._examples = {
                split: self._embed(each, encoder, tokenizer, out / "vectors")
                for split, each in chats.items()
            }
        torch.manual_seed(seed)
        spec = RelevanceSpec(layers=2, size=self._spec.size, attention_size=_ATTENTION_SIZE)
        self.model: Any = RelevanceLosses(spec, len(tokenizer))

    def batches(self, split: str) -> list[list[Example]]:
        """Chats of like length together, so that little is padding."""
        batches: list[list[Example]] = [[]]
        for example in sorted(self._examples[split], key=lambda each: len(each[0])):
            if (len(batches[-1]) + 1) * len(example[0]) > _BATCH_TURNS:
                batches.append([])
            batches[-1].append(example)
        return batches

    def collate(self, batch: list[Example]) -> Example:
        vectors, tokens = zip(*batch, strict=True)
        return (
            pad_sequence(list(vectors), batch_first=True).float(),
            pad_sequence(list(tokens), batch_first=True, padding_value=-1).long(),
        )

    def save(self, out: Path) -> None:
        save_relevance(self.model.encoder, out, self._source, self._bert_identity, self._spec)

    def _embed(
        self, chats: list[list[Message]], encoder: Encoder, tokenizer: Any, cache: Path
    ) -> list[Example]:
        turns = list(chain.from_iterable(chats))
        vectors, tokens = [], torch.full((len(turns), _LONGEST_TARGET), -1, dtype=torch.int32)
        with progress("Encoding turns", len(turns), "turn") as bar:
            for start in range(0, len(turns), _SHARD):
                shard = turns[start : start + _SHARD]
                vectors.append(_cached_vectors(shard, encoder, self._bert_identity, cache))
                ids = tokenizer([turn.text for turn in shard], add_special_tokens=False).input_ids
                for row, each in enumerate(ids, start):
                    each = each[:_LONGEST_TARGET] or [tokenizer.unk_token_id]
                    tokens[row, : len(each)] = torch.tensor(each)
                bar.update(len(shard))
        sizes = [len(chat) for chat in chats]
        return list(zip(torch.cat(vectors).split(sizes), tokens.split(sizes), strict=True))


def train_relevance(
    source: str,
    train_files: Sequence[Path],
    valid_files: Sequence[Path],
    out: Path,
    schedule: Schedule,
    say: Callable[[str], None],
) -> dict[str, float]:
    task = RelevanceTask(source, {"train": train_files, "valid": valid_files}, out, schedule.seed)
    return train(task, schedule, out, say)


def _read(paths: Sequence[Path]) -> list[list[Message]]:
    chats = [
        chat.messages[start : start + _LONGEST_CHAT]
        for path in paths
        for chat in read_chats(path)
        for start in range(0, len(chat.messages) - 1, _LONGEST_CHAT)
    ]
    if not chats:
        raise DialogxError(
            f"{', '.join(map(str, paths))}: No chat has two messages, so there is no next turn to "
            "predict. Give longer chats."
        )
    return chats


def _cached_vectors(turns: list[Message], encoder: Encoder, identity: str, cache: Path) -> Tensor:
    path = cache / f"{_digest(identity, encoder.spec, [turns])}.npy"
    if not path.exists():
        cache.mkdir(exist_ok=True)
        partial = path.with_suffix(".partial.npy")
        np.save(partial, np.array([each.vector for each in encoder.turns(turns)], np.float16))
        partial.replace(path)
    return torch.from_numpy(np.load(path))


def _digest(identity: str, spec: EncoderSpec, data: object) -> str:
    return xxhash.xxh3_128_hexdigest(ascii((identity, spec, data)).encode())
