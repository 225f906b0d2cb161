"""From a prompt to the reply's text, piece by piece."""

import math
import re
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from dialogx.agent.batch import Batch
from dialogx.agent.decoder import Decoder
from dialogx.agent.drafts import Drafted, Guesser
from dialogx.agent.lookups import POSSIBLE, SURE, lookup_odds
from dialogx.agent.prompter import Prompter
from dialogx.agent.scoring import Scores
from dialogx.agent.search import Rules, Steps, search
from dialogx.agent.tree import Tree
from dialogx.agent.untold import is_invented
from dialogx.core.cues import is_remark
from dialogx.core.manifest import DECODER, DEFAULT_ENCODER, DRAFTS, ENCODER, Manifest
from dialogx.core.prompt import Prompt
from dialogx.core.settings import Settings
from dialogx.core.turns import Hit

_USUAL_TOKENS = 40  # of a reply; for a longer one the cache grows
_SHORT_CHARS = 16  # "Hello!" and "You're welcome!" may be said again
_COPY_CHARS = 60  # this much in common is a copy, however it would go on
_REFUSALS = "I'm sorry, but", "I'm sorry for the confusion", "I'm sorry for any confusion"
# Three letters before a full stop rule out "Dr.", "e.g." and "1.".
_SENTENCE_END = re.compile(r"(?:[^\W\dA-Z_]{3}\.|[!?。！？])[\"'”’)]*$")


