"""Each exported graph against PyTorch, run through the same code that serves it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch

from dialogx.agent.decoder import Decoder
from dialogx.agent.encoder import Encoder
from dialogx.agent.relevance import Relevance
from dialogx.export.calibration import watch_layers
from dialogx.export.encoder import reference_states
from dialogx.export.reference import predicted
from dialogx.export.samples import CHECK, Sample, sample_texts
from dialogx.models.decoder import PrefixedDecoder
from dialogx.models.relevance import RelevanceEncoder

_STEPS = 8  # tokens of each sample that are decoded one at a time, through the cache


class Limits(NamedTuple):
    encoder: float
    tracker: float
    perplexity: float
    divergence: float


LIMITS = {
    "fp32": Limits(1e-3, 1e-3, 0.01, 1e-4),
    "fp16": Limits(0.02, 0.02, 0.5, 2e-3),
    "int8": Limits(0.2, 0.2, 1, 0.02),
    "int4": Limits(0.2, 0.2, 25, 0.3),
}


@dataclass(frozen=True)
class Check:
    graph: str
    measure: str
    value: float
    limit: float

    @property
    def passed(self) -> bool:
        return bool(self.value <= self.limit)  # false for NaN

    def __str__(self) -> str:
        verdict = "ok" if self.passed else "FAILED"
        return f"{verdict:6} {self.graph:9} {self.measure}: {self.value:.2g} (limit {self.limit:g})"


def check_encoder(encoder: Encoder, bert: Any, tokenizer: Any, precision: str) -> list[Check]:
    texts = [encoder.spec.passage_prefix + text for text in sample_texts(CHECK)[:48]]
    expected = np.array([s.mean(0) for s in reference_states(bert, tokenizer, encoder.spec, texts)])
    actual = np.array([states.mean(0) for states, _ in encoder.token_states(texts)])
    # Against the spread between texts: by plain cosine, all of a BERT's vectors look alike.
    error = np.linalg.norm(actual - expected) / np.linalg.norm(expected - expected.mean(0))
    limit = LIMITS[precision].encoder
    return [Check("encoder", "error relative to the spread", float(error), limit)]


@torch.inference_mode()
def check_relevance(
    relevance: Relevance, model: RelevanceEncoder, vectors: np.ndarray
) -> list[Check]:
    expected = model(torch.from_numpy(vectors)[None])[1][0].numpy()
    state, keys = relevance.advance(relevance.start, vectors[:1])
    errors = []
    for turn in range(1, len(vectors)):
        energies = relevance.read(state, vectors[turn], keys).energies
        errors.append(np.abs(energies - expected[turn, : turn + 1]).max())
        state, key = relevance.advance(state, vectors[turn : turn + 1])
        keys = np.vstack([keys, key])
    return [Check("relevance", "largest error in attention", float(np.max(errors)), 1e-3)]


def check_decoder(
    decoder: Decoder,
    model: PrefixedDecoder,
    samples: list[Sample],
    precision: str,
    adapted: bool = False,
) -> list[Check]:
    """Over the dialogue's tokens: the persona before them is given, never predicted."""
    losses, divergences = [], []
    for sample, summary in samples:
        tokens, shared = sample.tokens, sample.shared
        expected = predicted(model, tokens[:-1], summary)
        tree = decoder.start(tokens, 0, z=decoder.z(summary), adapted=adapted)
        prompt = tokens[: -1 - _STEPS]
        runs = [tree.feed(prompt, keep=len(prompt), full=True)]
        runs += [tree.feed([token], keep=1, full=True) for token in tokens[len(prompt) : -1]]
        gap = expected - np.concatenate([scores for _, _, scores in runs])
        losses.append(gap[np.arange(len(gap)), tokens[1:]][shared:])
        divergences.append((np.exp(expected) * gap).sum(1)[shared:])
    rise = 100 * np.expm1(np.concatenate(losses).mean())
    divergence = np.abs(np.concatenate(divergences)).mean()
    graph, limits = "adapter" if adapted else "decoder", LIMITS[precision]
    kl = Check(graph, "KL divergence, nats a token", float(divergence), limits.divergence)
    if adapted:  # on so few samples, perplexity is noise
        return [kl]
    return [Check(graph, "rise in perplexity, percent", float(rise), limits.perplexity), kl]


def check_range(model: PrefixedDecoder, samples: list[Sample]) -> list[Check]:
    """A CPU runs fp16 products in fp32, so an overflow would not show in the other checks."""
    peaks: list[float] = []

    def record(_: Any, inputs: tuple[torch.Tensor], output: torch.Tensor) -> None:
        peaks.extend(float(each.abs().max()) for each in (*inputs, output))

    watch_layers(model, samples, record)
    share = max(peaks) / float(np.finfo(np.float16).max)
    return [Check("decoder", "largest value, as a share of fp16's range", share, 0.75)]
