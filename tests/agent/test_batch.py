from concurrent.futures import ThreadPoolExecutor

import pytest

from dialogx import Agent
from dialogx.agent.cache import Cache
from dialogx.core.turns import Message

TEXTS = [f"Message number {n} is about {'long ' * (n * 7 % 40)}things." for n in range(24)]


def answer(agent, text):
    tokens = 5 + 9 * (len(text) % 11)  # some outgrow the shared cache, and they end apart
    stream = agent.complete([Message(role="user", text=text)], min_tokens=tokens, max_tokens=tokens)
    return stream.finish().text


@pytest.mark.parametrize("family", ["gpt2", "llama"])
def test_replies_at_once_share_steps_and_equal_replies_alone(tiny, family, monkeypatch):
    sizes, run = [], Cache.run
    monkeypatch.setattr(
        Cache,
        "run",
        lambda self, rows, *a, **k: sizes.append(len(rows.tokens)) or run(self, rows, *a, **k),
    )
    with Agent(":memory:", tiny / family, beams=1) as agent, ThreadPoolExecutor(12) as pool:
        alone = [answer(agent, text) for text in TEXTS]
        assert max(sizes) == 1
        assert list(pool.map(lambda text: answer(agent, text), TEXTS)) == alone
        assert max(sizes) > 1


def test_a_paused_or_dropped_stream_holds_nobody_up(agent):
    expected = [
        agent.reply(f"alone{n}", text, min_tokens=8).text for n, text in enumerate(TEXTS[:3])
    ]
    paused, dropped = (agent.stream(name, TEXTS[n], min_tokens=8) for n, name in enumerate("ab"))
    start, _ = next(paused), next(dropped)
    assert agent.reply("c", TEXTS[2], min_tokens=8).text == expected[2]
    dropped.close()
    assert start + "".join(paused) == expected[0]
