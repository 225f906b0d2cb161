import json
from pathlib import Path

import pytest

from dialogx import DialogxError
from dialogx.corpora import read_chats, read_references


def saved(document, name="data.json"):
    Path(name).write_text(json.dumps(document))
    return name


def test_multiwoz_has_the_state_after_each_user_turn():
    hotel = {
        "book": {"booked": [{"name": "x"}], "day": "Sunday", "stay": ""},
        "semi": {"area": "do n't care", "name": "not mentioned"},
    }
    state = {"hotel": hotel, "taxi": {"semi": {"leaveAt": "17:15"}}}
    log = [{"text": "a", "metadata": {}}, {"text": "b", "metadata": state}, {"text": "c"}]
    ((chat),) = read_chats(saved({"SNG1.json": {"goal": {}, "log": log}}))
    assert chat.id == "SNG1"
    assert [(m.role, m.state) for m in chat.messages] == [
        ("user", {"hotel-area": "dontcare", "hotel-book day": "sunday", "taxi-leaveat": "17:15"}),
        ("assistant", None),
        ("user", None),
    ]


def test_sgd_states_accumulate_over_services_and_splits_do_not_collide():
    def user(text, service, **slots):
        frame = {"service": service, "state": {"slot_values": slots}}
        return {"speaker": "USER", "utterance": text, "frames": [frame]}

    turns = [
        user("a", "Hotels_1", city=["SF", "San Francisco"], stars=["3"]),
        {"speaker": "SYSTEM", "utterance": "", "frames": []},
        user("b", "Weather_1", date=["today"]),
        user("c", "Hotels_1", city=["LA"]),
    ]
    records = [{"dialogue_id": "1_00000", "turns": each} for each in (turns, turns[:1])]
    chat, other = read_chats(saved(records))
    assert chat.id.startswith("1_00000-") and chat.id != other.id
    assert [m.state for m in chat.messages] == [
        {"Hotels_1-city": "SF", "Hotels_1-stars": "3"},
        {"Hotels_1-city": "SF", "Hotels_1-stars": "3", "Weather_1-date": "today"},
        {"Hotels_1-city": "LA", "Weather_1-date": "today"},
    ]


def test_avsd_and_its_references():
    def dialogs(last):
        pairs = [{"question": "q1", "answer": "a1"}, {"question": "q2", "answer": last}]
        return {"version": "0.1", "dialogs": [{"image_id": "V", "dialog": pairs}]}

    ((chat),) = read_chats(saved(dialogs("__UNDISCLOSED__")))
    assert (chat.id, [m.text for m in chat.messages]) == ("V", ["q1", "a1", "q2"])
    saved(dialogs("a2"), "lbl_test-AVSD.json")
    captions = [{"image_id": 7, "caption": text} for text in "xy"]
    document = {"images": [{"name": "V_1", "id": 7}], "annotations": captions}
    (((chat, found)),) = read_references(saved(document, "test-AVSD_multiref.json"))
    assert (chat.messages[3].text, found) == ("a2", {4: ["x", "y"]})
    with pytest.raises(DialogxError, match="references, and no dialogues"):
        list(read_chats("test-AVSD_multiref.json"))


def test_responses_are_references_for_the_next_utterance():
    dialogue = [{"text": "Hi", "responses": ["hello", " ", "hey"]}, {"text": "Hello"}]
    (((chat, found)),) = read_references(saved({"fold": "test", "dialogue": dialogue}))
    assert ([m.text for m in chat.messages], found) == (["Hi", "Hello"], {2: ["hello", "hey"]})


def test_references_are_added_to_a_message_s_own_text():
    def read(references):
        reply = {"role": "assistant", "content": "b", "references": references}
        messages = [{"role": "user", "content": "a"}, reply]
        return next(read_references(saved({"id": "x", "messages": messages})))[1]

    assert read(["c", "b"]) == {2: ["b", "c"]}
    assert read([]) == {}
    with pytest.raises(DialogxError, match=r'line 1: Message 2: "references" must be a list'):
        read("c")
