"""One model for every variant: a reader, and a GRU decoder that looks through it at each step."""

from dataclasses import asdict
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from dialogx.core.vocabulary import END, PAD, Vocabulary
from dialogx.core.zoo import VARIANTS, WEIGHTS, Size
from dialogx.models.files import reading_weights, save_weights
from dialogx.models.zoo.parts import Latent
from dialogx.models.zoo.readers import Flat, Hierarchical, Memory

_SHED = 0.8  # finished replies are dropped from a batch when at most this share of it goes on


class ZooModel(nn.Module):
    def __init__(self, arch: str, size: Size, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.arch, self.size, self.vocabulary = arch, size, vocabulary
        variant, hidden = VARIANTS[arch], size.hidden
        self.embedding = nn.Embedding(len(vocabulary.words), size.embedding)
        self.reader = (Flat if variant.flat else Hierarchical)(variant, size)
        self.latent = Latent(hidden, size.latent) if variant.latent else None
        self.start = nn.Linear(hidden + size.latent * variant.latent, hidden * size.decoder_layers)
        widths = [size.embedding + self.reader.focus.width] + [hidden] * (size.decoder_layers - 1)
        self.cells = nn.ModuleList(nn.GRUCell(width, hidden) for width in widths)
        self.dropout = nn.Dropout(size.dropout)
        self.output = nn.Linear(hidden, len(vocabulary.words))
        self.register_buffer("updates", torch.zeros(()))
        self.register_buffer("unigram", torch.zeros(len(vocabulary.words)))  # a baseline's log p

    def read(
        self, tokens: Tensor, noise: Tensor, replies: Tensor | None = None
    ) -> tuple[Memory, Tensor, Tensor]:
        """The memory, the decoder's first state [B, layers, H], and VHRED's KL term."""
        memory, summary = self.reader(tokens, self.embedding(tokens))
        kl = summary.new_zeros(())
        if self.latent:
            seen = replies
            if replies is not None:
                seen = self.reader.words(self.embedding(replies), replies != PAD)[1]
            z, kl = self.latent(summary, noise, seen)
            summary = torch.cat([summary, z], -1)
        state = self.start(summary).tanh().reshape(-1, len(self.cells), self.size.hidden)
        return memory, state, kl

    def step(self, memory: Memory, state: Tensor, word: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Equation 3, from the last word's embedding: the next state, and the attention."""
        layers = list(state.unbind(1))
        context, weights = self.reader.look(memory, layers[-1])
        x = torch.cat([word, context], -1)
        for at, cell in enumerate(self.cells):
            x = layers[at] = cell(self.dropout(x), layers[at])
        return torch.stack(layers, 1), weights

    def teach(self, tokens: Tensor, replies: Tensor) -> tuple[Tensor, Tensor]:
        """The top state before each real token of `replies`, step by step, and the KL term.

        The longest reply must come first.
        """
        noise = torch.randn(len(tokens), self.size.latent, device=tokens.device) * self.training
        memory, state, kl = self.read(tokens, noise, replies if self.training else None)
        inputs = self.embedding(functional.pad(replies[:, :-1], (1, 0), value=END)).unbind(1)
        tops = []
        for word, live in zip(inputs, (replies != PAD).sum(0).tolist(), strict=True):
            if 0 < live <= _SHED * len(state):
                state, memory = state[:live], {name: each[:live] for name, each in memory.items()}
            state, _ = self.step(memory, state, word[: len(state)])
            tops.append(state[:live, -1])
        return torch.cat(tops), kl

    def forward(self, tokens: Tensor, replies: Tensor) -> tuple[dict[str, Tensor], int]:
        """Nats a token. In training, VHRED's includes the annealed KL term."""
        # The steps' products are small, and on a CPU casting them costs more than it saves.
        with torch.autocast("cpu", enabled=False):
            tops, kl = self.teach(tokens, replies)
        targets = replies.T[replies.T != PAD]
        loss = functional.cross_entropy(self.output(self.dropout(tops)), targets)
        self.updates += self.training
        weight = (self.updates / self.size.annealing).clamp(max=1)
        return {"loss": loss + weight * kl / len(targets)}, len(targets)


def save_zoo(model: ZooModel, out: Path) -> None:
    about = {"arch": model.arch, "size": asdict(model.size), "words": model.vocabulary.words}
    save_weights(out / WEIGHTS, model.state_dict(), about)


def load_zoo(checkpoint: Path) -> ZooModel:
    fix = "Give a folder that `dialogx train zoo` wrote."
    with reading_weights(checkpoint / WEIGHTS, fix) as (tensors, about):
        model = ZooModel(about["arch"], Size(**about["size"]), Vocabulary(about["words"]))
        model.load_state_dict(tensors)
    return model.eval()
