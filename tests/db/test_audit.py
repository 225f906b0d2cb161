from datetime import datetime, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialogx import Agent
from dialogx.agent.verify import verify
from dialogx.core.times import time_ago
from dialogx.core.turns import Message, Transcript
from dialogx.db.audit import Audit, Filter
from dialogx.db.mirror import record

TEXTS = ["100% sure", "a_b", "ÉCOLE Привет", "nul\0here", "a/b\\c", "it's", "猫が好き"]


@pytest.fixture
def logged(any_db, tiny):
    with Agent(any_db, tiny / "llama", max_tokens=2) as agent:
        for at in range(60):
            agent.reply(("ana", "bo")[at % 2], TEXTS[at % len(TEXTS)])
        yield agent


def ids(agent, **which):
    return [reply["id"] for reply in Audit(agent.database).replies(Filter(**which))]


def sql(agent, statement):
    with agent.database.write() as connection:
        result = connection.exec_driver_sql(statement)
        return result.all() if result.returns_rows else None


def test_filters_and_paging(logged):
    assert ids(logged) == list(range(60, 0, -1))
    assert ids(logged, conversation="ana", before=7) == [5, 3, 1]
    assert ids(logged, since=time_ago("1h"), model=logged.manifest.fingerprint[:6]) == ids(logged)
    assert ids(logged, until=time_ago("1h")) == ids(logged, model="%") == []
    logs = Audit(logged.database).logs(ids(logged))
    far = [
        log["id"]
        for log in logs
        if any(
            c["selected"] and log["message_position"] - c["position"] >= 20
            for c in log["candidates"]
        )
    ]
    assert ids(logged, min_reach=20) == far != []


@given(st.sampled_from(TEXTS), st.slices(8), st.sampled_from([str, str.upper, str.lower]))
def test_search_finds_exactly_what_holds_the_text(logged, text, part, case):
    wanted, replies = case(text[part].strip()), Audit(logged.database).replies(Filter())
    expected = [
        r["id"] for r in replies if wanted.lower() in f"{r['message']}\n{r['text']}".lower()
    ]
    assert ids(logged, text=wanted) == expected


def test_the_views(logged):
    assert sql(logged, "SELECT count(*) FROM dialogx_turn_log WHERE conversation = 'ana'") == [
        (60,)
    ]
    assert sql(logged, "SELECT message FROM dialogx_reply_log WHERE reply_id = 2") == [("a_b",)]
    used = "SELECT position FROM dialogx_score_log WHERE reply_id = 3 AND selected IS NOT NULL"
    assert sorted(sql(logged, used)) == [(1,), (2,)]


def test_verify_passes_across_rewinds_and_restarts(logged):
    aside = Transcript({"k": Message(role="user", text="a_b again")})
    for change in (
        aside,
        Transcript({}, rewound=["k"]),
        Transcript({}, restarted=datetime.now(timezone.utc)),
    ):
        record(logged.database, "ana", change)
        logged.reply("ana", "a_b?")
    verdict = verify(logged, None)
    assert (verdict.verified, verdict.findings) == (63, [])


@pytest.mark.parametrize(
    ("edit", "kind", "detail"),
    [
        (
            "UPDATE dialogx_turns SET text = 'a_c' WHERE position = 1",
            "edited",
            "not what was stored",
        ),
        ("UPDATE dialogx_scores SET score = score + 0.001 WHERE reply_id = 9", "differs", "sum of"),
        (
            "UPDATE dialogx_scores SET score = score + 1, words = words + 1 WHERE reply_id = 9",
            "differs",
            "the text gives",
        ),
        (
            "UPDATE dialogx_scores SET selected = 'relevant' WHERE reply_id = 29",
            "differs",
            "not select",
        ),
        ("DELETE FROM dialogx_scores WHERE position = 1", "differs", "candidates are logged"),
        ("UPDATE dialogx_replies SET model = 'abc'", "other model", "written by abc"),
    ],
)
def test_verify_catches_an_edit(logged, edit, kind, detail):
    sql(logged, edit)
    verdict = verify(logged, "ana")
    assert (verdict.passed, verdict.findings[0].kind) == (False, kind)
    assert detail in verdict.findings[0].detail
    assert kind != "edited" or "differs" in {each.kind for each in verdict.findings}


def test_verify_checks_only_the_text_of_replies_that_another_release_scored(logged):
    sql(logged, "UPDATE dialogx_replies SET arithmetic = '1a2b3c4d'")  # as 0.1.0 wrote it
    verdict = verify(logged, "ana")
    assert (verdict.passed, verdict.verified) == (True, 0)
    assert {each.kind for each in verdict.findings} == {"other release"}
    sql(logged, "UPDATE dialogx_turns SET text = 'a_c' WHERE position = 1")
    assert not verify(logged, "ana").passed


def test_verify_checks_an_earlier_releases_scores_unless_the_chat_is_long(logged, monkeypatch):
    unmarked = logged.scorer.arithmetic.rpartition(".")[0]
    sql(logged, f"UPDATE dialogx_replies SET arithmetic = '{unmarked}'")
    assert verify(logged, "ana").findings == []
    monkeypatch.setattr("dialogx.agent.verify.WHOLE", 0)
    assert {each.kind for each in verify(logged, "ana").findings} == {"other release"}
