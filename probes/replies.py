"""Write the decoder's own replies to turns of some chats. Drafts are guessed from such replies."""

import argparse
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from dialogx import Agent
from dialogx.core.turns import ROLES, Message
from dialogx.corpora import read_chats

_CLIENTS = 8


def openings(path: Path, count: int) -> list[list[Message]]:
    """Mostly one turn, which is quickest to read; else a turn and the two before it."""
    chooser, chats = random.Random(0), [list(chat.messages) for chat in read_chats(path)]
    found = []
    for chat in chooser.choices([chat for chat in chats if chat], k=count):
        end = 1 + chooser.choice([at for at, turn in enumerate(chat) if turn.role == "user"] or [0])
        turns = chat[end - 3 : end] if end > 2 and chooser.random() < 0.2 else chat[end - 1 : end]
        found.append([replace(t, role=ROLES[at % 2], name=None) for at, t in enumerate(turns)])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--each", type=int, default=800, help="replies for each file")
    parser.add_argument("--model")
    args = parser.parse_args()
    chats = [each for path in args.files for each in openings(path, args.each)]
    random.Random(0).shuffle(chats)
    with (
        Agent(":memory:", args.model, max_tokens=64) as agent,
        ThreadPoolExecutor(_CLIENTS) as pool,
    ):
        for text in pool.map(lambda chat: agent.complete(chat).finish().text, chats):
            print(" ".join(text.split()), flush=True)


if __name__ == "__main__":
    main()
