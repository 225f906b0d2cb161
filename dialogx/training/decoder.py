"""`dialogx train decoder`: replies from Z and the selected turns (equations 6 to 8)."""

import random
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from transformers.activations import NewGELUActivation

from dialogx.agent.prompter import Prompter
from dialogx.agent.replay import ABLATIONS, Strategy, replay, reply_positions
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import checksum
from dialogx.core.progress import progress
from dialogx.core.turns import Message
from dialogx.export.families import FAMILIES, describe
from dialogx.export.layout import layout_and_defaults
from dialogx.export.tokenizer import save_decoder_tokenizer
from dialogx.models import relevance
from dialogx.models.bag_of_words import BagOfWords
from dialogx.models.decoder import WEIGHTS, PrefixedDecoder, Tuning, save_decoder
from dialogx.models.files import replacing
from dialogx.models.pretrained import load_decoder, located, read_config
from dialogx.training.checkpoint import digest, read_saved, run_file
from dialogx.training.data import Sources, in_batches, open_scorer, read_splits

_DROPOUT = 0.2
_BAG_OF_WORDS = 0.5  # lambda in equation 8
_BATCH_TOKENS = 1024
_VALID_REPLIES = 1000  # evenly spread; more would take longer than the training between checks
# How often each of ABLATIONS is drawn, when one model is to serve them all.
_MIXTURE = (4, 1, 3, 1, 1, 4, 1, 3)


@dataclass(frozen=True)
class Options:
    decoder: str
    as_published: bool
    every_turn: bool
    top_k: int | None = None  # the family's default
    last_m: int | None = None
    z: bool = True
    ablations: bool = False
    dropout: bool = True  # the pretrained model's own


class Example(NamedTuple):
    tokens: np.ndarray  # -1 for Z if it has one, the prompt, the reply
    reply: int  # its length
    summary: np.ndarray  # [X_t; b'_{t+1}]


