"""The state tracker: a small BERT, and a reader in which every slot is a query."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from dialogx.core.slots import AGES, DISTANCES, KINDS, Slot

_LAYERS, _HEAD_SIZE, _LARGEST = 3, 32, 256
NEVER = -1e4  # a logit; finite, so that a row with no option gives no NaN


class Attention(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(size, size) for _ in range(4))

    def forward(self, x: Tensor, memory: Tensor, bias: Tensor) -> Tensor:
        def heads(y: Tensor) -> Tensor:
            return y.reshape(y.shape[0], y.shape[1], -1, _HEAD_SIZE).transpose(1, 2)

        query, key, value = heads(self.query(x)), heads(self.key(memory)), heads(self.value(memory))
        weights = (query @ key.transpose(2, 3) * _HEAD_SIZE**-0.5 + bias[:, None]).softmax(-1)
        return self.out((weights @ value).transpose(1, 2).flatten(2))


class ReaderLayer(nn.Module):
    """Each slot reads the other slots, and then the turns."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(size) for _ in range(3))
        self.slots, self.turns = Attention(size), Attention(size)
        self.mix = nn.Sequential(nn.Linear(size, 2 * size), nn.GELU(), nn.Linear(2 * size, size))

    def forward(self, x: Tensor, memory: Tensor, slot_bias: Tensor, token_bias: Tensor) -> Tensor:
        normal = self.norms[0](x)
        x = x + self.slots(normal, normal, slot_bias)
        x = x + self.turns(self.norms[1](x), memory, token_bias)
        return x + self.mix(self.norms[2](x))


class TrackerModel(nn.Module):
    """It knows a slot only by the vectors of its words, so it can track slots new to it."""

    meanings: Tensor
    choices: Tensor
    owners: Tensor

    def __init__(self, bert: Any) -> None:
        super().__init__()
        self.bert, wide = bert, bert.config.hidden_size
        size = min(wide, _LARGEST) // _HEAD_SIZE * _HEAD_SIZE
        self.token, self.held = nn.Linear(wide, size), nn.Linear(wide, size)
        self.slot, self.choice = nn.Linear(3 * wide, size), nn.Linear(wide, size)
        self.distance, self.age = nn.Embedding(DISTANCES, size), nn.Embedding(AGES, size)
        for table in (self.distance, self.age):
            nn.init.normal_(table.weight, std=0.3)
        self.held_norm = nn.LayerNorm(wide)
        self.memory_norm, self.final_norm = nn.LayerNorm(size), nn.LayerNorm(size)
        self.layers = nn.ModuleList(ReaderLayer(size) for _ in range(_LAYERS))
        self.kind, self.pointers = nn.Linear(size, len(KINDS)), nn.Linear(size, 4 * size)
        self.kind.bias.data = torch.tensor([4.0, -2, -2, -5, -3, -2])  # nearly all slots are kept

    def describe(self, meanings: Tensor, choices: Tensor, owners: Tensor) -> None:
        """Take up a schema, as `schema_vectors` gives it."""
        for name, value in {"meanings": meanings, "choices": choices, "owners": owners}.items():
            self.register_buffer(name, value, persistent=False)

    def forward(
        self, rows: Tensor, tokens: Tensor, slots: Tensor, ages: Tensor, values: Tensor
    ) -> tuple[Tensor, ...]:
        """Log-probabilities [steps, slots, ...] of the kind, start, end, other slot and choice."""
        memory = self.token(self._encode(rows)).flatten(0, 1)[tokens[..., 0].clamp(min=0)]
        memory = self.memory_norm(memory + self.distance(tokens[..., 1].clamp(min=0)))
        pieces = self.bert.embeddings.word_embeddings(values.clamp(min=0))
        held = self.held(self.held_norm((pieces * (values >= 0)[..., None]).sum(2)))
        x = self.slot(self.meanings)[slots.clamp(min=0)] + self.age(ages) + 0.5 * held
        token_bias, slot_bias = _bias(tokens[:, None, :, 0] >= 0), _bias(slots[:, None] >= 0)
        for layer in self.layers:
            x = layer(x, memory, slot_bias, token_bias)
        x = self.final_norm(x)
        start, end, other, choice = (self.pointers(x) * x.shape[-1] ** -0.5).chunk(4, -1)
        may_lend = (ages[:, None] > 0) & (slots[:, None] != slots[..., None])
        ways = [
            start @ memory.transpose(1, 2) + token_bias,
            end @ memory.transpose(1, 2) + token_bias,
            other @ x.transpose(1, 2) + _bias(may_lend),
            choice @ self.choice(self.choices).T + _bias(self.owners == slots[..., None]),
        ]
        # A slot is likelier to change if something stands out to change it to.
        starts, ends, others, choices = (each.logsumexp(-1, keepdim=True) for each in ways)
        evidence = torch.cat(
            [0 * starts.expand(-1, -1, 3), (starts + ends) / 2, others, choices], 2
        )
        return tuple(each.float().log_softmax(-1) for each in (self.kind(x) + evidence, *ways))

    def _encode(self, rows: Tensor) -> Tensor:
        ids, places, speakers, exchange = (rows[..., column] for column in range(4))
        x = self.bert.embeddings(input_ids=ids, token_type_ids=speakers, position_ids=places)
        apart = _bias(exchange[:, None, :, None] == exchange[:, None, None, :])
        return self.bert.encoder(x, attention_mask=apart).last_hidden_state


@torch.no_grad()
def schema_vectors(bert: Any, tokenizer: Any, slots: Sequence[Slot]) -> tuple[Tensor, ...]:
    """From BERT as pretrained: each slot's meaning, each choice's, and each choice's slot."""

    def means(texts: Sequence[str]) -> Tensor:
        found = []
        for start in range(0, len(texts), 64):
            page = list(texts[start : start + 64])
            batch = tokenizer(
                page, padding=True, truncation=True, max_length=64, return_tensors="pt"
            )
            found.append((bert(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(1))
        return nn.functional.layer_norm(torch.cat(found), [bert.config.hidden_size])

    groups = [_words(slot.family) for slot in slots]
    names = [_words(slot.name.removeprefix(slot.group)) for slot in slots]
    descriptions = [slot.description or _words(slot.name) for slot in slots]
    # The first belongs to no slot: a graph's constant may not be empty.
    listed = [(-2, ""), *((at, value) for at, slot in enumerate(slots) for value in slot.choices)]
    owners, choices = zip(*listed, strict=True)
    meanings = torch.cat([means(groups), means(names), means(descriptions)], 1)
    return meanings, means(choices), torch.tensor(owners)


def _words(name: str) -> str:
    """RentalCars_price is Rental Cars price."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def _bias(allowed: Tensor) -> Tensor:
    return (~allowed).float() * NEVER
