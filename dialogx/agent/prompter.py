"""A bundle's prompts, the same in serving, training and evaluation."""

from collections.abc import Sequence
from pathlib import Path

from dialogx.agent.grounding import Grounds, grounds
from dialogx.agent.runtime import open_tokenizer
from dialogx.core.manifest import DECODER
from dialogx.core.prompt import Layout, Prompt, PromptBuilder
from dialogx.core.settings import Settings
from dialogx.core.turns import Hit


class Prompter:
    def __init__(self, folder: Path, layout: Layout, window: int) -> None:
        self.tokenizer = open_tokenizer(folder, DECODER)
        self._builder = PromptBuilder(layout, self.tokenizer)
        self._adapted = layout.adapted
        self._window = window - 1  # one place is Z's
        self.stop = frozenset(self._builder.control.values())

    def check(self, settings: Settings) -> None:
        self._builder.check(settings.persona, self._window - settings.max_tokens)

    def grounds(self, context: Sequence[Hit], settings: Settings, lookup: bool = False) -> Grounds:
        return grounds(context, settings.answer_score, self._adapted, lookup)

    def build(self, context: Sequence[Hit], settings: Settings, lookup: bool = False) -> Prompt:
        quote = self.grounds(context, settings, lookup).quoted
        budget = self._window - settings.max_tokens
        return self._builder.build(context, settings.persona, budget, quote)

    def bare_reply(self, text: str) -> list[int]:
        """`text` as a reply, after just the markup that opens one."""
        return self._builder.opening() + self._builder.reply(text)

    def reply_tokens(self, prompt: Prompt, text: str) -> list[int]:
        """`text` as the decoder would write it after `prompt`, as far as there is room."""
        return self._builder.reply(text)[: self._window - len(prompt.tokens)]
