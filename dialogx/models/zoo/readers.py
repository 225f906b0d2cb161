"""What the decoder is told about the history at each step.

A reader encodes the tokens once, into a memory whose tensors all have the rows first. Its `look`
gives equation 3's context vector for a decoder state, and the attention weights by level.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from dialogx.core.vocabulary import END, PAD
from dialogx.core.zoo import Size, Variant
from dialogx.models.zoo.parts import BiGRU, Scorer, SelfAttention, last, picked, weighted

Memory = dict[str, Tensor]
Look = tuple[Tensor, dict[str, Tensor]]

_GROUP = 128  # turns of like length are encoded together, so that little is padding


class Focus(nn.Module):
    """From the context's states to one vector; for DSHRED, to two side by side."""

    def __init__(self, kind: str, hidden: int) -> None:
        super().__init__()
        self.dynamic = None if kind == "cosine" else Scorer(hidden)
        self.static = Scorer(hidden) if kind == "static" else None
        self.width = hidden * (2 if self.static else 1)

    def prepare(self, states: Tensor, mask: Tensor) -> Memory:
        """All that does not depend on the decoder's state."""
        each = mask[:, None]
        if self.dynamic is None:
            cosines = functional.cosine_similarity(states, last(states, mask)[:, None], dim=-1)
            fixed, weights = weighted(cosines[:, None], each, states)
            return {"fixed": fixed, "weights": weights}
        memory = {"states": states, "keys": self.dynamic.key(states), "mask": each}
        if self.static:
            scores = self.static(last(states, mask), self.static.key(states))
            memory["fixed"] = weighted(scores, each, states)[0]
        return memory

    def forward(self, memory: Memory, state: Tensor) -> tuple[Tensor, Tensor]:
        if self.dynamic is None:
            return memory["fixed"][:, 0], memory["weights"][:, 0]
        scores = self.dynamic(state, memory["keys"])
        vector, weights = weighted(scores, memory["mask"], memory["states"])
        if self.static:
            vector = torch.cat([vector, memory["fixed"]], -1)
        return vector[:, 0], weights[:, 0]


class Flat(nn.Module):
    def __init__(self, variant: Variant, size: Size) -> None:
        super().__init__()
        self.words = BiGRU(size.embedding, size.hidden, size.encoder_layers, size.dropout)
        self.mixer = _self_attention(size) if variant.self_attention else None
        self.focus = Focus(variant.focus, size.hidden)

    def forward(self, tokens: Tensor, embedded: Tensor) -> tuple[Memory, Tensor]:
        """The memory, and a summary from which the decoder starts."""
        mask = tokens != PAD
        states, summary = self.words(embedded, mask)
        return self.focus.prepare(
            self.mixer(states, mask)[0] if self.mixer else states, mask
        ), summary

    def look(self, memory: Memory, state: Tensor) -> Look:
        vector, weights = self.focus(memory, state)
        return vector, {"words": weights}


class Hierarchical(nn.Module):
    def __init__(self, variant: Variant, size: Size) -> None:
        super().__init__()
        self.words = BiGRU(size.embedding, size.hidden, size.encoder_layers, size.dropout)
        self.context = (
            _self_attention(size)
            if variant.self_attention
            else BiGRU(size.hidden, size.hidden, 1, 0)
        )
        self.focus = Focus(variant.focus, size.hidden)
        self.pooling = Scorer(size.hidden) if variant.word_attention else None

    def forward(self, tokens: Tensor, embedded: Tensor) -> tuple[Memory, Tensor]:
        real, ends = tokens != PAD, (tokens == END).long()
        owners = (ends.cumsum(1) - ends) * real
        numbers = torch.arange(ends.sum(1).max(), device=tokens.device)
        owned = (owners[:, None] == numbers[:, None]) & real[:, None]  # [B, M, L]
        lengths = owned.sum(2)
        starts, mask = lengths.cumsum(1) - lengths, lengths > 0
        within = torch.arange(lengths.max(), device=tokens.device)
        places = ((starts[..., None] + within) * (within < lengths[..., None])).flatten(1)
        by_turn = picked(embedded, places).reshape(-1, within.shape[0], embedded.shape[2])
        words, turns = self._encode(by_turn, within < lengths.reshape(-1, 1))
        hidden = turns.shape[1]
        states, summary = self.context(turns.reshape(tokens.shape[0], -1, hidden), mask)
        if self.pooling is None:
            return self.focus.prepare(states, mask), summary
        # The words go back into one run, which has hardly any padding to score at every step.
        offsets = torch.arange(tokens.shape[1], device=tokens.device) - starts.gather(1, owners)
        places = (owners * within.shape[0] + offsets) * real
        words = picked(words.reshape(tokens.shape[0], -1, hidden), places)
        keys = self.pooling.key(words)
        return {"words": words, "word_keys": keys, "owned": owned, "turns": mask}, summary

    def look(self, memory: Memory, state: Tensor) -> Look:
        found = {}
        if self.pooling:  # section 2.2: pool every turn anew, and run the context encoder again
            scores = self.pooling(state, memory["word_keys"])
            pooled, weights = weighted(scores, memory["owned"], memory["words"])
            found["words"] = weights
            memory = self.focus.prepare(self.context(pooled, memory["turns"])[0], memory["turns"])
        vector, found["turns"] = self.focus(memory, state)
        return vector, found

    def _encode(self, turns: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        if torch.jit.is_tracing() or len(turns) <= _GROUP:
            return self.words(turns, mask)
        order, width = mask.sum(1).argsort(), mask.shape[1]
        states, summaries = [], []
        groups = (each.index_select(0, order).split(_GROUP) for each in (turns, mask))
        for group, real in zip(*groups, strict=True):
            longest = max(int(real[-1].sum()), 1)
            words, summary = self.words(group[:, :longest], real[:, :longest])
            states.append(functional.pad(words, (0, 0, 0, width - longest)))
            summaries.append(summary)
        back = order.argsort()
        return torch.cat(states).index_select(0, back), torch.cat(summaries).index_select(0, back)


def _self_attention(size: Size) -> SelfAttention:
    return SelfAttention(size.hidden, size.heads, size.attention_layers, size.dropout)
