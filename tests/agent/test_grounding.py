from dialogx import Hit
from dialogx.agent.grounding import Grounds, grounds
from dialogx.agent.search import Rules
from dialogx.core.settings import Settings


def context(message, *scored, recency=0):
    parts = {"correction": 0, "recency": recency}
    return [
        Hit(position=at, role="user", text=text, excerpt=text, score=score, parts=parts)
        for at, (text, score) in enumerate([*scored, (message, 0)], 1)
    ]


def test_a_question_leans_on_the_new_words_of_its_best_turn():
    lean = grounds(context("What is my cat called?", ("My cat is Miso", 12), ("I like cats", 6)), 7)
    assert (lean.quoted, lean.favoured) == ({1}, ["Miso"])


def test_a_statement_or_weak_evidence_leans_on_nothing():
    assert grounds(context("My cat sleeps a lot.", ("My cat is Miso", 12)), 7) == Grounds()
    assert grounds(context("What causes thunder?", ("I saw rain boots", 6)), 7) == Grounds()
    assert grounds(context("How do I boil an egg?", ("I like eggs", 9)), 7) == Grounds()
    assert grounds(context("Hello?"), 7) == Grounds()


def test_a_question_about_the_assistant_is_not_answered_from_the_users_turns():
    assert grounds(context("What is your name?", ("My cat is Miso", 12)), 7) == Grounds()
    for text in "What was your advice?", "What is my cat's name, in your view?":
        assert grounds(context(text, ("My cat is Miso", 12)), 7).quoted == {1}


def test_being_recent_does_not_make_a_turn_the_answer_to_a_hasty_question():
    assert grounds(context("hows it going", ("I got boots", 9), recency=4), 7) == Grounds()
    assert grounds(context("whats my cat called", ("It is Miso", 12), recency=4), 7).quoted == {1}


def test_what_was_corrected_is_shunned():
    turns = context("Where do I live?", ("I live in Porto", 11), ("Actually it is Tallinn", 12))
    lean = grounds(turns, 7)
    assert "Tallinn" in lean.favoured
    assert "Porto" in lean.shunned


def test_a_favoured_word_is_finished_and_gains_only_once():
    rules = Rules(Settings(grounding=2), [0], favoured=[(5, 6), (7,)], shunned=[9])
    assert rules.bonuses(()) == {5: 2, 7: 2, 9: -2}
    assert rules.bonuses((1, 5)) == {6: 2, 9: -2}
    assert rules.bonuses((1, 5, 6)) == {7: 2, 9: -2}


def test_an_adapted_decoder_gets_both_turns_and_a_push_as_large_as_the_lead():
    turns = context("Where do I live?", ("I live in Porto", 11), ("Actually it is Tallinn", 12.5))
    lean = grounds(turns, 7, adapted=True)
    assert (lean.quoted, lean.most, lean.shunned) == ({1, 2}, 1.5, ["haven't"])
    assert Rules(Settings(grounding=4), [0], favoured=[(5,)], most=lean.most).bonuses(()) == {
        5: 1.5
    }
    weak = grounds(context("Where do I live?", ("I like Porto", 6.5)), 7, adapted=True)
    assert (weak.quoted, weak.most, weak.shunned) == ({1}, 0, [])
