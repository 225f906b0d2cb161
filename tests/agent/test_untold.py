import math

import pytest

from dialogx import Hit
from dialogx.agent.grounding import grounds
from dialogx.agent.lookups import POSSIBLE, lookup_odds
from dialogx.agent.untold import is_invented
from dialogx.core.settings import Settings

CAT = "My cat is called Miso."


def context(*texts, score=9):
    return [
        Hit(position=at, role="user", text=text, excerpt=text, score=score, parts={"correction": 0})
        for at, text in enumerate(texts, 1)
    ]


@pytest.mark.parametrize(
    ("turn", "question", "reply", "invented"),
    [
        (CAT, "What is my cat called?", "Your cat's name is Miso.", False),
        (CAT, "What is my dog called?", "Your dog is called Rex.", True),
        (CAT, "How old is my cat?", "Miso? Cats live for 15 years.", False),
        (CAT, "How old is my cat?", "Your cat Miso is 4.", True),
        (CAT, "Is my cat called Tofu?", "Yes, Tofu is indeed your cat's name!", True),
        (CAT, "Do I have a cat?", "Yes, you have a cat.", False),
        (CAT, "Do I have a dog?", "Yes, you have a dog.", True),
        (CAT, "What do I feed her?", "You could try sardines.", False),
        ("i fit windows", "what's my job", "You work on fitting windows.", False),
        ("i fit windows", "what do i play", "You play the piano.", True),
        ("My friend's cat is Rex.", "What is my cat called?", "Your cat is Rex.", True),
        ("My friend's cat is Rex.", "What's my friend's cat called?", "You said Rex.", False),
        ("My sister gave me a kayak.", "What did I get?", "You got a kayak.", False),
        (CAT, "What is my dog called?", "Your dog is called Miso.", True),
        (CAT, "What is my pet called?", "Your pet is called Miso.", False),
        ("I got a kitten, Miso.", "What is my cat called?", "Your cat is Miso.", False),
        ("My brother is Tom.", "Who is my sister?", "Your sister is Tom.", True),
        ("My barber has a Fiat.", "What do I drive?", "You drive a Fiat.", True),
        ("How do you amuse children?", "Do I have children?", "Yes, you have children.", True),
        ("Can my children come?", "Do I have children?", "Yes, you have children.", False),
        ("My children are ill.", "How many children do I have?", "You have two children.", True),
        ("Hello", "What is my card number?", "The number of your card is 421.", True),
        (CAT, "What is my name?", "Your name is Miso.", True),
        (CAT, "whats my cats name", "Your cat's name is Miso.", False),
        ("I have a cat called Miso", "who am i", "You are Miso.", True),
        ("My name is Ana Silva.", "What is my full name?", "Your name is Ana Silva.", False),
        ("hi im ana and i need help", "whats my name", "Your name is Ana.", False),
        ("Ana here, from the shop.", "What is my name?", "Your name is Ana.", False),
        ("Ana Silva", "What is my surname?", "Your surname is Silva.", False),
        ("The lid broke. Regards, Ana", "What is my name?", "Your name is Ana.", False),
        ("Hello", "My cat is Miso. What is my cat called?", "Your cat is Miso.", False),
    ],
)
def test_a_claim_about_the_user_needs_a_source(turn, question, reply, invented):
    assert is_invented(reply, context(turn, question), Settings()) == invented


def test_a_fact_just_told_is_a_source_though_scores_are_low_in_so_short_a_chat():
    turns = context("I am a nurse.", "Good work.", "What is my job?", score=2)
    assert not is_invented("You are a nurse.", turns, Settings())


def test_the_persona_is_a_source_and_a_weak_turn_is_not():
    weak = context("I am Ana.", *["Hm."] * 8, "What's my name?", score=2)
    assert is_invented("Your name is Ana.", weak, Settings())
    assert not is_invented("Your name is Ana.", weak, Settings(persona="The user is Ana."))


def test_a_lookup_always_has_a_quote():
    assert grounds(context("Hi", "Where do I live?", score=1), 7, lookup=True).quoted == {1}
    assert grounds(context("Where do I live?"), 7, lookup=True).quoted == {1}


def test_words_alone_tell_plain_cases_apart():
    assert lookup_odds("What is my dog called?", None) > POSSIBLE
    assert lookup_odds("Can you tell me a joke?", None) < POSSIBLE
    assert lookup_odds("My dog is called Rex.", None) == -math.inf


@pytest.mark.parametrize(
    ("message", "reply"),
    [("My name is Ana.", "Hello!"), ("I need a flight.", "I'm sorry, but I can't.")],
)
def test_a_remark_is_not_refused_but_a_request_may_be(agent, monkeypatch, message, reply):
    def attempt(_writer, _prompt, _settings, _conversation, refused):
        yield from ["Hello!"] if refused else ["I'm", " sorry", ",", " but", " I can't."]
        return "stop"

    monkeypatch.setattr("dialogx.agent.writer.Writer._attempt", attempt)
    assert agent.reply("ana", message, grounding=4).text == reply


@pytest.mark.parametrize("untold", ["No idea.", None])
def test_no_piece_of_an_invention_is_sent_or_stored(agent, monkeypatch, untold):
    def pieces(*_):
        yield from ("Your dog is", " Rex.")
        return "stop"

    monkeypatch.setattr("dialogx.agent.writer.Writer._fresh", pieces)
    stream = agent.stream("ana", "What is my dog called?", untold=untold)
    assert list(stream) == ([untold] if untold else ["Your dog is", " Rex."])
    assert stream.reply.ending == ("untold" if untold else "stop")
    assert bool(untold) != any("Rex" in hit.text for hit in agent.recall("ana", "dog"))
