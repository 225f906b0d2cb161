import json
import os
import pty
import subprocess
import sys

import pytest

from dialogx.core.settings import PARTS

FACT, QUESTION = "My cat is called Miso.", "What is my cat called?"
HEAVY = {"torch", "transformers", "optimum", "onnx"}


def imported(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "dialogx", *arguments]
    done = subprocess.run(command, input="Hi", capture_output=True, text=True, check=True)
    return {line.split("|")[-1].strip() for line in done.stderr.splitlines()}


@pytest.mark.usefixtures("cli")
def test_commands_load_only_what_they_need():
    assert not imported("--help") & {*HEAVY, "onnxruntime", "tokenizers", "numpy", "sqlalchemy"}
    assert imported("chat") & {*HEAVY, "onnxruntime"} == {"onnxruntime"}
    assert not imported("audit", "why") & {*HEAVY, "onnxruntime", "tokenizers", "alembic"}


def test_chat_resume_recall_and_audit(cli, agent):
    lines = f"\ufeff{FACT}\r\n\r\nNice weather.\r\nIt rains.\r\n"
    assert len(cli("chat", "--max-tokens", 20, stdin=lines).splitlines()) == 3
    reply = json.loads(cli("chat", "--json", stdin=QUESTION))
    assert (reply["context"][0]["text"], reply["position"]) == (FACT, 8)
    hits = json.loads(cli("recall", "Miso the cat", "-k", 3, "--json"))
    expected = agent.recall("me", "Miso the cat", k=3)  # a random encoder's order is anyone's guess
    assert [hit["position"] for hit in hits] == [hit.position for hit in expected]
    assert FACT in cli("recall", "Miso the cat", "-k", 8)
    row = next(line for line in cli("audit", "why").splitlines() if line.endswith(f"user: {FACT}"))
    assert row.split()[:7] == [
        "1",
        "yes",
        "in",
        "the",
        "top",
        "3",
        f"{reply['context'][0]['score']:.2f}",
    ]
    log = json.loads(cli("audit", "why", reply["id"], "--json"))
    assert tuple(log["candidates"][0]["parts"]) == PARTS
    assert f"[reply {reply['id']}, recalled 1," in cli("audit", "show", "me")
    assert len(json.loads(cli("audit", "show", "--conversation", "me", "--json"))) == 8
    assert cli("audit", "show").split()[-1] == "me"


def test_chat_on_a_terminal_shows_what_it_recalled(cli, agent):
    for text in FACT, "One.", "Two.", "Three.":
        agent.add("me", text)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "dialogx", "chat", "--max-tokens", "5"]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        screen = b""
        for prompts, line in enumerate(["", QUESTION, "/quit"], 1):
            while screen.count(b"you> ") < prompts:
                screen += os.read(ours, 4096)
            os.write(ours, f"{line}\n".encode())
    assert process.returncode == 0
    for expected in "Running on", "after 4 turns", "empty or blank", "recalled turn 1 ", "bot> ":
        assert expected.encode() in screen


def test_import_is_all_or_nothing_and_repeatable(cli, tmp_path):
    (tmp_path / "good.txt").write_text("Hi __eou__ Hello __eou__\n")
    (tmp_path / "bad.jsonl").write_text("{broken")
    assert "bad.jsonl, line 1" in cli("import", "good.txt", "bad.jsonl", status=1)
    assert "Stored 2 new turns" in cli("import", "good.txt")
    assert "Stored 0 new turns" in cli("import", "good.txt")


def test_terminal_escapes_do_not_reach_the_terminal(cli, agent):
    agent.add("\x1b[2J", "cat \x1b]0;title\x07 \x9b31m\r\u202e", name="\x1b[1m")
    agent.reply("\x1b[2J", "cat?\x1b[H")
    commands = [
        ["audit", "show"],
        ["audit", "show", "\x1b[2J"],
        ["audit", "why"],
        ["recall", "cat", "-c", "\x1b[2J"],
    ]
    for command in commands:
        for flags in [], ["--json"]:
            assert not set(cli(*command, *flags)) & set("\x1b\x07\x9b\r\u202e")


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        (["chat", "--model", "nowhere"], "", "dialogx export"),
        (["chat", "--beams", 0], "", "beams must be"),
        (["chat", "--db", "no/such/x.db"], "", "does not exist"),
        (["chat"], b"caf\xe9", "UTF-8"),
        pytest.param(["chat"], "x" * 300_000, "limit is 200,000", id="long"),
        (["recall", " "], "", "empty or blank"),
        (["recall", "cat", "-c", "nobody"], "", "no conversation 'nobody'"),
        (["import", "missing.jsonl"], "", "Cannot read missing.jsonl"),
        (["audit", "why", 10**30], "", "no reply"),
        (["audit", "show", "nobody", "--json"], "", "no conversation 'nobody'"),
        (["audit", "why", "--db", "other.db"], "", "no dialogx history"),
    ],
)
def test_errors_are_one_line_with_the_fix(cli, agent, arguments, stdin, message):
    error = cli(*arguments, stdin=stdin, status=1).splitlines()[-1]
    assert error.startswith("Error: ")
    assert message in error
    assert agent.length("me") == 0


def test_doctor_changes_nothing_and_names_what_is_wrong(cli, tmp_path):
    found = cli("doctor")
    assert all(each in found for each in ("replied on", "ok     cuda", "ok     tensorrt"))
    assert "dialogx export" in cli("doctor", "--model", "nowhere", status=1)
    assert list(tmp_path.iterdir()) == []
