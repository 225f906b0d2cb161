"""The settings of a reply. A bundle supplies the defaults; callers override them by keyword."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any

from dialogx.core.errors import DialogxError
from dialogx.core.turns import check_text

# The named parts of a relevance score; docs/relevance.md defines each.
PARTS = (
    "prediction", "meaning", "words", "neighbours", "recency", "speaker", "question", "correction",
)  # fmt: skip
PAPER_WEIGHTS = {"prediction": 1.0}
UNTOLD = "I can't find that in our conversation."
MOST_TURNS, MOST_BEAMS, MOST_TOKENS = 64, 16, 1024

_RANGES: dict[str, tuple[type, float, float]] = {
    "top_k": (int, 0, MOST_TURNS),
    "last_m": (int, 1, MOST_TURNS),
    "beams": (int, 1, MOST_BEAMS),
    "min_tokens": (int, 0, MOST_TOKENS),
    "max_tokens": (int, 1, MOST_TOKENS),
    "no_repeat": (int, 0, 32),
    "temperature": (float, 0, 5),
    "answer_score": (float, -1000, 1000),
    "grounding": (float, 0, 10),
    "length_penalty": (float, -5, 5),
}


@dataclass(frozen=True)
class Settings:
    """The field defaults are the paper's (section 4.2)."""

    top_k: int = 2
    last_m: int = 2  # counts the message being answered
    beams: int = 5
    min_tokens: int = 11
    max_tokens: int = 40
    length_penalty: float = 0.1
    paper_search: bool = False  # every beam may end at every step, however unlikely its ending
    z: bool = True  # the decoder reads Z first, if it was trained to
    temperature: float = 0.0
    seed: int | None = None
    no_repeat: int = 0  # length of the token runs that a reply may not repeat; 0 is off
    answer_score: float = 7.0  # from this score, a turn may answer a question and is quoted
    grounding: float = 0.0  # nats added to the words of the best such turn
    whole_sentences: bool = False  # past half of max_tokens, stop at the next sentence end
    persona: str | None = None
    untold: str | None = None  # said in place of a fact about the user that no turn holds
    weights: dict[str, float] = field(default_factory=PAPER_WEIGHTS.copy)

    def __post_init__(self) -> None:
        for name, limits in _RANGES.items():
            self._keep(name, check_number(name, getattr(self, name), *limits))
        if self.seed is not None:
            self._keep("seed", check_number("seed", self.seed, int, 0, 2**63 - 1))
        for name in ("persona", "untold"):
            if getattr(self, name) not in (None, ""):
                check_text(getattr(self, name), name)
        for name in ("whole_sentences", "paper_search", "z"):
            if not isinstance(getattr(self, name), bool):
                raise DialogxError(f"{name} must be True or False.")
        if not isinstance(self.weights, Mapping):
            raise DialogxError("weights must map parts to numbers, like {'prediction': 1}.")
        check_names(self.weights, PARTS, "relevance part")
        weights = {
            part: check_number(f"The weight of {part}", weight, float, 0, 100)
            for part, weight in self.weights.items()
        }
        self._keep("weights", weights)
        if self.min_tokens > self.max_tokens:
            raise DialogxError(
                f"min_tokens ({self.min_tokens}) is above max_tokens ({self.max_tokens}). "
                "Lower the first or raise the second."
            )
        if self.temperature and self.beams > 1:
            raise DialogxError("Sampling follows one hypothesis. Use temperature=0 or beams=1.")

    def _keep(self, name: str, value: object) -> None:
        object.__setattr__(self, name, value)

    def override(self, given: Mapping[str, Any]) -> "Settings":
        """These settings with `given` applied. A default gives way to a value that rules it out."""
        check_names(given, [each.name for each in fields(self)], "setting")
        numbers = {
            name: check_number(name, value, *_RANGES[name])
            for name, value in given.items()
            if name in _RANGES
        }
        implied = {
            "min_tokens": min(self.min_tokens, numbers.get("max_tokens", self.min_tokens)),
            "max_tokens": max(self.max_tokens, numbers.get("min_tokens", 0)),
            "beams": 1 if numbers.get("temperature") else self.beams,
            "temperature": 0.0 if numbers.get("beams", 1) > 1 else self.temperature,
        }
        return replace(self, **{**implied, **given})


def check_number(name: str, value: Any, kind: type, low: float, high: float) -> Any:
    """Return `value` as a plain int or float, if it is one and lies in the range."""
    accepted, noun = (Integral, "a whole number") if kind is int else (Real, "a number")
    is_number: bool = isinstance(value, accepted) and not isinstance(value, bool)
    if not is_number or not low <= value <= high:
        raise DialogxError(f"{name} must be {noun} from {low:,} to {high:,}, not {value!r}.")
    return kind(value)


def check_names(given: Collection[str], known: Collection[str], what: str) -> None:
    for name in given:
        if name not in known:
            close = difflib.get_close_matches(str(name), known, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"Choose from {', '.join(known)}."
            raise DialogxError(f"Unknown {what} {name!r}. {hint}")
