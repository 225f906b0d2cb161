import csv
import io
from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialogx import DialogxError
from dialogx.core.turns import MAX_TEXT_CHARS, ROLES, Chat, Message
from dialogx.corpora import read_chats

CSV = """conversation,role,text,name,time
a,user,"Hi,
""you""!",Ana,2024-03-01T13:05:00Z
b,user,Other,,2024-03-31T13:05:00Z
a,assistant,Hello,,2024-03-02T13:05:00Z
"""


def at(day):
    return datetime(2024, 3, day, 13, 5, tzinfo=timezone.utc)


CHATS = [
    Chat(
        "a",
        [
            Message(role="user", text='Hi,\n"you"!', name="Ana", time=at(1)),
            Message(role="assistant", text="Hello", time=at(2)),
        ],
    ),
    Chat("b", [Message(role="user", text="Other", time=at(31))]),
]


def written(rows, **dialect):
    csv.writer(out := io.StringIO(), **dialect).writerows(rows)
    return out.getvalue()


def dated(pattern):
    text = CSV
    for day in 1, 2, 31:
        text = text.replace(f"2024-03-{day:02}T13:05:00Z", pattern(at(day)))
    return text


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "log.csv").write_bytes(text.encode())
        return list(read_chats(str(tmp_path / "log.csv")))

    return read


@pytest.mark.parametrize(
    "variant",
    [
        CSV,
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "[Export] chats, March\n\n,,,,\n" + CSV + ",,,,\n\n",
        "sep=;\n" + written(csv.reader(io.StringIO(CSV)), delimiter=";"),
        written(csv.reader(io.StringIO(CSV)), delimiter="\t", quoting=csv.QUOTE_ALL),
        CSV.replace("conversation,role,text,name", "Chat ID, Sender Type ,MESSAGE,From"),
        CSV.replace("conversation,role,text", "id,speaker,utterance"),
        CSV.replace("user", "Customer").replace("assistant", " AGENT"),
        CSV.replace("user", "ｕｓｅｒ").replace("assistant", "Bot:"),
        CSV.replace("b,user", "conversation,role,text,name,time\nb,user"),
        dated(lambda time: f"{time:%d.%m.%Y %H:%M}"),
        dated(lambda time: f"{time:%m/%d/%Y %I:%M %p}"),
        dated(lambda time: f"{time.timestamp():.0f}"),
        dated(lambda time: f"{time:%Y-%m-%d,%H:%M}").replace(",time", ",date,time"),
    ],
)
def test_a_transcript_as_people_save_it(read, variant):
    assert read(variant) == CHATS


@pytest.mark.parametrize(
    "text",
    [
        "role,text\nuser,1\nbot,2\nuser,3",
        "turn,role,text\n10,user,3\n1,user,1\n2,bot,2",
        "turn,role,text\n1,user,1\n1,bot,2\n2,user,3",
        "date,role,text\n2024-01-02,user,3\n2024-01-01,bot,2\n2024-01-01,user,1",
    ],
)
def test_one_chat_is_named_by_its_file_and_put_in_order(read, text):
    ((chat),) = read(text)
    assert (chat.id, [m.text for m in chat.messages]) == ("log", ["1", "2", "3"])


def test_the_longest_message_fits(read):
    assert len(read("role,text\nuser," + "x" * MAX_TEXT_CHARS)[0].messages[0].text) == 200_000
    with pytest.raises(DialogxError, match="line 2: The message has 200,001 characters"):
        read("role,text\nuser,x" + "x" * MAX_TEXT_CHARS)


def test_empathetic_dialogues_leave_out_the_situation(read):
    rows = "h,situation,none,A fire\nh,utterance,speaker,Help\nh,utterance,listener,Oh"
    assert read(f"Dialog_ID,Type,Actor,Text\n{rows}") == [
        Chat("h", [Message(role="user", text="Help"), Message(role="assistant", text="Oh")])
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CSV.replace("b,user", "b,Bo"), "line 4: Unknown role 'Bo'"),
        (CSV.replace("b,user", "b,system"), "line 4: The role 'system' could be"),
        (CSV.replace("b,user", ",user"), "line 4: The conversation id is empty"),
        (CSV.replace("Other", ""), "line 4: The message is empty"),
        (CSV.replace("Other", "One, two, three"), "line 4: The row has more cells"),
        (CSV.replace("Other", '"Other'), "line 4: Not valid CSV"),
        (CSV.replace("2024-03-31T13:05:00Z", "01/02/2024"), "line 4: .* could be"),
        (CSV.replace("2024-03-31T13:05:00Z", "45382.5"), "line 4: .*Write it like"),
        (CSV.replace("name", "body"), "line 1: Both 'text' and 'body'"),
        (CSV.replace("role", "side"), "line 1: .* rename it to 'role'"),
        (CSV.replace("conversation", "case_ref"), "line 1: .* 'case_ref' might"),
        ("id,role,text\n1,user,a\n2,bot,b", "line 1: Each row has another 'id'"),
        ("turn,role,text\n1,user,a\n2,bot,b\n1,user,c", "line 4: By its turn"),
        ("role,text\n", "holds no chats"),
        ("model,human_average_rating,response\nhuman,4.8,ok", "holds people's ratings"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_reported(read, text, message):
    with pytest.raises(DialogxError, match=rf"log\.csv.*{message}"):
        read(text)


# A lone CR reads as a newline, and Python 3.10's csv refuses NUL.
letters = st.characters(codec="utf-8", exclude_characters="\r\0") | st.sampled_from(',;\t"\n')
texts = st.text(letters, min_size=1, max_size=12).map(str.strip).filter(bool)


@given(
    st.lists(st.tuples(st.sampled_from("ab") | texts, st.sampled_from(ROLES), texts), min_size=1),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
    st.permutations(range(3)),
)
def test_round_trip(read, rows, delimiter, newline, order):
    table = [[row[i] for i in order] for row in [("conversation", "role", "text"), *rows]]
    chats = {}
    for chat, role, text in rows:
        chats.setdefault(chat, []).append(Message(role=role, text=text))
    saved = written(table, delimiter=delimiter, lineterminator=newline)
    assert read(saved) == [Chat(*each) for each in chats.items()]
