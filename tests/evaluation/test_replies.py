import json
import math
import sys
from pathlib import Path

import pytest
import torch

from dialogx import Agent, DialogxError
from dialogx.agent.replay import ABLATIONS, BASELINE
from dialogx.agent.writer import Writer
from dialogx.core.turns import Message
from dialogx.evaluation.cases import leaks, read_cases
from dialogx.evaluation.metrics import Scored
from dialogx.models.pretrained import load_decoder

CHATS = [
    ["Hi there .", "Hello !", "How are you ?", "I ’ m fine .", "Is it raining ?", "No .", "Good ."],
    ["Do you like tea ?", "I don't .", "Coffee ?"],
]


def write(name, chats=CHATS):
    Path(name).write_text("\n".join(" __eou__ ".join([*c, ""]) for c in chats), encoding="utf-8")
    return name


def write_references(chats=CHATS):
    """As multireftest.json has them, here for each chat's third turn only."""
    dialogues = [[{"text": text.lower()} for text in chat] for chat in chats]
    for number, dialogue in enumerate(dialogues):
        dialogue[1]["responses"] = [f"reference {number}", "i do n't know"]
    Path("multi.json").write_text("\n".join(json.dumps({"dialogue": d}) for d in dialogues))
    return "multi.json"


def positions(*arguments, **keywords):
    return [list(case.references) for case in read_cases(*arguments, **keywords)]


def test_which_turns_are_scored_and_against_what():
    data, multi = write("test.txt"), write_references()
    assert positions(data) == [[2, 4, 6], [2]]
    assert positions(data, every_turn=True) == [[2, 3, 4, 5, 6, 7], [2, 3]]
    assert positions(data, multi) == positions(multi) == [[3], [3]]
    assert positions(data, multi, every_turn=False) == positions(data)
    chat, references = read_cases(data, multi, every_turn=True)[1]
    assert [message.text for message in chat.messages] == CHATS[1]
    assert references == {2: ["I don't ."], 3: ["reference 1", "i do n't know"]}


def test_a_limit_takes_whole_chats_from_all_over():
    data = write("test.txt", [[str(n), "a", "b", "c"] for n in range(10)])
    assert [case.chat.messages[0].text for case in read_cases(data, limit=3)] == ["1", "5", "8"]
    assert positions(data, limit=99) == [[2, 4]] * 10


def test_a_leak_is_the_same_pair_but_for_case_and_punctuation():
    cases = read_cases(write("test.txt"))
    seen = [
        write("a.txt", [["So.", "HOW are you", "I'm fine!"]]),
        write("b.txt", [["Hi", "Hello !"]]),
    ]
    assert leaks(cases, seen) == [False, True, False, False]


@torch.inference_mode()
def test_perplexity_equals_pytorchs(command, tiny, tmp_path):
    given = [write("test.txt"), "--model", tiny / "gpt2", "--every-turn", "--perplexity-only"]
    figures = json.loads(command("eval", "replies", *given, "--ablations", "--json"))
    model, tokenizer = load_decoder(str(tiny / "sources/gpt2"))
    losses = []
    for chat in CHATS:
        turns = [tokenizer(text + tokenizer.eos_token).input_ids for text in chat]
        for at, reply in enumerate(turns[1:], 1):
            ids = [token for turn in turns[max(at - 4, 0) : at + 1] for token in turn]
            log_p = model(torch.tensor([ids])).logits[0, -len(reply) - 1 : -1].log_softmax(-1)
            losses += (-log_p[range(len(reply)), reply]).tolist()
    rows = figures["subsets"]["all"]["rows"]
    ((name, figure),) = rows[str(BASELINE)]["metrics"].items()
    assert name == "Perplexity"
    assert figure["value"] == pytest.approx(math.exp(sum(losses) / len(losses)), rel=1e-4)
    assert list(rows) == [str(each) for each in ABLATIONS if not each.z]
    assert "not trained with Z" in figures["notes"][0]
    assert [path.name for path in tmp_path.iterdir()] == ["test.txt"]


