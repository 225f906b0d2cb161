"""Writes a fixture: a bundle and a database, by the dialogx in another folder or in this one.

python -m tests.stored.make OUT.tar.xz [CHECKOUT]
"""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from tests.stored import CHAT, QUESTION
from tests.tiny import make_bert, make_decoder, write_chats


def main(out, checkout="."):
    environment = os.environ | {"PYTHONPATH": str(Path(checkout).resolve())}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)

        def dialogx(line, **given):
            command = [sys.executable, "-m", "dialogx", *line.split()]
            subprocess.run(command, cwd=folder, env=environment, check=True, text=True, **given)

        make_bert(folder / "bert", size=16)
        make_decoder(folder / "llama", "llama", size=16)
        write_chats(folder / "train.jsonl")
        (folder / "chat.jsonl").write_text(json.dumps(CHAT))
        dialogx("train relevance --train train.jsonl --valid train.jsonl --out run --encoder bert")
        dialogx("export bundle --checkpoint run --encoder bert --decoder llama --precision fp32")
        dialogx("import chat.jsonl --model bundle")
        dialogx("chat --model bundle -c ana --max-tokens 5", input=QUESTION)
        with tarfile.open(out, "w:xz") as archive:
            for path in [*sorted(folder.glob("bundle/*")), folder / "dialogx.db"]:
                archive.add(path, path.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
