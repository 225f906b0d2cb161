"""`dialogx eval replies`: perplexity and the paper's Table 2, through an exported bundle."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dialogx.agent.agent import Agent
from dialogx.agent.replay import ABLATIONS, BASELINE, Strategy, replay
from dialogx.core.progress import progress
from dialogx.evaluation.bootstrap import compared
from dialogx.evaluation.cases import Case
from dialogx.evaluation.metrics import References


class Outcome(NamedTuple):
    """What the decoder makes of one prompt."""

    loss: float  # in nats, summed over the real reply's tokens and its end
    tokens: int
    text: str  # its own reply, if one was asked for


class Row:
    """One strategy's outcomes. Without references, only perplexity is measured."""

    def __init__(self, outcomes: Sequence[Outcome], references: References | None) -> None:
        losses, tokens, self.texts = zip(*outcomes, strict=True)
        self._losses, self._tokens = np.array(losses), np.array(tokens)
        self._scored = references.score(self.texts) if references else None

    def values(self, counts: np.ndarray) -> dict[str, float]:
        perplexity = np.exp((counts * self._losses).sum() / (counts * self._tokens).sum())
        return {"Perplexity": perplexity, **(self._scored.values(counts) if self._scored else {})}


def evaluate_replies(
    cases: Sequence[Case],
    model: Path | None = None,
    device: str = "auto",
    leaked: Sequence[bool] | None = None,
    ablations: bool = False,
    generate: bool = True,
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The figures, and a record of each context. docs/training.md describes both."""
    with Agent(":memory:", model, device) as agent:
        manifest, settings = agent.manifest, agent.settings
        own = Strategy(settings.top_k, settings.last_m, settings.z and manifest.decoder.z)
        asked = ABLATIONS if ablations else (own,)
        strategies = [each for each in asked if manifest.decoder.z or not each.z]
        outcomes = list(_outcomes(agent, cases, strategies, generate))

    places = [(number, at) for number, case in enumerate(cases) for at in case.references]
    texts = [cases[number].references[at] for number, at in places]
    references = References(texts) if generate else None
    columns = zip(strategies, zip(*outcomes, strict=True), strict=True)
    rows = {str(strategy): Row(column, references) for strategy, column in columns}

    notes, masks = [], {"all": np.ones(len(places), bool)}
    if skipped := [str(each) for each in asked if each not in strategies]:
        notes.append(
            f"This decoder was not trained with Z, so these were skipped: {'; '.join(skipped)}."
        )
    if len(cases) == 1:
        notes.append("Intervals come from drawing dialogues, so with one they have no width.")
    if leaked is not None and all(leaked):
        notes.append("Every context is in the training data, so there is no unseen subset.")
    elif leaked is not None:
        masks["unseen"] = ~np.array(leaked)
    baseline = str(BASELINE) if ablations else None
    groups = np.array([number for number, _ in places])
    figures = {
        "model": manifest.sources | {"precision": manifest.precision},
        "baseline": baseline,
        "notes": notes,
        "subsets": {name: _subset(rows, baseline, groups, mask) for name, mask in masks.items()},
    }
    records = [
        {
            "id": cases[number].chat.id,
            "position": at,
            "message": cases[number].chat.messages[at - 2].text,
            "references": texts[index],
            "leaks": None if leaked is None else leaked[index],
            "replies": {name: row.texts[index] for name, row in rows.items() if generate},
        }
        for index, (number, at) in enumerate(places)
    ]
    return figures, records


def _outcomes(
    agent: Agent, cases: Sequence[Case], strategies: Sequence[Strategy], generate: bool
) -> Iterator[list[Outcome]]:
    """For each context, one for each strategy. Early in a chat, most give the same prompt."""
    writer, settings = agent.load_decoder(), agent.settings
    with_z = {z: replace(settings, z=z) for z in (False, True)}
    with progress("Replying", sum(len(case.references) for case in cases), "context") as bar:
        for chat, positions in cases:
            encoded = agent.encoder.turns(chat.messages[: max(positions) - 1])
            for moment in replay(agent.scorer, chat.messages, encoded, settings.weights, positions):
                known: dict[tuple[int, ...], Outcome] = {}
                found = []
                for each in strategies:
                    prompt = writer.prompt(moment.context(each), with_z[each.z], moment.scores)
                    if (key := (each.z, *prompt.tokens)) not in known:
                        log_p = writer.log_probabilities(prompt, moment.reply.text)
                        text = "".join(writer.write(prompt, settings)) if generate else ""
                        known[key] = Outcome(-float(log_p.sum()), len(log_p), text)
                    found.append(known[key])
                yield found
                bar.update()


def _subset(
    rows: dict[str, Row], baseline: str | None, groups: np.ndarray, mask: np.ndarray
) -> dict[str, Any]:
    pairs = [(name, baseline) for name in rows if baseline and name != baseline]
    nested = compared({name: row.values for name, row in rows.items()}, pairs, groups, mask)
    for row in nested.values():
        if minus := row.pop("minus"):
            row["difference"] = minus[baseline]
    return {"dialogues": len(set(groups[mask])), "contexts": int(mask.sum()), "rows": nested}
