import json

import pytest

from dialogx import DialogxError
from dialogx.corpora.questions import read_questions
from dialogx.evaluation import minilm
from dialogx.evaluation.recall import evaluate_recall

TEXTS = ["My cat is called Miso.", *(f"Weather report {n}." for n in range(30)), "I play oboe."]


@pytest.fixture
def data(tmp_path):
    questions = [
        {"question": "What is my cat called?", "evidence": [1]},
        {"question": "Do I play oboe and is my cat called Miso?", "evidence": [1, 32]},
    ]
    messages = [{"role": "user", "content": text} for text in TEXTS]
    (tmp_path / "q.jsonl").write_text(
        json.dumps({"id": "a", "messages": messages, "questions": questions})
    )
    return tmp_path / "q.jsonl"


def test_recall_is_the_share_of_evidence_found(cli, data, tmp_path):
    recall = json.loads(cli("eval", "recall", data, "--json"))["recall"]
    assert recall["dialogx"]["@10"] == recall["BM25"]["@2"] == recall["MiniLM"]["@2"] == 100
    assert recall["last-k"] == {"@2": 25, "@5": 25, "@10": 25}
    assert recall.keys() > {"paper", "without words", "without prediction"}
    assert [path.name for path in tmp_path.iterdir()] == ["q.jsonl"]


def test_a_peer_that_cannot_be_had_is_left_out(tiny, data, monkeypatch):
    monkeypatch.setattr(minilm, "_SOURCE", "not a name")
    notes = []
    recall = evaluate_recall(data, tiny / "llama", note=notes.append)["recall"]
    assert "dialogx" in recall
    assert "MiniLM" not in recall
    assert "left out" in notes[0]


def test_locomo_evidence(tmp_path):
    turns = [{"speaker": "Ana", "dia_id": f"D1:{n}", "text": "Hi"} for n in (1, 2, 3)]
    qa = [
        {"question": "two in one", "evidence": ["D1:1; D1:3"], "category": 1},
        {"question": "none that exists", "evidence": ["D9:9"], "category": 2},
        {"question": "unanswerable", "evidence": ["D1:1"], "category": 5},
    ]
    record = {"sample_id": "a", "qa": qa, "conversation": {"speaker_a": "Ana", "session_1": turns}}
    (tmp_path / "l.json").write_text(json.dumps([record]))
    ((_, questions),) = read_questions(tmp_path / "l.json")
    assert [(each.text, each.evidence) for each in questions] == [("two in one", {1, 3})]


def test_chats_without_questions(tiny, tmp_path):
    (tmp_path / "d.txt").write_text("a qa __eou__ b __eou__")
    with pytest.raises(DialogxError, match="has no questions"):
        evaluate_recall(tmp_path / "d.txt", tiny / "llama")
