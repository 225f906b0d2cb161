import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from dialogx import Agent
from dialogx.db.audit import Audit

TALK = """
import sys
from dialogx import Agent

db, model, speaker, turns, tokens = sys.argv[1:]
with Agent(db, model, min_tokens=int(tokens), max_tokens=int(tokens)) as agent:
    for index in range(int(turns)):
        stream = agent.stream("ana", f"{speaker} {index}")
        next(stream)
        print("started", flush=True)
        print(stream.finish().position, flush=True)
"""


def talker(*arguments):
    command = [sys.executable, "-c", TALK, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def test_kill_9_during_a_reply_loses_no_acknowledged_turn(tiny):
    with talker("chats.db", tiny / "llama", "a", 1000, 300) as process:
        lines = [process.stdout.readline().strip() for _ in range(7)]
        process.kill()
    assert lines == ["started", "2", "started", "4", "started", "6", "started"]
    with Agent("chats.db", tiny / "llama", max_tokens=4) as agent:
        turns = list(Audit(agent.database).transcript("ana"))
        assert [turn["text"] for turn in turns[:7:2]] == ["a 0", "a 1", "a 2", "a 3"]
        assert all(turn["reply"] for turn in turns[1::2])
        assert agent.reply("ana", "Still there?").position == len(turns) + 2


def check_interleaved(agent, speakers, each):
    audit = Audit(agent.database)
    turns = list(audit.transcript("ana"))
    assert [turn["position"] for turn in turns] == list(range(1, 2 * each * len(speakers) + 1))
    said = [turn["text"] for turn in turns if turn["role"] == "user"]
    for speaker in speakers:
        assert [t for t in said if t[0] == speaker] == [f"{speaker} {i}" for i in range(each)]
    for log in (audit.why(turn["reply"]) for turn in turns if turn["reply"]):
        positions = [candidate["position"] for candidate in log["candidates"]]
        assert max(positions, default=0) == log["message_position"] - 1


def test_two_processes_in_one_conversation(tiny, any_db):
    processes = [talker(any_db, tiny / "llama", speaker, 25, 2) for speaker in "ab"]
    for process in processes:
        process.communicate(timeout=120)
        assert process.returncode == 0
    with Agent(any_db, tiny / "llama") as agent:
        check_interleaved(agent, "ab", 25)


def test_threads_share_an_agent(agent):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda s: [agent.reply("ana", f"{s} {i}") for i in range(10)], "abcd"))
    check_interleaved(agent, "abcd", 10)
