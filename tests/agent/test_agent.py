import sqlite3
from contextlib import closing

import pytest

from dialogx import Agent, DialogxError
from dialogx.agent.encoder import Encoder
from dialogx.core.settings import PARTS
from dialogx.core.turns import MAX_TEXT_CHARS, Chat, Message
from dialogx.db.audit import Audit

FACT, QUESTION = "My cat is called Miso.", "What is my cat called?"


def small_talk(agent, name, turns):
    for index in range(turns):
        agent.add(name, f"Weather report number {index}.", role=("user", "assistant")[index % 2])


def transcript(agent, name):
    return [turn["text"] for turn in Audit(agent.database).transcript(name)]


def ranking(agent, name="ana"):
    return [(hit.position, round(hit.score, 3)) for hit in agent.recall(name, QUESTION, k=5)]


@pytest.fixture
def encoded(monkeypatch):
    """The texts that have been through the encoder as turns."""
    seen, turns = [], Encoder.turns
    monkeypatch.setattr(
        Encoder, "turns", lambda e, ms: seen.extend(m.text for m in ms) or turns(e, ms)
    )
    return seen


@pytest.mark.parametrize("bundle", ["gpt2", "llama", "int8", "cuda", "tensorrt"])
def test_a_reply_reaches_back_after_a_restart_and_logs_why(tiny, any_db, bundle):
    with Agent(any_db, tiny / bundle) as agent:
        assert agent.add("ana", FACT) == 1
        small_talk(agent, "ana", 100)
    with Agent(any_db, tiny / bundle, top_k=2, last_m=2, max_tokens=12) as agent:
        reply = agent.reply("ana", QUESTION)
        log = Audit(agent.database).why(reply.id)
    assert [hit.reason for hit in reply.context] == ["relevant", "relevant", "recent", "message"]
    assert [reply.context[i].position for i in (0, 2, 3)] + [reply.position] == [1, 101, 102, 103]
    assert (log["text"], log["message"]) == (reply.text, QUESTION)
    assert (log["model"], log["settings"]["top_k"]) == (agent.manifest.fingerprint, 2)
    assert FACT in log["prompt"]
    assert 64 <= len(log["candidates"]) <= 65
    selected = {
        c["position"]: (c["selected"], c["parts"]) for c in log["candidates"] if c["selected"]
    }
    assert selected == {hit.position: (hit.reason, hit.parts) for hit in reply.context[:-1]}


def test_recall_is_best_first_sums_its_parts_and_stores_nothing(agent):
    small_talk(agent, "ana", 6)
    agent.add("ana", FACT)
    hits = agent.recall("ana", "cat's name", k=99)
    assert (hits[0].position, hits[0].text, len(hits), agent.length("ana")) == (7, FACT, 7, 7)
    assert [hit.score for hit in hits] == sorted((hit.score for hit in hits), reverse=True)
    assert all(hit.score == pytest.approx(sum(hit.parts[part] for part in PARTS)) for hit in hits)
    paper = agent.recall("ana", "cat's name", weights={"prediction": 1})
    assert all(hit.score == hit.parts["prediction"] != 0 for hit in paper)


def test_conversations_never_touch(agent):
    agent.add("ana", FACT)
    small_talk(agent, "ana", 5)
    before = ranking(agent)
    for _ in range(5):
        agent.add("bo", "My cat is called Rex.")
    assert "Miso" not in Audit(agent.database).why(agent.reply("bo", QUESTION).id)["prompt"]
    assert ranking(agent) == before
    assert agent.forget("bo") == 7
    assert ranking(agent) == before


def test_scores_are_the_same_live_reloaded_and_rebuilt_from_text(agent, tiny, encoded):
    agent.add("ana", FACT)
    for _ in range(3):
        small_talk(agent, "ana", 47)
        live = ranking(agent)
    encoded.clear()
    with Agent("chats.db", tiny / "gpt2") as same_encoder:
        assert (ranking(same_encoder), encoded) == (live, [])
    with Agent("chats.db", tiny / "int8") as other_encoder:
        assert ranking(other_encoder)[0][0] == 1
        assert encoded == transcript(agent, "ana")
    with Agent("chats.db", tiny / "llama") as back:
        assert ranking(back) == live


def test_only_new_turns_are_encoded(agent, encoded):
    replies = [agent.reply("ana", text).text for text in "ab"]
    assert encoded == ["a", replies[0], "b", replies[1]]


def test_another_process_writing_and_erasing_is_seen_at_once(agent, tiny):
    agent.add("ana", FACT)
    ranking(agent)
    with Agent("chats.db", tiny / "llama") as other:
        other.add("ana", "Hello")
        assert len(ranking(agent)) == 2
        other.forget("ana")
        small_talk(other, "ana", 2)
    assert FACT not in [hit.text for hit in agent.recall("ana", QUESTION)]


