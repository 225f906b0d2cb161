"""The table from which a reply's next tokens are guessed."""

from pathlib import Path

import numpy as np

from dialogx.agent.drafts import build_table
from dialogx.agent.prompter import Prompter
from dialogx.core.manifest import DRAFTS

REPLIES = Path(__file__).with_name("replies.txt")  # the default decoder's; see probes/README.md


def export_drafts(prompter: Prompter, folder: Path) -> None:
    replies = REPLIES.read_text("utf-8").splitlines()
    np.save(folder / DRAFTS, build_table(map(prompter.bare_reply, replies)))
