"""`dialogx train relevance`: the paper's encoder and its two losses (equations 3 to 5)."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from dialogx.agent.encoder import Encoded
from dialogx.agent.replay import reply_positions
from dialogx.core.evidence import RECENT, common_words, needs
from dialogx.core.manifest import RelevanceSpec
from dialogx.core.turns import Message
from dialogx.models.bag_of_words import BagOfWords
from dialogx.models.pretrained import encoder_spec
from dialogx.models.relevance import RelevanceEncoder, save_relevance, shipped_relevance
from dialogx.training.checkpoint import digest
from dialogx.training.data import Sources, Vectors, in_batches, read_splits

_ATTENTION_SIZE = 64  # every earlier turn keeps a key of this size, and is scored through it
_DROPOUT = 0.2
_BATCH_TURNS = 256
_LONGEST_CHAT = 64  # turns; longer chats are cut up, since attention is quadratic in training
_LONGEST_TARGET = 64  # tokens of the next turn that the bag-of-words loss covers


class Example(NamedTuple):
    vectors: Tensor  # [turns, size]
    tokens: Tensor  # [turns, tokens], padded with -1
    drawn: Tensor  # [turns, turns]: how many words that follow turn t come from turn i


class RelevanceLosses(nn.Module):
    """The encoder with the parts that only training needs."""

    def __init__(self, spec: RelevanceSpec, token_counts: Tensor) -> None:
        super().__init__()
        self.encoder = RelevanceEncoder(spec, _DROPOUT)
        self.bag_of_words = BagOfWords(spec.size, token_counts, _DROPOUT)
        self.nearness = nn.Parameter(torch.ones(()))  # left to the score's `recency` part

    def forward(
        self, vectors: Tensor, tokens: Tensor, drawn: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        history, following, words = vectors[:, :-1], vectors[:, 1:], tokens[:, 1:]
        real = words[:, :, 0] >= 0  # [batch, turns - 1]
        predictions, energies = self.encoder(history)
        context = energies.softmax(-1) @ self.encoder.standard(history)  # X_t
        losses = {
            "bow": self.bag_of_words(context[real], words[real]),
            "l1": nn.functional.l1_loss(predictions[real].float(), following[real]),
            "pointer": self._pointer(energies.float(), drawn[:, :-1, :-1] * real[..., None]),
        }
        return losses, real.sum()

    def _pointer(self, energies: Tensor, drawn: Tensor) -> Tensor:
        """Cross-entropy between the attention and the turns that the next one really drew on."""
        turns = torch.arange(energies.shape[1], device=energies.device)
        distance = turns[:, None] - turns
        logits = energies.nan_to_num(neginf=0) - self.nearness * distance.clamp(min=1).log()
        log_p = logits.masked_fill(distance < RECENT, -1e4).log_softmax(-1)
        return -(drawn * log_p).sum() / drawn.sum().clamp(min=1)


class RelevanceTask:
    name = "relevance"

    def __init__(
        self,
        source: str,
        sources: Sources,
        out: Path,
        pointer: float,
        every_turn: bool = True,
        from_scratch: bool = True,
    ) -> None:
        """`pointer` is the weight of a third loss, which the paper lacks.

        Unless `from_scratch`, training starts from the shipped weights if they suit the encoder.
        """
        splits = read_splits(sources, every_turn)
        self._vectors = Vectors(source, encoder_spec(source), out)
        self.paces: dict[str, float] = {}
        self.loss_weights = {"bow": 1.0, "l1": 1.0} | ({"pointer": pointer} if pointer else {})
        spec = self._vectors.encoder.spec
        start = None if from_scratch else shipped_relevance(self._vectors.identity, spec)
        variants = ["assistant turns"] * (not every_turn) + ["shipped"] * (start is not None)
        self.identity = digest(self._vectors.identity, spec, splits, pointer, *variants)
        common = common_words(splits["train"])
        examples = {
            split: [
                _example(chat[piece], encoded[piece], self._vectors.tokenizer, common, every_turn)
                for chat, encoded in zip(chats, self._vectors.of(chats), strict=True)
                for piece in _pieces(chat, every_turn)
            ]
            for split, chats in splits.items()
        }
        self.batches = {
            split: in_batches(each, lambda example: len(example.vectors), _BATCH_TURNS)
            for split, each in examples.items()
        }
        tokens = torch.cat([each.tokens[each.tokens >= 0] for each in examples["train"]])
        self.model: Any = RelevanceLosses(
            start.spec if start else RelevanceSpec(2, spec.size, _ATTENTION_SIZE),
            tokens.bincount(minlength=len(self._vectors.tokenizer)),
        )
        self.model.nearness.requires_grad_(bool(pointer))  # torchrun waits for every gradient
        if start:  # with the scale that its weights expect
            self.model.encoder.load_state_dict(start.state_dict())
        else:
            self.model.encoder.fit_scale(torch.cat([each.vectors for each in examples["train"]]))

    def collate(self, batch: list[Example]) -> Sequence[Tensor]:
        vectors, tokens, drawn = map(list, zip(*batch, strict=True))
        longest = max(map(len, drawn))
        return (
            pad_sequence(vectors, batch_first=True).float(),
            pad_sequence(tokens, batch_first=True, padding_value=-1).long(),
            torch.stack([nn.functional.pad(each, (0, longest - len(each)) * 2) for each in drawn]),
        )

    def save(self, out: Path) -> None:
        used = self._vectors
        save_relevance(self.model.encoder, out, used.source, used.identity, used.encoder.spec)


def _pieces(chat: list[Message], every_turn: bool) -> list[slice]:
    """Those that have a turn to predict."""
    cuts = (slice(start, start + _LONGEST_CHAT) for start in range(0, len(chat), _LONGEST_CHAT))
    return [cut for cut in cuts if reply_positions(chat[cut], every_turn)]


def _example(
    chat: list[Message],
    encoded: list[Encoded],
    tokenizer: Any,
    common: frozenset[str],
    every_turn: bool,
) -> Example:
    tokens = np.full((len(chat), _LONGEST_TARGET), -1, np.int32)
    texts = [turn.text for turn in chat]
    for row, ids in zip(tokens, tokenizer(texts, add_special_tokens=False).input_ids, strict=True):
        row[: max(len(ids), 1)] = ids[:_LONGEST_TARGET] or tokenizer.unk_token_id
    if not every_turn:  # a turn without tokens is read, but gives no loss
        tokens[[turn.role != "assistant" for turn in chat]] = -1
    drawn = np.zeros((len(chat), len(chat)), np.float32)
    for at, found in needs(chat, common):
        for need in found:
            drawn[at, need.holders] += 1 / len(need.holders)
    vectors = np.array([each.vector for each in encoded], np.float16)
    return Example(*map(torch.from_numpy, (vectors, tokens, drawn)))
