"""Named sets of training settings. An option on the command line overrides its recipe's."""

from dataclasses import dataclass

from dialogx.core.manifest import DEFAULT_DECODER, DEFAULT_ENCODER
from dialogx.core.settings import check_names


@dataclass(frozen=True)
class Recipe:
    encoder: str
    relevance_epochs: float
    relevance_rate: float
    pointer: float  # the weight of the loss that says which turns the next one drew on
    decoder: str
    decoder_epochs: float
    decoder_rate: float
    as_published: bool  # the GRU's score alone, the paper's search, lower case, 64 tokens a turn


RECIPES = {
    "default": Recipe(DEFAULT_ENCODER, 6, 5e-4, 2.0, DEFAULT_DECODER, 2, 2e-5, False),
    "paper": Recipe("bert-base-uncased", 30, 5e-4, 0.0, "microsoft/DialoGPT-large", 10, 1e-5, True),
}


def recipe_named(name: str) -> Recipe:
    check_names([name], RECIPES, "recipe")
    return RECIPES[name]
