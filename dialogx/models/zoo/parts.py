"""Encoders and attention. B rows, L words, M turns, H hidden units; a mask is True where real."""

import torch
from torch import Tensor, nn
from torch.nn import functional

_NEVER = -1e9  # a score that softmax turns into 0; with -inf, a padding turn would give NaN


def weighted(scores: Tensor, mask: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Equations 1 and 2, for each of a row's Q masks: [B, Q, H], and the weights [B, Q, L]."""
    weights = torch.where(mask, scores.float(), _NEVER).softmax(-1)
    return weights @ values, weights


def picked(values: Tensor, places: Tensor) -> Tensor:
    """values[b, places[b, i]]. As one lookup of whole vectors, it is far quicker than gather."""
    starts = torch.arange(values.shape[0], device=values.device) * values.shape[1]
    return functional.embedding(places + starts[:, None], values.flatten(0, 1))


def last(values: Tensor, mask: Tensor) -> Tensor:
    """Each row's last real vector, [B, H]."""
    return picked(values, (mask.sum(1, keepdim=True) - 1).clamp(min=0))[:, 0]


class Scorer(nn.Module):
    """Equation 1's attn: v . tanh(Q s + K h). The keys K h do not depend on the step."""

    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.query, self.key = nn.Linear(hidden, hidden), nn.Linear(hidden, hidden, bias=False)
        self.v = nn.Parameter(torch.randn(hidden) / hidden**0.5)

    def forward(self, state: Tensor, keys: Tensor) -> Tensor:
        return ((keys + self.query(state)[:, None]).tanh_() @ self.v)[:, None]  # [B, 1, L]


class BiGRU(nn.Module):
    """The two directions, summed. Neither reads padding before a real position.

    Packed sequences would do the same, but on a CPU their gradient takes quadratic time.
    """

    def __init__(self, inputs: int, hidden: int, layers: int, dropout: float) -> None:
        super().__init__()
        widths = [inputs] + [2 * hidden] * (layers - 1)
        self.ahead, self.back = (
            nn.ModuleList(nn.GRU(width, hidden, batch_first=True) for width in widths)
            for _ in range(2)
        )
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Every state, and a summary: where each direction ended."""
        places = torch.arange(x.shape[1], device=x.device)
        flipped = torch.where(mask, mask.sum(1, keepdim=True) - 1 - places, places)
        ends: list[Tensor] = []
        for ahead, back in zip(self.ahead, self.back, strict=True):
            x = self.dropout(torch.cat(ends, -1) if ends else x)
            ends = [ahead(x)[0], picked(back(picked(x, flipped))[0], flipped)]
        return ends[0] + ends[1], last(ends[0], mask) + ends[1][:, 0]


class SelfAttention(nn.Module):
    """Transformer layers, with positions counted back from the newest.

    torch's own layers export with a fixed length.
    """

    def __init__(self, hidden: int, heads: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(_Layer(hidden, heads, dropout) for _ in range(layers))
        self.register_buffer("rates", 1e-4 ** (torch.arange(0, hidden, 2) / hidden), False)

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        age = mask.sum(1, keepdim=True) - 1 - torch.arange(x.shape[1], device=x.device)
        angles = age[..., None] * self.rates
        x = x + torch.cat([angles.sin(), angles.cos()], -1)
        for layer in self.layers:
            x = layer(x, mask)
        return x, last(x, mask)


class _Layer(nn.Module):
    def __init__(self, hidden: int, heads: int, dropout: float) -> None:
        super().__init__()
        self._heads = 3, heads, hidden // heads
        self.qkv, self.mix = nn.Linear(hidden, 3 * hidden), nn.Linear(hidden, hidden)
        self.feed = nn.Sequential(
            nn.Linear(hidden, 4 * hidden), nn.ReLU(), nn.Linear(4 * hidden, hidden)
        )
        self.first, self.second = nn.LayerNorm(hidden), nn.LayerNorm(hidden)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        split = self.qkv(x).reshape(x.shape[0], -1, *self._heads).permute(2, 0, 3, 1, 4)
        query, key, value = split.unbind()
        seen = functional.scaled_dot_product_attention(query, key, value, mask[:, None, None])
        x = self.first(x + self.dropout(self.mix(seen.transpose(1, 2).flatten(2))))
        return self.second(x + self.dropout(self.feed(x)))


class Latent(nn.Module):
    """VHRED's z. The posterior sees the reply, and is used in training alone."""

    def __init__(self, hidden: int, size: int) -> None:
        super().__init__()
        self.prior, self.posterior = (
            nn.Sequential(nn.Linear(width, hidden), nn.Tanh(), nn.Linear(hidden, 2 * size))
            for width in (hidden, 2 * hidden)
        )

    def forward(
        self, summary: Tensor, noise: Tensor, reply: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """z, and KL(posterior || prior) summed over the rows."""
        mean, log_variance = self.prior(summary).float().chunk(2, -1)
        kl = mean.new_zeros(())
        if reply is not None:
            prior, log_prior = mean, log_variance
            mean, log_variance = (
                self.posterior(torch.cat([summary, reply], -1)).float().chunk(2, -1)
            )
            spread = (log_variance.exp() + (mean - prior) ** 2) / log_prior.exp()
            kl = (log_prior - log_variance + spread - 1).sum() / 2
        return mean + noise * (log_variance / 2).exp(), kl
