import json

import pytest

from dialogx import DialogxError
from dialogx.evaluation.context import evaluate_context


def write(path, *texts):
    roles = ["user", "assistant"] * len(texts)
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    path.write_text(json.dumps({"id": "a", "messages": messages}))
    return path


def test_a_far_turn_is_held_by_selection_and_not_by_the_last_four(cli, tmp_path):
    between = ["Good.", "Rain again.", "Yes.", "Cold too.", "Very."]
    data = write(tmp_path / "c.jsonl", "My cat is Miso.", *between, "What is my cat?", "Miso.")
    result = json.loads(cli("eval", "context", data, "--json"))
    assert list(result) == ["all"]  # "cat" points back
    assert (result["all"]["held"]["dialogx"], result["all"]["held"]["last-4"]) == (100, 0)
    assert result["all"]["lead"]["last-4"] == [100, 100, 100]


def test_chats_that_never_reach_back(tiny, tmp_path):
    with pytest.raises(DialogxError, match="Give longer chats"):
        evaluate_context(write(tmp_path / "c.jsonl", "Hello.", "Hi."), tiny / "llama")