def test_ablations_with_the_unseen_subset(command, tuned, monkeypatch):
    decoded, real = [], Writer.write

    def counted(self, prompt, *rest):
        decoded.append((tuple(prompt.tokens), None if prompt.z is None else prompt.z.tobytes()))
        return real(self, prompt, *rest)

    monkeypatch.setattr(Writer, "write", counted)
    bundle, seen = tuned["gpt2"] / "bundle", write("train.txt", [CHATS[0][:3]])
    given = ["--model", bundle, "--every-turn", "--ablations", "--seen", seen, "--out", "out.json"]
    table = command("eval", "replies", write("test.txt"), *given)
    result = json.loads(Path("out.json").read_text())
    assert 3 * 8 < len(decoded) == len(set(decoded)) < 8 * 8
    assert "Not in the training data: 6 contexts in 2 dialogues" in table

    contexts = result["contexts"]
    for name, chosen in ("all", contexts), ("unseen", [c for c in contexts if not c["leaks"]]):
        rows = result["subsets"][name]["rows"]
        assert list(rows) == list(map(str, ABLATIONS))
        base = rows.pop(result["baseline"])
        assert "difference" not in base
        for label, row in rows.items():
            replies = [c["replies"][label] for c in chosen]
            for metric, value in (
                Scored(replies, [c["references"] for c in chosen]).values().items()
            ):
                if name == "all" or "NIST" not in metric:  # its weights come from all references
                    assert row["metrics"][metric]["value"] == pytest.approx(value)
            for metric, gap in row["difference"].items():
                ours, theirs = (each["metrics"][metric]["value"] for each in (row, base))
                assert gap["value"] == pytest.approx(ours - theirs)
            assert f"{row['difference']['Perplexity']['value']:+.2f}" in table

    roles = ["user", "assistant"] * 3
    messages = [
        Message(role=role, text=text) for role, text in zip(roles, CHATS[0][:5], strict=False)
    ]
    with Agent(":memory:", bundle) as agent:
        served = agent.complete(messages).finish().text
    assert contexts[4]["replies"]["top-2 + last-2, Z"] == served


def test_differences_are_paired_and_a_wholly_seen_file_is_said_to_be(command, tiny):
    data = write("test.txt", [chat[:3] for chat in CHATS])  # too short for the rows to differ
    given = [data, "--model", tiny / "gpt2", "--ablations", "--seen", data, "--json"]
    figures = json.loads(command("eval", "replies", *given))
    ((_, subset),) = figures["subsets"].items()
    row = subset["rows"]["top-2 + last-2, no Z"]
    assert row["metrics"]["Perplexity"]["low"] < row["metrics"]["Perplexity"]["high"]
    assert {bound for gap in row["difference"].values() for bound in gap.values()} == {0}
    assert "no unseen subset" in figures["notes"][1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.txt"], "missing.txt"),
        (["lone.txt"], "No turn to score.*--every-turn"),
        (["test.txt", "--seen", "missing.txt"], "missing.txt"),
        (["test.txt", "--references", "test.txt"], "holds no references"),
        (["lone.txt", "--references", "multi.json"], "1 chats and multi.json has 2"),
        (["swapped.txt", "--references", "multi.json"], "Chat 1 has 3 turns in the data and 7"),
        (["test.txt", "--out", "nowhere/out.json"], "Cannot write"),
        (["test.txt", "--out", "."], "Cannot write"),
        (["test.txt", "--out", "./test.txt"], "would be lost"),
        (["test.txt"], "no model bundle"),
    ],
)
def test_bad_input(command, arguments, message):
    write("test.txt"), write("lone.txt", [["Hi"]]), write("swapped.txt", CHATS[::-1])
    write_references()
    with pytest.raises(DialogxError, match=message):
        command("eval", "replies", *arguments)


def test_a_missing_extra_is_named(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "sacrebleu.metrics", None)
    for name in "metrics", "replies":
        monkeypatch.delitem(sys.modules, f"dialogx.evaluation.{name}", raising=False)
    with pytest.raises(DialogxError, match=r'pip install ".\[eval\]"'):
        command("eval", "replies", "test.txt")
