import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dialogx.agent.decoder import Decoder
from dialogx.agent.drafts import Drafted, Guesser, build_table
from dialogx.agent.search import Rules, search
from dialogx.core.manifest import read_manifest
from dialogx.core.settings import Settings


@pytest.fixture(scope="module", params=["gpt2", "llama"])
def decoder(request, tiny):
    return Decoder(tiny / request.param, read_manifest(tiny / request.param).decoder, "cpu")


def reply(steps, prompt, length):
    chosen = Settings(beams=1, min_tokens=length, max_tokens=length, no_repeat=3)
    return list(search(steps, chosen, Rules(chosen, [0], prompt)))


@settings(max_examples=20)
@given(st.lists(st.integers(1, 700), min_size=4, max_size=9), st.sets(st.integers(0, 19)))
def test_a_reply_is_the_same_whichever_guesses_are_wrong(decoder, prompt, wrong):
    expected = reply(decoder.start(prompt, 0), prompt, 20)
    taught = [5 if at in wrong else token for at, token in enumerate(expected)]
    guesser = Guesser(build_table([prompt + taught] * 50))
    assert reply(Drafted(decoder.start(prompt, 0), guesser, 20), prompt, 20) == expected


def test_right_guesses_save_runs_and_stay_inside_the_window(decoder, monkeypatch):
    prompt = [1 + at * at % 700 for at in range(decoder.spec.window - 20)]
    expected, tree = reply(decoder.start(prompt, 0), prompt, 20), decoder.start(prompt, 0)
    ends, feed = [], tree.feed
    monkeypatch.setattr(tree, "feed", lambda t, *a: ends.append(tree.used + len(t)) or feed(t, *a))
    guesser = Guesser(build_table([prompt[-4:] + expected + [9] * 9] * 50))
    assert reply(Drafted(tree, guesser, 20), prompt, 20) == expected
    assert len(ends) <= 6
    assert max(ends) < decoder.spec.window


def test_guesses_come_from_the_prompt_and_the_table():
    assert Guesser(None).guess([1, 2, 3, 4, 5, 6, 9, 1, 2, 3], 2) == [4, 5]
    assert Guesser(None).guess([1, 2, 3, 4, 5], 9) == []
    assert Guesser(build_table([[7, 8, 5, 6]] * 9)).guess([1, 1, 7, 8], 9) == [5, 6]
