"""Zoo models of a few thousand weights, and a corpus whose replies depend on the first turn."""

import json

import torch

from dialogx.core.vocabulary import Vocabulary
from dialogx.core.zoo import Size
from dialogx.export.zoo import export_zoo
from dialogx.models.zoo.model import ZooModel, save_zoo
from dialogx.training.zoo import Example

TINY = Size(16, 12, 2, 2, 2, 0.0, 2, 4, 10, 100, 6, 12, 8)
PETS = ["cat", "dog", "fox", "owl"]
CHATS = [[f"I have a {pet}.", "Nice!", "What is it?", f"It's a {pet}."] for pet in PETS]
VOCABULARY = Vocabulary.of((turn for chat in CHATS for turn in chat), 100)


def model_of(arch, size=TINY):
    torch.manual_seed(0)
    return ZooModel(arch, size, VOCABULARY).eval()


def example(*texts):
    *history, reply = map(VOCABULARY.encode, texts)
    return Example(history, reply)


def exported(model, folder):
    save_zoo(model, folder)
    export_zoo(folder, folder / "bundle", lambda _: None)
    return folder / "bundle"


def write_pets(path, chats=CHATS):
    roles = ("user", "assistant")
    records = (
        {"id": n, "messages": [{"role": roles[at % 2], "content": t} for at, t in enumerate(chat)]}
        for n, chat in enumerate(chats)
    )
    path.write_text("\n".join(map(json.dumps, records)))
    return path
