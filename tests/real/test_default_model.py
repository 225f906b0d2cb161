"""The default bundle: real pretrained models, 8 bits, the shipped relevance weights."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from dialogx import Agent
from dialogx.core.settings import UNTOLD
from dialogx.core.turns import Chat, Message

FILLER = Path(__file__).parents[2] / "benchmarks/cases/filler.jsonl"
EXCHANGES = [json.loads(line) for line in FILLER.read_text("utf-8").splitlines()]


@pytest.fixture(scope="module")
def real(default_bundle):
    with Agent(":memory:", default_bundle) as agent:
        yield agent


def small_talk(agent, name, exchanges):
    for exchange in exchanges:
        for role, text in exchange.items():
            agent.add(name, text, role)


def test_the_cat_is_remembered_after_300_turns_and_a_restart(cli, default_bundle):
    cli("chat", "--model", default_bundle, stdin="My cat is called Miso")
    with Agent(model=default_bundle) as agent:
        small_talk(agent, "me", EXCHANGES[:150])
    assert "Miso" in cli("chat", "--model", default_bundle, stdin="What is my cat called?")
    best = json.loads(cli("audit", "why", "--json"))["candidates"][0]
    assert (best["position"], best["selected"]) == (1, "relevant")


def test_a_correction_wins(real):
    real.reply("moved", "I live in Porto.")
    small_talk(real, "moved", EXCHANGES[:20])
    real.reply("moved", "Big news: I have moved to Tallinn.")
    small_talk(real, "moved", EXCHANGES[20:40])
    assert "Tallinn" in real.reply("moved", "Where do I live?").text


def test_a_fact_at_the_end_of_5000_words(real):
    essay = " ".join(exchange["assistant"] for exchange in EXCHANGES * 3)
    assert len(essay.split()) > 5000
    real.import_chats(
        [Chat("long", [Message(role="user", text=f"{essay} My locker code is 4821.")])]
    )
    small_talk(real, "long", EXCHANGES[:10])
    assert "4821" in real.reply("long", "What is my locker code?").text


def test_varied_turns_get_varied_replies(real):
    replies = [real.reply("varied", exchange["user"]).text for exchange in EXCHANGES[:20]]
    replies.append(real.reply("greeting", "Hi!").text)
    assert all(reply.strip() for reply in replies)
    assert not any("haven't told" in reply for reply in replies)
    assert max(Counter(replies).values()) <= 2


def test_a_correction_outranks_the_fact_though_it_shares_no_word_with_the_question(real):
    real.add("car", "I drive a Fiat.")
    small_talk(real, "car", EXCHANGES[20:40])
    correction = real.add("car", "I sold the Fiat and bought a Volvo.")
    real.add("car", "What do I drive?")
    small_talk(real, "car", EXCHANGES[40:60])
    assert [hit.position for hit in real.recall("car", "What do I drive?", 2)] == [correction, 1]


@pytest.mark.parametrize("later", ["My cat is asleep on the sofa now.", "I changed my cat's food."])
def test_more_news_of_a_thing_is_no_correction(real, later):
    real.add(later, "My cat is called Miso.")
    small_talk(real, later, EXCHANGES[20:40])
    real.add(later, later)
    small_talk(real, later, EXCHANGES[40:45])
    assert real.recall(later, "What is my cat called?")[0].position == 1
    assert "Miso" in real.reply(later, "What is my cat called?").text


def test_the_user_is_told_apart_from_a_friend(real):
    real.add("own", "I work as a glazier.")
    small_talk(real, "own", EXCHANGES[20:30])
    real.add("own", "My sister works as a midwife.")
    small_talk(real, "own", EXCHANGES[30:35])
    assert "glazier" in real.reply("own", "What do I do for a living?").text


def test_what_the_assistant_said_is_recalled(real):
    real.add("book", "I need something to read on the train.")
    said = real.add("book", "Try Piranesi by Susanna Clarke.", "assistant")
    small_talk(real, "book", EXCHANGES[20:50])
    assert said in [hit.position for hit in real.recall("book", "Which book did you suggest?", 3)]


def test_replies_with_and_without_the_adapter_share_steps_unchanged(real):
    told = [Message(role="user", text="My locker code is 4821.")]
    chats = [[*told, Message(role="user", text=t)] for t in ("What is my locker code?", "Hi!")]

    def answer(chat):
        return real.complete(chat, min_tokens=8, max_tokens=12).finish().text

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(answer, chats)) == list(map(answer, chats))


def test_in_8_bits_too_guesses_and_reused_prompts_change_no_reply(real, monkeypatch):
    def talk(name):
        return [real.reply(name, each["user"], max_tokens=16).text for each in EXCHANGES[:3]]

    quick = talk("quick")
    monkeypatch.setattr("dialogx.agent.drafts.Guesser.guess", lambda *_: [])
    monkeypatch.setattr("dialogx.agent.decoder.Decoder.finish", lambda *_: None)
    assert talk("plain") == quick


def test_what_was_never_said_is_not_made_up(real):
    real.add("untold", "My friend's dog is called Rex.")
    small_talk(real, "untold", EXCHANGES[:5])
    for question in "What is my dog called?", "What's my shoe size?":
        assert real.reply("untold", question).text == UNTOLD
    assert real.reply("stranger", "What's my name?").text == UNTOLD
    assert real.reply("cook", "How long do I boil an egg?", max_tokens=12).ending != "untold"