def test_forget_leaves_no_row_and_no_byte(agent, tmp_path):
    agent.add("ana", FACT)
    small_talk(agent, "ana", 70)
    agent.reply("ana", QUESTION)
    agent.forget("ana")
    assert not any(b"Miso" in path.read_bytes() for path in tmp_path.glob("chats.db*"))
    with closing(sqlite3.connect("chats.db")) as connection:
        for table in ("conversations", "turns", "vectors", "gru_states", "replies", "scores"):
            assert connection.execute(f"SELECT count(*) FROM dialogx_{table}").fetchone() == (0,)


def test_a_reply_under_way_does_not_bring_an_erased_conversation_back(agent):
    agent.add("ana", FACT)
    stream = agent.stream("ana", QUESTION)
    agent.forget("ana")
    with pytest.raises(DialogxError, match="erased during the reply"):
        list(stream)
    assert agent.length("ana") == 0


@pytest.mark.parametrize("settings", [{}, {"beams": 3}, {"temperature": 1.5, "seed": 1}])
def test_streamed_pieces_join_up_to_the_stored_reply(agent, settings):
    stream = agent.stream("ana", "Hello", min_tokens=30, **settings)
    text = "".join(stream)
    assert text == stream.reply.text == agent.reply("bo", "Hello", min_tokens=30, **settings).text
    assert transcript(agent, "ana") == ["Hello", text]


def test_an_abandoned_stream_keeps_what_was_read(agent):
    piece = next(agent.stream("ana", "Hello", min_tokens=30))
    assert transcript(agent, "ana") == ["Hello", piece]
    assert Audit(agent.database).why()["ending"] == "interrupted"


@pytest.mark.parametrize(("asked_before", "repeats"), [("Something else", False), ("Hello", True)])
def test_a_copy_of_an_earlier_reply_is_refused_unless_asked_the_same(
    agent, monkeypatch, asked_before, repeats
):
    stuck = "You should check your tyres."

    def attempt(self, prompt, settings, _conversation, refused):
        yield from ["Other."] if refused else [stuck[:5], stuck[5:]]
        return "stop"

    monkeypatch.setattr("dialogx.agent.writer.Writer._attempt", attempt)
    agent.add("ana", asked_before)
    agent.add("ana", stuck, role="assistant")
    assert "".join(agent.stream("ana", "Hello")) == (stuck if repeats else "Other.")


@pytest.mark.parametrize(
    "text",
    [
        "🐈\u200d⬛",
        "a\0b",
        "\0",
        "猫叫味噌",
        "???",
        '"x" AND (y* OR NEAR',
        "<|endoftext|>",
        "[SEP]",
        "{0} %s",
    ],
)
def test_odd_text_is_plain_text(agent, text):
    small_talk(agent, "ana", 2)
    assert agent.reply("ana", text).text.strip()
    assert transcript(agent, "ana")[2] == text
    assert len(agent.recall("ana", text)) == 4


@pytest.mark.parametrize("place", [0, 500, 1000])
def test_a_fact_anywhere_in_a_long_message_reaches_the_decoder(agent, place):
    sentences = [f"The weather was dull on day {day}." for day in range(1000)]
    text = " ".join([*sentences[:place], FACT, *sentences[place:]])
    agent.reply("ana", text)
    small_talk(agent, "ana", 20)
    assert agent.recall("ana", QUESTION)[0].text == text
    assert FACT in Audit(agent.database).why(agent.reply("ana", QUESTION).id)["prompt"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: a.reply("ana", " \n\t"), "empty or blank"),
        (lambda a: a.stream("ana", ""), "empty or blank"),
        (lambda a: a.add("ana", None), "must be a string"),
        (lambda a: a.add("ana", "\ud800"), "not valid Unicode"),
        (lambda a: a.add("ana", "x" * (MAX_TEXT_CHARS + 1)), "limit is 200,000"),
        (lambda a: a.add("ana", "Hi", role="narrator"), "Unknown role"),
        (lambda a: a.add("", "Hi"), "conversation id is empty"),
        (lambda a: a.reply("ana", "Hi", beam=2), "Did you mean 'beams'"),
        (lambda a: a.reply("ana", "Hi", max_tokens=1000), "no room"),
        (lambda a: a.recall("ana", "Hi", k=0), "k must be"),
        (lambda a: a.recall("ana", "Hi"), "no conversation 'ana'"),
        (lambda a: a.state("ana"), "no conversation 'ana'"),
        (lambda a: a.forget("ana"), "no conversation 'ana'"),
        (lambda a: a.import_chats([Chat("ana", [Message(role="user", text="")])]), "empty"),
    ],
)
def test_bad_input_stores_nothing(agent, call, message):
    with pytest.raises(DialogxError, match=message):
        call(agent)
    assert list(Audit(agent.database).conversations()) == []


def test_chats_imported_together_score_as_each_does_alone(agent):
    def chat(name, n):
        return Chat(name, [Message(role="user", text=f"cat {n} is {at}") for at in range(n)])

    agent.import_chats(chat(f"all {n}", n) for n in range(1, 70, 4))
    for n in 1, 29, 61, 65:
        agent.import_chats([chat(f"one {n}", n)])
        together, alone = (agent.recall(f"{how} {n}", "my cat") for how in ("all", "one"))
        assert [(h.text, h.score) for h in together] == [(h.text, h.score) for h in alone]