class Writer:
    def __init__(self, folder: Path, manifest: Manifest, device: str) -> None:
        with ThreadPoolExecutor(1) as pool:  # reading the tokenizer takes a fifth as long
            opening = pool.submit(Decoder, folder, manifest.decoder, device)
            self.prompter = Prompter(folder, manifest.layout, manifest.decoder.window)
        self._decoder, self._tokenizer = opening.result(), self.prompter.tokenizer
        self._blank = np.load(folder / f"{DECODER}.blank.npy").tolist()
        self._batch = Batch(self._decoder.graph)
        self._table = np.load(folder / DRAFTS) if DRAFTS in manifest.files else None
        self._default_encoder = Path(manifest.sources[ENCODER]).name == Path(DEFAULT_ENCODER).name

    def prompt(self, context: Sequence[Hit], settings: Settings, scores: Scores) -> Prompt:
        z = self._decoder.z(scores.summary()) if settings.z and self._decoder.spec.z else None
        odds = -math.inf
        if settings.untold:
            odds = lookup_odds(
                context[-1].excerpt, scores.vector if self._default_encoder else None
            )
        prompt = self.prompter.build(context, settings, odds > SURE)
        return replace(prompt, z=z, checked=odds > POSSIBLE)

    def log_probabilities(self, prompt: Prompt, text: str) -> np.ndarray:
        """Of each token of `text`, and of its end, as the reply to `prompt`."""
        return self.scores_after(prompt, self.prompter.reply_tokens(prompt, text))

    def scores_after(self, prompt: Prompt, reply: list[int]) -> np.ndarray:
        tree = self._decoder.start(
            prompt.tokens, len(reply), prompt.shared, prompt.z, prompt.adapted
        )
        every = tree.feed(tree.pending + reply[:-1], keep=len(reply), full=True)[2]
        return every[np.arange(len(reply)), reply]

    def forget(self, conversation: str) -> None:
        self._decoder.prefixes.drop(conversation)

    def write(
        self, prompt: Prompt, settings: Settings, conversation: str | None = None
    ) -> Generator[str, None, str]:
        """Yield the reply with no space at either end, and return how it ended.

        An answer about the user is held back until it is known to come from the chat.
        """
        pieces = self._fresh(prompt, settings, conversation)
        if not (settings.untold and prompt.checked):
            return (yield from pieces)
        text = ""
        try:
            while True:
                text += next(pieces)
        except StopIteration as end:
            ending = end.value
        finally:
            pieces.close()
        if is_invented(text, prompt.context, settings):
            text, ending = settings.untold, "untold"
        yield text
        return ending

    def _fresh(
        self, prompt: Prompt, settings: Settings, conversation: str | None
    ) -> Generator[str, None, str]:
        """Small decoders like to echo a turn of the prompt, and to refuse a mere remark. So text is
        held back while it could be either, and if it is, the reply starts again on another token.
        """
        copyable = _copyable(prompt) if settings.no_repeat else []
        refusals = _REFUSALS * bool(settings.grounding and is_remark(prompt.context[-1].excerpt))
        unwanted, held = [*copyable, *refusals], ""
        with closing(self._attempt(prompt, settings, conversation, [])) as pieces:
            try:
                while (
                    any(each.startswith(held) for each in unwanted)
                    and len(held) < _COPY_CHARS
                    and held not in refusals
                ):
                    held += next(pieces)
            except StopIteration as end:
                if held not in copyable:
                    yield held
                    return end.value
            if not any(each.startswith(held) for each in unwanted):
                if held:
                    yield held
                return (yield from pieces)
        refused = self._encode(held)[:1]
        return (yield from self._attempt(prompt, settings, conversation, refused))

    def _attempt(
        self, prompt: Prompt, settings: Settings, conversation: str | None, refused: list[int]
    ) -> Generator[str, None, str]:
        stop, lean = self.prompter.stop, self.prompter.grounds(prompt.context, settings)
        favoured = [self._spell(word) for word in lean.favoured]
        shunned = [self._spell(word)[0] for word in lean.shunned]
        openings = (self._encode(word)[0] for word in lean.never_first if settings.grounding)
        never_first = {*stop, *self._blank, *refused, *openings}
        rules = Rules(settings, stop, prompt.tokens, never_first, favoured, shunned, lean.most)
        room = settings.beams * min(settings.max_tokens, _USUAL_TOKENS)
        tree = self._decoder.start(
            prompt.tokens, room, prompt.shared, prompt.z, prompt.adapted, conversation
        )
        tree.watched = list(stop) if settings.paper_search else []
        try:
            with self._steps(tree, settings) as steps:
                return (yield from self._pieces(search(steps, settings, rules), settings))
        finally:
            self._decoder.finish(tree, conversation)

    def _steps(self, tree: Tree, settings: Settings) -> AbstractContextManager[Steps]:
        if settings.beams > 1 or tree.watched:
            return nullcontext(tree)
        # What is sampled is too seldom guessed.
        alone = Drafted(
            tree, Guesser(self._table), 0 if settings.temperature else settings.max_tokens
        )
        return self._batch.seat(alone) if self._decoder.for_cpu else nullcontext(alone)

    def _pieces(self, found: Iterator[int], settings: Settings) -> Generator[str, None, str]:
        enough = max(settings.min_tokens, settings.max_tokens // 2)
        tokens: list[int] = []
        sent = text = ""
        for token in found:
            tokens.append(token)
            text = self._tokenizer.decode(tokens).lstrip()
            if (
                settings.whole_sentences
                and len(tokens) > enough
                and text[len(sent) :][:1].isspace()
                and _SENTENCE_END.search(sent)
            ):
                return "sentence"
            # Hold back trailing space, and a character whose other bytes are still to come.
            if piece := text.rstrip("\ufffd").rstrip()[len(sent) :]:
                sent += piece
                yield piece
        if not sent:
            yield text.strip() or "…"
        return "length" if len(tokens) == settings.max_tokens else "stop"

    def _encode(self, text: str) -> list[int]:
        return self._tokenizer.encode(text, add_special_tokens=False).ids

    def _spell(self, word: str) -> tuple[int, ...]:
        """Its tokens in the middle of a sentence, less any that is only the space before it."""
        ids = self._encode(f" {word}")
        return tuple(ids[ids[0] in self._blank and len(ids) > 1 :])


def _copyable(prompt: Prompt) -> list[str]:
    """The turns in the prompt, but for any that answered this very message."""
    message = prompt.context[-1]
    answers = {hit.position + 1 for hit in prompt.context if hit.text == message.text}
    return [
        h.text for h in prompt.context if h.position not in answers and len(h.text) >= _SHORT_CHARS
    ]
