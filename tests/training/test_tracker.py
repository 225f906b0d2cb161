import json
import random
import shutil
from itertools import pairwise

import numpy as np
import pytest
import torch

from dialogx import Agent, DialogxError
from dialogx.agent.tracking.inputs import Inputs, Step, show
from dialogx.agent.tracking.tracker import Tracker
from dialogx.core.manifest import DEFAULT_TRACKER
from dialogx.core.slots import Slot
from dialogx.core.spelling import Words
from dialogx.core.turns import Message, numbered
from dialogx.corpora.schemas import read_schema
from dialogx.export.target import Target
from dialogx.export.tracker import check_tracker, export_tracker, in_pytorch
from dialogx.models.tracker_files import Trained, load_tracker, new_tracker
from dialogx.training.mentions import learn_spellings
from dialogx.training.small_talk import interrupted
from tests import bookings


def test_a_mention_is_whole_words_in_any_spelling():
    text = "Six of us, at 5 PM, not sixteen; the Guest-house"
    found = [[text[a:b] for a, b in Words(text).find(key)] for key in ("6", "17:00", "guesthouse")]
    assert found == [["Six"], ["5 PM"], ["Guest-house"]]


def test_a_spelling_is_learnt_only_from_several_chats():
    def chat(text, label):
        return [Message(role="user", text=text, state={"place": label})]

    chats = [chat("at the gonville", "Gonville Hotel")] * 2 + [chat("at Ana Ruiz's", "Ana Ruiz")]
    spellings = learn_spellings(chats, [Slot("place")])
    assert spellings == {"place": dict.fromkeys(["gonvillehotel", "gonville"], "Gonville Hotel")}


def test_small_talk_changes_no_state_and_loses_no_turn():
    lengthened = 0
    for seed in range(30):
        raw = bookings.chat(random.Random(seed))
        chat = [Message(role=m["role"], text=m["content"], state=m.get("state")) for m in raw]
        turns = interrupted(chat, random.Random(seed))
        lengthened += len(turns) > len(chat)
        own = {message.text for message in chat}
        assert [turn.text for turn in turns if turn.text in own] == [each.text for each in chat]
        assert all(a.position < b.position for a, b in pairwise(turns))
        labelled = [turn for turn in turns if turn.state is not None]
        assert all(a.state == b.state for a, b in pairwise(labelled) if b.text not in own)
    assert lengthened


def test_a_step_is_the_same_alone_and_packed_among_others(tiny):
    model, tokenizer, about = load_tracker(tiny / "sources/tracker")
    inputs, steps = Inputs(tokenizer.backend_tokenizer, about.slots), []
    for seed in range(20):
        raw = bookings.chat(random.Random(seed))
        turns = numbered(Message(role=each["role"], text=each["content"]) for each in raw)
        said, at = list(map(inputs.said, turns)), len(turns) - 1
        steps.append(Step(show(said.__getitem__, range(at + 1), at), {}, range(seed % 6 + 1)))
    together = in_pytorch(model)(inputs.arrays(steps))[0]
    served = Tracker(tiny / "tracker", "cpu")
    for step, expected in zip(steps, together, strict=True):
        (alone,) = served.run(inputs.arrays([step]))[0]
        np.testing.assert_allclose(np.exp(alone), np.exp(expected[: len(alone)]), atol=1e-3)


def test_train_export_for_other_slots_and_track(tiny, command, tmp_path):
    chats = bookings.write(tmp_path / "chats.jsonl", 30)
    run = shutil.copytree(tiny / "sources/bert-gru", tmp_path / "run")
    data = ["--train", chats, "--valid", chats, "--out", run, "--schema", bookings.SCHEMA]
    training = "train", "tracker", *data, "--encoder", tiny / "sources/bert", "--epochs", 2
    assert "Time is up" in command(*training, "--max-minutes", 0)
    assert "Resuming after batch 1 " in command(*training)
    (tmp_path / "new.yml").write_text("slots: {pet: the name of a pet}")
    models = "--checkpoint", run, "--decoder", tiny / "sources/llama"
    shutil.copytree(tiny / "tracker", "bundle")  # it is replaced
    assert "ok     tracker" in command("export", "bundle", *models, "--schema", "new.yml")
    with Agent(":memory:", "bundle") as agent:
        assert [slot.name for slot in agent.tracker.slots] == ["pet"]
        assert agent.reply("ana", "hello", max_tokens=2).state.keys() <= {"pet"}


def test_bad_labels_stop_training_before_a_model_is_fetched(command, tmp_path):
    chats = bookings.write(tmp_path / "chats.jsonl", 3)
    (tmp_path / "few.yml").write_text("slots: {pet: the name of a pet}")
    data = ["--train", chats, "--valid", chats, "--out", "run", "--encoder", "missing"]
    with pytest.raises(DialogxError, match="has no slot"):
        command("train", "tracker", *data, "--schema", "few.yml")


def test_the_default_bert_exports_in_8_bits(tmp_path):
    torch.manual_seed(0)
    slots = read_schema([bookings.SCHEMA])
    model, tokenizer = new_tracker(DEFAULT_TRACKER, slots)
    (out := tmp_path / "bundle").mkdir()
    export_tracker(
        model.eval(), tokenizer, Trained(DEFAULT_TRACKER, slots, {}), out, Target("cpu", "int8")
    )
    assert all(each.passed for each in check_tracker(Tracker(out, "cpu"), model, "int8"))
    assert (out / "tracker.onnx.data").stat().st_size < 45e6


def test_eval_state_carries_its_own_state(tiny, command, tmp_path):
    chats = bookings.write(tmp_path / "test.jsonl", 25, seed=2)
    result = json.loads(command("eval", "state", chats, "--model", tiny / "tracker", "--json"))
    assert list(result["contexts"]) == ["top-2+last-2", "last-4", "last-2", "all"]
    assert result["contexts"]["top-2+last-2"]["joint"][0] > 75

    # The labels are wrong from the first turn on. Were they fed in, the second turn would match.
    labels = {"train-day": "Monday", "train-people": 6}
    said = [{"role": "user", "content": t, "state": labels} for t in (bookings.TRAIN, "hello")]
    chats.write_text(json.dumps({"id": "a", "messages": said}))
    given = chats, "--model", tiny / "tracker", "--context", "last-2", "--given-groups"
    figures = json.loads(command("eval", "state", *given, "--json"))["contexts"]["last-2"]
    assert [figures[name][0] for name in ("joint", "precision", "recall")] == [0, 50, 50]
    assert "over 2 turns of 1 chat" in command("eval", "state", *given)
    with pytest.raises(DialogxError, match="has no tracker"):
        command("eval", "state", chats, "--model", tiny / "llama")
