import csv
import io
import json
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from dialogx import Agent
from tests.bookings import TABLE, TRAIN

HOSTILE = "=1+1 \x1b]0;title\x07\x1b[2J\x9b\0"


@pytest.fixture
def chatted(agent):
    for text in HOSTILE, " @SUM(A1)", "plain":
        agent.reply("-\x1b[31m", text)
    return agent


def test_list_and_its_next_page(chatted, cli):
    assert [each["id"] for each in json.loads(cli("audit", "list", "--json", "--limit", 2))] == [
        3,
        2,
    ]
    assert "plain →" in cli("audit", "list", "--since", "1h", "--text", "PLAIN")
    assert json.loads(cli("audit", "list", "--json", "--before", 2))[0]["message"] == HOSTILE
    assert "could be 2027-01-02 or 2027-02-01" in cli(
        "audit", "list", "--since", "1/2/2027", status=1
    )


def test_scores_keep_formulas_as_text_and_json_keeps_all(chatted, cli):
    rows = list(csv.DictReader(io.StringIO(cli("audit", "scores"))))
    exact = [json.loads(line) for line in cli("audit", "scores", "--json").splitlines()]
    assert [float(row["score"]) for row in rows] == [row["score"] for row in exact]
    assert len(rows) == 4 + 2
    assert {row["text"][:3] for row in rows if row["role"] == "user"} == {"'=1", "' @"}
    assert {row["conversation"][:2] for row in rows} == {"'-"}
    assert HOSTILE in [row["text"] for row in exact]


@pytest.mark.parametrize("command", [["list"], ["show"], ["why"], ["scores"], ["why", "--json"]])
def test_no_escape_reaches_the_terminal_and_no_model_is_loaded(chatted, command):
    script = "import sys; sys.modules['onnxruntime'] = None; import dialogx.cli as c; c.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "audit", *command, "--db", "chats.db"],
        capture_output=True,
        check=True,
    )
    assert not set(done.stdout.decode()) & set("\x1b\x07\x9b\0")


def test_verify_exits_with_1_on_an_edit(chatted, cli):
    assert "Replies verified: 3. Findings: 0." in cli("audit", "verify")
    with sqlite3.connect("chats.db") as connection:
        connection.execute("UPDATE dialogx_turns SET text = 'other' WHERE position = 6")
    assert json.loads(cli("audit", "verify", "--json", status=1))["findings"][0]["position"] == 6


def test_a_report_replaces_only_a_report(agent, cli):
    agent.reply("me", "Hello")
    for _ in range(2):
        cli("audit", "report")
    assert Path("report.html").stat().st_mode & 0o077 == 0
    assert "is not a report" in cli("audit", "report", "--out", "chats.db", status=1)


def test_show_gives_each_value_with_its_source(tiny, cli, tmp_path):
    with Agent(tmp_path / "chats.db", tiny / "tracker") as agent:
        for text in TRAIN, TABLE, "forget the train":
            agent.add("ana", text)
    shown = cli("audit", "show", "ana")
    assert re.search(r"\[table-people = 6, confidence [01]\.\d\d, .*from turn 1\]", shown)
    assert "[train-day is empty]" in shown