class DecoderLosses(nn.Module):
    def __init__(self, decoder: PrefixedDecoder, token_counts: Tensor) -> None:
        super().__init__()
        self.decoder, size = decoder, decoder.language_model.config.hidden_size
        self.bag_of_words = BagOfWords(size, token_counts, _DROPOUT) if decoder.prefix else None

    def forward(
        self, tokens: Tensor, is_reply: Tensor, replies: Tensor, summaries: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        """Rows are padded at their ends, which a causal model never looks at."""
        prefix = self.decoder.prefix
        z = prefix(summaries) if prefix else None
        hidden = self.decoder(tokens[:, :-1], z)[is_reply[:, 1:]]
        logits = self.decoder.language_model.lm_head(hidden).float()
        losses = {"lm": nn.functional.cross_entropy(logits, tokens[is_reply])}
        if self.bag_of_words and z is not None:
            losses["bow"] = self.bag_of_words(nn.functional.layer_norm(z, z.shape[1:]), replies)
        return losses, is_reply.sum()


class DecoderTask:
    name = "decoder"

    def __init__(self, options: Options, sources: Sources, out: Path) -> None:
        splits = read_inputs(options, sources)
        model, tokenizer = load_decoder(options.decoder)
        parts = describe(model)
        layout, self._settings = layout_and_defaults(
            parts.family, tokenizer, options.decoder, options.as_published
        )
        strategy = Strategy(
            self._settings.top_k if options.top_k is None else options.top_k,
            self._settings.last_m if options.last_m is None else options.last_m,
            options.z,
        )
        if not any(strategy) or (options.ablations and not options.z):
            raise DialogxError("--no-z leaves nothing to train on with these options. Drop it.")
        gru = _relevance_weights(out)
        self._tuning = Tuning(located(options.decoder), gru, *strategy, options.as_published)
        self.identity = digest(self._tuning, options.every_turn, options.ablations, splits)
        self.paces: dict[str, float] = {}
        self.loss_weights = {"lm": 1.0} | ({"bow": _BAG_OF_WORDS} if options.z else {})

        cache = out / "decoder.examples.pt"
        saved = read_saved(cache)
        if saved.get("identity") != self.identity:
            with tempfile.TemporaryDirectory() as scratch:
                save_decoder_tokenizer(tokenizer, Path(scratch), options.as_published)
                prompter = Prompter(Path(scratch), layout, parts.window)
            made = self._examples(splits, prompter, strategy, options, out)
            saved = {split: _packed(each) for split, each in made.items()}
            with replacing(cache) as partial:
                torch.save(saved | {"identity": self.identity}, partial)
        examples = {split: _unpacked(*saved[split]) for split in splits}
        self.batches = {
            split: in_batches(each, lambda example: len(example.tokens), _BATCH_TOKENS)
            for split, each in examples.items()
        }

        summaries = saved["train"][-1].float()
        decoder = PrefixedDecoder(
            _for_training(model, options), options.z * summaries.shape[1] // 2
        )
        if decoder.prefix:
            decoder.prefix.centre = summaries.mean(0)
            decoder.prefix.scale = summaries.std(0, correction=0).clamp(min=1e-3)
        said = np.concatenate([each.tokens[-each.reply :] for each in examples["train"]])
        counts = torch.from_numpy(np.bincount(said, minlength=model.config.vocab_size))
        self.model: Any = DecoderLosses(decoder, counts)

    def collate(self, batch: list[Example]) -> Sequence[Tensor]:
        rows = [(torch.from_numpy(each.tokens).long(), each.reply) for each in batch]
        is_reply = [torch.arange(len(row)) >= len(row) - reply for row, reply in rows]
        return (
            pad_sequence([row for row, _ in rows], batch_first=True),
            pad_sequence(is_reply, batch_first=True),
            pad_sequence([row[-reply:][: max(reply - 1, 1)] for row, reply in rows], True, -1),
            torch.from_numpy(np.array([each.summary for each in batch], np.float32)),
        )

    def save(self, out: Path) -> None:
        save_decoder(self.model.decoder, out, self._tuning)

    def _examples(
        self,
        splits: dict[str, list[list[Message]]],
        prompter: Prompter,
        strategy: Strategy,
        options: Options,
        out: Path,
    ) -> dict[str, list[Example]]:
        vectors, scorer = open_scorer(out, out)
        settings, draw, made = self._settings, random.Random(0), {}
        for split, chats in splits.items():
            wanted = sum(len(reply_positions(chat, options.every_turn)) for chat in chats)
            chats = chats[:: max(wanted // _VALID_REPLIES, 1)] if split == "valid" else chats
            made[split] = examples = list[Example]()
            with progress("Selecting turns", len(chats), "chat") as bar:
                for chat, encoded in zip(chats, vectors.of(chats), strict=True):
                    positions = reply_positions(chat, options.every_turn)
                    for moment in replay(scorer, chat, encoded, settings.weights, positions):
                        mixed = options.ablations and split == "train"
                        used = draw.choices(ABLATIONS, _MIXTURE)[0] if mixed else strategy
                        prompt = prompter.build(moment.context(used), settings)
                        reply = prompter.reply_tokens(prompt, moment.reply.text)
                        tokens = np.array([-1] * used.z + prompt.tokens + reply, np.int32)
                        examples.append(Example(tokens, len(reply), moment.scores.summary()))
                    bar.update()
        return made


def read_inputs(options: Options, sources: Sources) -> dict[str, list[list[Message]]]:
    """The chats by split, if they and the kind of decoder will do."""
    splits = read_splits(sources, options.every_turn)
    read_config(options.decoder, "decoder", FAMILIES)
    return splits


def has_begun(out: Path) -> bool:
    """From then on, other relevance weights in `out` would spoil the decoder's Z."""
    return (out / WEIGHTS).exists() or run_file(out, DecoderTask.name).exists()


def _relevance_weights(out: Path) -> str:
    """Z suits only the GRU that made it, so the folder keeps a copy even of the shipped one."""
    if not (out / relevance.WEIGHTS).exists():
        with replacing(out / relevance.WEIGHTS) as partial:
            shutil.copyfile(relevance.SHIPPED / relevance.WEIGHTS, partial)
    return checksum(out / relevance.WEIGHTS)


def _for_training(model: Any, options: Options) -> Any:
    """The same function, in fused operations."""
    model.set_attn_implementation("sdpa")
    for module in list(model.modules()):
        if isinstance(getattr(module, "act", None), NewGELUActivation):
            module.act = nn.GELU("tanh")
        if isinstance(module, nn.Dropout) and not options.dropout:
            module.p = 0.0
    return model


def _packed(examples: list[Example]) -> list[Tensor]:
    tokens, replies, summaries = zip(*examples, strict=True)
    arrays = np.concatenate(tokens), list(map(len, tokens)), replies, np.array(summaries, "f2")
    return [torch.as_tensor(each) for each in arrays]


def _unpacked(tokens: Tensor, lengths: Tensor, replies: Tensor, summaries: Tensor) -> list[Example]:
    rows = np.split(tokens.numpy(), lengths.cumsum(0)[:-1].tolist())
    return list(map(Example, rows, replies.tolist(), summaries.numpy()))
