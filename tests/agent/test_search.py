from collections import Counter

import numpy as np
import pytest

from dialogx.agent.search import Rules, search
from dialogx.core.settings import Settings

STOP = 0


class Table:
    """A model given as a function from the tokens so far to probabilities."""

    def __init__(self, probabilities):
        self.probabilities, self.rows, self.steps = probabilities, [()], 0

    def first(self, k):
        self.steps += 1
        scores = np.log([self.probabilities(row) for row in self.rows])
        ids = np.argsort(-scores, kind="stable")[:, :k]
        return np.take_along_axis(scores, ids, 1), ids

    def step(self, parents, tokens, k):
        self.rows = [(*self.rows[p], token) for p, token in zip(parents, tokens, strict=True)]
        return self.first(k)


def run(probabilities, prompt=(), never_first=(), **given):
    settings = Settings(**{"beams": 1, "min_tokens": 0, "max_tokens": 9} | given)
    return list(
        search(Table(probabilities), settings, Rules(settings, [STOP], prompt, never_first))
    )


def test_beams_find_what_greedy_search_misses():
    table = {(): [0.01, 0.55, 0.44], (1,): [0.4, 0.3, 0.3], (2,): [0.98, 0.01, 0.01]}
    assert run(lambda row: table.get(row, [0.98, 0.01, 0.01])) == [1]
    assert run(lambda row: table.get(row, [0.98, 0.01, 0.01]), beams=2) == [2]


def test_length_limits_and_the_first_token():
    assert run(lambda _: [0.7, 0.2, 0.1], min_tokens=3) == [1, 1, 1]
    assert run(lambda _: [0.1, 0.2, 0.7], max_tokens=2, never_first=[2]) == [1, 2]


def test_a_loop_is_broken_but_a_long_number_is_copied():
    assert run(lambda _: [0.3, 0.6, 0.1], no_repeat=3) == [1, 1, 1]
    assert run(lambda _: [0.3, 0.6, 0.1], prompt=[2, *[1] * 6], no_repeat=3) == [1] * 6


def test_sampling_draws_from_the_tempered_distribution():
    def draw(seed):
        return run(lambda _: [1e-9, 0.75, 0.25], temperature=0.5, max_tokens=1, seed=seed)[0]

    assert Counter(map(draw, range(2000)))[1] / 2000 == pytest.approx(0.9, abs=0.02)
    assert list(map(draw, range(50))) == list(map(draw, range(50)))


def test_a_token_comes_out_before_the_next_step_is_run():
    model, settings = Table(lambda _: [0.1, 0.9]), Settings(beams=1)
    next(search(model, settings, Rules(settings, [STOP])))
    assert model.steps == 1


def by_the_paper(probabilities, beams, least, most, penalty):
    """The authors' rule, over the whole vocabulary and with no early stop."""
    live, ended = [(0.0, ())], []
    for length in range(most):
        grown = []
        for score, tokens in live:
            log_p = np.log(probabilities(tokens))
            if length >= least:
                ended.append(((score + log_p[STOP]) / (length + 1) ** penalty, tokens))
            grown += [(score + log_p[token], (*tokens, token)) for token in range(1, len(log_p))]
        live = sorted(grown, reverse=True)[:beams]
    return list(max(ended)[1])


class Watching(Table):
    """Gives the stop token after the k likeliest, as the decoder does for the paper's search."""

    def first(self, k):
        scores, ids = super().first(k)
        stops = np.log([[self.probabilities(row)[STOP]] for row in self.rows])
        return np.hstack([scores, stops]), np.hstack([ids, np.full(stops.shape, STOP)])


@pytest.mark.parametrize(("beams", "penalty"), [(1, 0.1), (5, 0.1), (3, 1.0), (3, -0.5)])
def test_the_papers_search_equals_its_rule_by_brute_force(beams, penalty):
    settings = Settings(
        beams=beams, min_tokens=3, max_tokens=10, length_penalty=penalty, paper_search=True
    )
    unlike_the_usual = 0
    for seed in range(25):

        def probabilities(row, seed=seed):
            return np.random.default_rng([seed, *row]).dirichlet(np.full(20, 0.3))

        found = list(search(Watching(probabilities), settings, Rules(settings, [STOP])))
        assert found == by_the_paper(probabilities, beams, 3, 10, penalty)
        unlike_the_usual += found != run(probabilities, **vars(settings) | {"paper_search": False})
    assert unlike_the_usual
