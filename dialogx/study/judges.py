"""The metrics of Lan et al. that need a model, set up once for a list of contexts."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from dialogx.core.errors import DialogxError
from dialogx.core.manifest import DEFAULT_JUDGE
from dialogx.core.progress import progress
from dialogx.core.text import normalise
from dialogx.core.turns import Message
from dialogx.corpora.word_vectors import WordVectors
from dialogx.evaluation.bertscore import BertScore
from dialogx.evaluation.embedding import Lookup, embedding_scores
from dialogx.evaluation.trials import Trial
from dialogx.export.encoder import cached_encoder
from dialogx.models.pretrained import encoder_spec, load_encoder
from dialogx.models.relevance import weights_identity
from dialogx.models.ruber import load_ruber, query
from dialogx.study.panel import Panel

_BASELINE = 0.35219112  # of the default BERT's ninth layer, as the bert-score package gives it
_PAGE = 1024


class Judges:
    """Texts are spelled one way first, so that no model gains by its capitals or spaces."""

    def __init__(
        self, panel: Panel, histories: Sequence[Sequence[str]], references: Sequence[Sequence[str]]
    ) -> None:
        self._references = [list(map(normalise, each)) for each in references]
        bert, tokenizer = load_encoder(panel.bert)
        self._lookup = WordVectors(panel.vectors) if panel.vectors else _table(bert, tokenizer)
        layers = bert.config.num_hidden_layers
        spec = replace(encoder_spec(panel.bert), layer=-1 - layers // 4)  # the ninth of twelve
        baseline = _BASELINE * (panel.bert.removeprefix("google-bert/") == DEFAULT_JUDGE)
        encoder = cached_encoder(bert, tokenizer, spec, "fp32")
        self._bertscore = BertScore(encoder, self._references, baseline)
        self._ruber = _Ruber(panel.ruber, histories) if panel.ruber else None

    def scores(self, items: Sequence[int], replies: Sequence[str]) -> dict[str, np.ndarray]:
        """By metric, in percent: how good each reply is in the context with that number."""
        plain = list(map(normalise, replies))
        found = embedding_scores(plain, [self._references[item] for item in items], self._lookup)
        found["BERTScore"] = self._bertscore.scores(items, plain)
        if self._ruber:
            found["BERT-RUBER"] = self._ruber.scores(items, replies)
        return found


def judges_of(trials: Sequence[Trial], panel: Panel) -> Judges:
    """Every reply is judged against the history as it really was."""
    histories = [[turn.text for turn in trial.history] for trial in trials]
    return Judges(panel, histories, [trial.references for trial in trials])


class _Ruber:
    def __init__(self, folder: Path, histories: Sequence[Sequence[str]]) -> None:
        self._model, source, identity = load_ruber(folder)
        bert, tokenizer = load_encoder(source)
        if weights_identity(bert) != identity:
            raise DialogxError(
                f"{source} has changed since {folder} was trained on it. Train that again."
            )
        self._encoder = cached_encoder(bert, tokenizer, encoder_spec(source), "int8")
        self._vectors: dict[str, np.ndarray] = {}
        self._of([turn for history in histories for turn in history])
        self._queries = np.array([query(self._of(history)) for history in histories])

    @torch.no_grad()
    def scores(self, items: Sequence[int], replies: Sequence[str]) -> np.ndarray:
        given = torch.from_numpy(self._queries[list(items)]), torch.from_numpy(self._of(replies))
        return 100 * self._model.logits(*given).sigmoid().numpy()

    def _of(self, texts: Sequence[str]) -> np.ndarray:
        if new := [text for text in dict.fromkeys(texts) if text not in self._vectors]:
            with progress("BERT-RUBER", len(new), "text") as bar:
                for page in (new[start : start + _PAGE] for start in range(0, len(new), _PAGE)):
                    encoded = self._encoder.turns([Message(role="user", text=t) for t in page])
                    self._vectors.update(zip(page, (e.vector for e in encoded), strict=True))
                    bar.update(len(page))
        return np.array([self._vectors[text] for text in texts])


def _table(bert: Any, tokenizer: Any) -> Lookup:
    """A word is the mean of its pieces. The rows share one large direction, which is removed."""
    table = bert.get_input_embeddings().weight.detach().numpy()
    table = table - table.mean(0)

    def lookup(words: set[str]) -> dict[str, np.ndarray]:
        pieces = {word: tokenizer.encode(word, add_special_tokens=False) for word in words}
        known = {w: ids for w, ids in pieces.items() if ids and tokenizer.unk_token_id not in ids}
        return {word: table[ids].mean(0) for word, ids in known.items()}

    return lookup
