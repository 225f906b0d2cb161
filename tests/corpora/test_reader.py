import json
from datetime import datetime, timezone

import pytest

from dialogx import DialogxError
from dialogx.core.times import parse_time
from dialogx.corpora import read_chats

CHAT = {
    "id": "ana",
    "messages": [
        {"role": "user", "content": "Hi\u2028猫", "name": "Ana", "state": {"day": "sunday"}},
        {"role": "assistant", "content": "Hello", "time": "2024-03-31T14:05:00+01:00"},
    ],
}
LINE = json.dumps(CHAT, ensure_ascii=False)


@pytest.fixture
def read(tmp_path):
    def read(content):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / "chats.txt").write_bytes(data)
        return list(read_chats(tmp_path / "chats.txt"))

    return read


def test_json_lines(read):
    ((chat),) = read(LINE)
    first, second = chat.messages
    assert (chat.id, first.text, first.name, first.state) == (
        "ana",
        "Hi\u2028猫",
        "Ana",
        {"day": "sunday"},
    )
    assert (second.role, second.time) == (
        "assistant",
        datetime(2024, 3, 31, 13, 5, tzinfo=timezone.utc),
    )


@pytest.mark.parametrize(
    "variant",
    [
        f"\ufeff\r\n{LINE}\r\n\r\n",
        LINE.replace('"role": "user"', '"Role": "USER "').replace('"id"', '"ID"'),
        LINE.replace('"assistant"', '"bot"'),
        json.dumps(CHAT, indent=2),
        json.dumps([CHAT]),
    ],
)
def test_a_file_as_people_save_it_reads_the_same(read, variant):
    assert read(variant) == read(LINE)


def test_dailydialog_chats_are_named_by_their_contents(read):
    one, other = read(
        "Hi . __eou__ Hello ! __eou__ Bye __eou__\n\n[ laughs ] __eou__ What ? __eou__\n"
    )
    assert [(m.role, m.text) for m in one.messages] == [
        ("user", "Hi ."),
        ("assistant", "Hello !"),
        ("user", "Bye"),
    ]
    assert read("[ laughs ] __eou__ What ? __eou__")[0].id == other.id != one.id


def test_locomo_sessions_are_in_numeric_order_with_captions(read):
    conversation = {
        "speaker_a": "Ana",
        "session_10": [{"speaker": "Bo", "text": "Look!", "blip_caption": "a cat"}],
        "session_10_date_time": "1:56 pm on 8 May, 2023",
        "session_2": [{"speaker": "Ana", "text": "Hi"}],
    }
    ((chat),) = read(json.dumps([{"sample_id": "c", "conversation": conversation}]))
    assert [(m.role, m.name, m.text) for m in chat.messages] == [
        ("user", "Ana", "Hi"),
        ("assistant", "Bo", "Look! a cat"),
    ]
    assert chat.messages[1].time == datetime(2023, 5, 8, 13, 56, tzinfo=timezone.utc)


def test_topical_chat_and_personachat(read):
    topical = {"t1": {"content": [{"message": "a"}, {"message": "b"}]}}
    persona = [{"persona": [], "dialogue": [["__SILENCE__", "a"], ["b", ""]]}]
    for text in json.dumps(topical, indent=1), json.dumps(topical), json.dumps(persona):
        assert [m.text for m in read(text)[0].messages] == ["a", "b"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("[]", "holds no chats"),
        (f"{LINE}\n\n{LINE[:-5]}", "line 3: Not valid JSON"),
        ("[\n1,\n]", "Not valid JSON at line"),
        (LINE.replace('"Hello"', '" "'), "line 1: Message 2: The message is empty"),
        (LINE.replace('"Hello"', "7"), "Message 2: The message must be a string"),
        (LINE.replace('"assistant"', '"narrator"'), "Message 2: Unknown role 'narrator'"),
        (LINE.replace('"id"', '"key"'), "'id' is missing"),
        (LINE.replace("2024-03-31T14:05:00+01:00", "01/02/2024"), "Message 2.*could be"),
        (LINE.replace("Hello", "\\ud800"), "not valid Unicode"),
        ('{"id": "a", "messages": [3]}', "another shape"),
        ('{"id": "a", "messages": []}', "no messages"),
        pytest.param("[" * 100_000, "nested more than", id="deep"),
        ("Dear diary", "line 1: This is not a chat"),
        ('{"a": 1}', "line 1: This is not a chat"),
        (f"[\n{LINE},\n\n{{}}\n]", "line 4, record 2: This is not a chat"),
        (f'{{\n"a": {LINE},\n"b": {{"log": 1}}\n}}', "line 3, record 2: .* another shape"),
        (f"[{LINE}] [", "Not valid JSON"),
        (LINE.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_file_is_reported_with_its_place(read, content, message):
    with pytest.raises(DialogxError, match=rf"chats\.txt.*{message}"):
        read(content)


@pytest.mark.parametrize(
    "spelling",
    ["2024-03-31 13:05", "2024/03/31 13:05", "31/03/2024 13:05", "3/31/2024 1:05 PM",
     "Sun, 31 Mar 2024 14:05:00 +0100", "2024-03-31T13:05:00Z", 1711890300, 1711890300000],
)  # fmt: skip
def test_time_spellings(spelling):
    assert parse_time(spelling) == datetime(2024, 3, 31, 13, 5, tzinfo=timezone.utc)


@pytest.mark.parametrize(
    "spelling", ["soon", "March 3", "13:05", "2024-03-31 13:05 XYZ", 1e30, True]
)
def test_a_time_is_never_guessed(spelling):
    with pytest.raises(DialogxError, match="Write it like"):
        parse_time(spelling)


def test_a_persona_is_a_first_turn_only_when_asked_for(tmp_path):
    record = {"persona": ["i surf.", "i bake."], "dialogue": [["hi", "hello"]]}
    (path := tmp_path / "persona.json").write_text(json.dumps([record]))
    for personas, start in (False, []), (True, ["i surf. i bake."]):
        (chat,) = read_chats(path, personas)
        assert [message.text for message in chat.messages] == [*start, "hi", "hello"]
