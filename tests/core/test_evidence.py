from dialogx.core.evidence import Need, needs
from dialogx.core.turns import Message


def chat(*texts, states=()):
    states = dict(states)
    return [Message(role="user", text=t, state=states.get(at)) for at, t in enumerate(texts)]


def test_a_word_of_the_next_turn_that_only_an_old_turn_holds():
    turns = chat("Winter hats!", "Red suits me.", "Lovely.", "How much?", "Hats cost ten. Lovely.")
    assert list(needs(turns, frozenset())) == [(3, [Need([0], pointed_at=False)])]
    assert list(needs(turns, frozenset(["hat"]))) == []


def test_a_new_value_of_the_state_points_to_where_it_was_said():
    states = {0: {"hotel": "ashley"}, 3: {"hotel": "ashley", "taxi": "ashley"}}
    turns = chat(
        "Book the Ashley hotel.", "Done.", "Anything else?", "A taxi to the hotel.", states=states
    )
    assert list(needs(turns, frozenset()))[-1] == (3, [Need([0], pointed_at=True)])
