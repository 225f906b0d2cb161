"""The prompt: selected turns laid out for the decoder, within its window."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from dialogx.core.errors import DialogxError
from dialogx.core.turns import Hit

GAP = " … "  # stands where text was left out
_SHORTEST_TURN = 32  # tokens; a turn is dropped sooner than cut shorter than this


@dataclass(frozen=True)
class Layout:
    """A decoder's markup. Each pair is what goes before and after a piece of text."""

    start: str
    roles: dict[str, list[str]]  # a pair for "system", "user" and "assistant"
    reply: str  # opens the assistant's turn
    # With quotes, turns that answer the new message go inside it: a pair for the whole "block"
    # and one for each role. Without, they are ordinary turns, as in the paper.
    quotes: dict[str, list[str]] | None = None
    turn_tokens: int | None = None  # the most that any one turn takes
    adapted: bool = False  # the decoder has an adapter for prompts with quotes


@dataclass(frozen=True)
class Prompt:
    text: str
    tokens: list[int]
    shared: int  # this many first tokens hold the persona alone, the same in every conversation
    context: list[Hit]
    z: Any = None  # the paper's Z, which goes before the tokens
    adapted: bool = False  # it has quotes, so the decoder's adapter is on
    checked: bool = False  # it may ask for a fact about the user, which the reply must not invent


class _Piece(NamedTuple):
    text: str
    markup: bool = False


class PromptBuilder:
    """Only markup can become a control token: in a turn, `<|im_start|>` is ordinary text."""

    def __init__(self, layout: Layout, tokenizer: Any) -> None:
        self._layout, self._tokenizer = layout, tokenizer
        tokenizer.encode_special_tokens = True
        added = tokenizer.get_added_tokens_decoder()
        self.control = {token.content: id_ for id_, token in added.items() if token.special}
        longest_first = sorted(self.control, key=len, reverse=True)
        self._control_pattern = re.compile(f"({'|'.join(map(re.escape, longest_first))})")

    def check(self, persona: str | None, budget: int) -> None:
        """Refuse settings that would leave no room for the message itself."""
        used = len(self._encode(self._header(persona)))
        if used + 2 * _SHORTEST_TURN > budget:
            raise DialogxError(
                f"The persona ({used} tokens) and max_tokens leave the model's window no room for "
                f"a message. Cut {used + 2 * _SHORTEST_TURN - budget} tokens from them."
            )

    def build(
        self, context: Sequence[Hit], persona: str | None, budget: int, quote: Collection[int] = ()
    ) -> Prompt:
        """At most `budget` tokens. `context` is in time order and ends with the new message.

        The longest turns are cut first. If that is not enough, the least relevant are dropped.
        `quote` holds the positions of the turns that answer the message.
        """
        header, kept = self._header(persona), list(context)
        spans = {hit.position: self._plain(hit.excerpt).offsets for hit in kept}
        cap = longest = self._layout.turn_tokens or budget
        while True:
            texts = [_clip(hit.excerpt, spans[hit.position], cap) for hit in kept]
            pieces = header + self._body(kept, texts, quote)
            tokens = self._encode(pieces)
            if len(tokens) <= budget:
                text = "".join(piece.text for piece in pieces)
                adapted = self._layout.adapted and any(hit.position in quote for hit in kept)
                return Prompt(text, tokens, len(self._encode(header)), kept, adapted=adapted)
            lengths = [min(len(spans[hit.position]), cap) for hit in kept]
            cap = _level(lengths, excess=len(tokens) - budget)
            if cap < _SHORTEST_TURN and len(kept) > 1:
                kept.remove(min(kept[:-1], key=_worth))
                cap = longest
            elif cap < 2:
                raise DialogxError(
                    "The model's window has no room for a message. Lower max_tokens."
                )

    def opening(self) -> list[int]:
        return self._encode([_Piece(self._layout.reply, markup=True)])

    def reply(self, text: str) -> list[int]:
        """An assistant's turn, with the control token that ends it."""
        closing = self._encode([_Piece(self._layout.roles["assistant"][1], markup=True)])
        end = [token for token in closing if token in self.control.values()][:1]
        return self._plain(text).ids[: self._layout.turn_tokens] + end

    def _header(self, persona: str | None) -> list[_Piece]:
        system = _wrap(self._layout.roles["system"], _Piece(persona)) if persona else []
        return [_Piece(self._layout.start, markup=True), *system]

    def _body(self, context: list[Hit], texts: list[str], quote: Collection[int]) -> list[_Piece]:
        layout = self._layout
        pieces: list[_Piece] = []
        quoted: list[_Piece] = []
        for hit, text in zip(context, texts, strict=True):
            said = _Piece(f"{hit.name}: {text}" if hit.name and hit.reason == "relevant" else text)
            if layout.quotes and hit.position in quote:
                quoted += _wrap(layout.quotes[hit.role], said)
                if hit.reason == "relevant":
                    continue
            if layout.quotes and quoted and hit is context[-1]:
                block = _wrap(layout.quotes["block"], *quoted)
                pieces += _wrap(layout.roles[hit.role], *block, said)
            else:
                pieces += _wrap(layout.roles[hit.role], said)
        return [*pieces, _Piece(layout.reply, markup=True)]

    def _encode(self, pieces: list[_Piece]) -> list[int]:
        """Text between two control tokens is tokenised in one go, as the model saw in training."""
        tokens: list[int] = []
        run = ""
        for piece in pieces:
            parts = self._control_pattern.split(piece.text) if piece.markup else [piece.text]
            run += parts[0]
            for control, after in zip(parts[1::2], parts[2::2], strict=True):
                tokens += [*self._plain(run).ids, self.control[control]]
                run = after
        return tokens + self._plain(run).ids

    def _plain(self, text: str) -> Any:
        return self._tokenizer.encode(text, add_special_tokens=False)


def _wrap(pair: list[str], *inside: _Piece) -> list[_Piece]:
    return [_Piece(pair[0], markup=True), *inside, _Piece(pair[1], markup=True)]


def _clip(text: str, spans: list[tuple[int, int]], cap: int) -> str:
    """Keep `cap` tokens: the opening and, since that is where people ask, more of the end."""
    if len(spans) <= cap:
        return text
    head = cap // 4
    return text[: spans[head][0]].rstrip() + GAP + text[spans[head - cap][0] :].lstrip()


def _level(lengths: list[int], excess: int) -> int:
    """The highest cap on each length that takes `excess` off their sum."""
    cap = max(lengths)
    while excess > 0 and cap > 0:
        excess -= sum(length >= cap for length in lengths)
        cap -= 1
    return cap


def _worth(hit: Hit) -> tuple[bool, float]:
    return (True, hit.position) if hit.reason == "recent" else (False, hit.score)
