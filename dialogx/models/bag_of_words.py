"""The bag-of-words loss (equations 3 and 4), which the encoder and the decoder both have."""

import torch
from torch import Tensor, nn


class BagOfWords(nn.Module):
    def __init__(self, size: int, token_counts: Tensor, dropout: float) -> None:
        """Starts from the words' frequencies, which would otherwise take epochs to learn."""
        super().__init__()
        self.hidden = nn.Sequential(nn.Linear(size, size), nn.GELU(), nn.Dropout(dropout))
        self.output = nn.Linear(size, len(token_counts))
        self.output.bias.data = torch.log((token_counts + 0.1) / token_counts.sum())

    def forward(self, vectors: Tensor, tokens: Tensor) -> Tensor:
        """The mean over turns of the loss a token. `tokens` [turns, longest] is padded with -1."""
        log_p = self.output(self.hidden(vectors)).log_softmax(-1, dtype=torch.float32)
        present = tokens >= 0
        return -((log_p.gather(1, tokens.clamp(min=0)) * present).sum(1) / present.sum(1)).mean()
