import json
from pathlib import Path

import pytest

from dialogx import DialogxError
from dialogx.core.slots import Slot
from dialogx.corpora.labels import read_labelled
from dialogx.corpora.schemas import read_schema
from tests import bookings

EXAMPLES = Path(__file__).parents[2] / "examples"


def schema(text, name="schema.yml"):
    Path(name).write_text(text)
    return read_schema([name])


def labelled(state, strict=True):
    message = {"role": "user", "content": "Hi", "state": state}
    Path("chats.jsonl").write_text(json.dumps({"id": "a", "messages": [message]}))
    return read_labelled(["chats.jsonl"], read_schema([bookings.SCHEMA]), strict)[0][0].state


def test_yaml_words_stay_words():
    (slot,) = schema("slots:\n  car-extra: {values: [no, 17:00, 007]}")
    assert slot == Slot("car-extra", "categorical", "", ("no", "17:00", "007"), "car")
    assert len(read_schema([EXAMPLES / "multiwoz/schema.yml"])) == 30


def test_a_rasa_domain_describes_a_slot_by_its_question():
    slots = read_schema([EXAMPLES / "assistant/domain.yml"])
    assert slots[0] == Slot("day", "text", "For which day?", group="table_form")


def test_a_rasa_domain_may_be_a_folder(tmp_path):
    (tmp_path / "domain").mkdir()
    Path("domain/a.yml").write_text("slots: {pets: {type: list, mappings: []}}")
    Path("domain/b.yaml").write_text("forms: {vet_form: {required_slots: [pets]}}")
    assert read_schema(["domain"]) == [Slot("pets", group="vet_form")]


def test_sgd_services_may_repeat_between_files():
    closed = {"is_categorical": True, "possible_values": ["True", "False"], "description": "d"}
    text = json.dumps([{"service_name": "Hotels_1", "slots": [{"name": "wifi", **closed}]}])
    schema(text, "a.json"), schema(text, "b.json")
    assert read_schema(["a.json", "b.json"]) == [Slot("Hotels_1-wifi", "bool", "d", (), "Hotels_1")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slots: {day: {type: txet}}", "slot 'day': Unknown type 'txet'. Did you mean 'text'"),
        ("slots: {day: {describe: x}}", "Unknown key 'describe'"),
        ("slots:\n  day: a\n  day: b", "'day' is defined twice"),
        ("slots: {book day: a, Book_Day: b}", "'book day' is defined twice"),
        ("slots: {day: {type: categorical}}", "List its values"),
        ("slots: {day: {values: [[a]]}}", "List its values"),
        ("slots: [day]", "another shape"),
        ("slots: {day: [a", "line 1"),
        ("intents: [greet]", "names no slots"),
        ("", "names no slots"),
        ("slots: {" + ", ".join(f"s{n}: x" for n in range(1001)) + "}", "1,000 slots"),
    ],
    ids=lambda value: value[:24],
)
def test_a_bad_schema_says_what_to_fix(text, message):
    with pytest.raises(DialogxError, match=message):
        schema(text)


def test_labels_take_the_schemas_names_and_types():
    state = {"Train Day": "SUNDAY", "train-people": "six", "table-outside": "no", "table-day": None}
    assert labelled(state) == {"train-day": "Sunday", "train-people": 6, "table-outside": False}


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"colour": "red"}, "line 1, message 1: The schema has no slot 'colour'"),
        ({"train-day": "Caturday"}, "takes Monday, Friday, Sunday, not 'Caturday'"),
        ({"train-people": "many"}, "takes a number"),
        ({"table-place": ["a", "b"]}, "takes text"),
    ],
)
def test_labels_outside_the_schema_are_refused_unless_allowed(state, message):
    with pytest.raises(DialogxError, match=message):
        labelled(state)
    assert labelled(state, strict=False).keys() == state.keys()


def test_chats_without_labels_are_refused():
    with pytest.raises(DialogxError, match="has a state"):
        labelled(None)
