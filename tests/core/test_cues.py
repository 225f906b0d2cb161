import pytest

from dialogx.core.cues import (
    about_whom,
    asking_share,
    others,
    questions,
    recalls_a_reply,
    signals_change,
)


def test_asking_share():
    assert asking_share("What is my cat called?") == asking_share("what is my cat called") == 1
    assert asking_share("When I was six I had a cat.") == 0
    assert asking_share("I have a cat. Have you any?") == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("text", "asks", "about", "change"),
    [
        ("Tell me my cat's name.", True, 1, 0),
        ("Can you tell me a joke?", True, 0, 0),
        ("My sister has a new job.", False, -1, 1),
        ("Big news: I have moved to Tallinn.", False, 1, 2),
    ],
)
def test_what_kind_of_sentence(text, asks, about, change):
    assert (asking_share(text) == 1, about_whom(text), signals_change(text)) == (
        asks,
        about,
        change,
    )


def test_questions_typed_in_haste():
    for text in "whats my cat called", "do i have a dog", "can you remind me where i live":
        assert questions(f"Thanks. {text}") == [text]
    for text in "Whatsapp is down", "have my seat", "Was I ever glad!", "do it now":
        assert not questions(text)


def test_whom_a_message_is_after():
    assert others("My twin sister and a friend came.") == {"sister", "friend"}
    assert recalls_a_reply("Which book did you recommend?")
    assert recalls_a_reply("that stretch you mentioned for my back")
    assert not recalls_a_reply("Do you remember my cat's name?")
