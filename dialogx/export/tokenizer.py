"""A model's tokenizer, as one file that serving reads without transformers."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from dialogx.core.errors import DialogxError
from dialogx.core.manifest import DECODER


def save_tokenizer(tokenizer: Any, folder: Path, part: str, lower_case: bool = False) -> None:
    if not tokenizer.is_fast:
        raise DialogxError(f"The {part} has no tokenizer.json. Choose a model that has one.")
    raw = json.loads(tokenizer.backend_tokenizer.to_str())
    raw["padding"] = raw["truncation"] = None
    if lower_case:
        steps = filter(None, [raw["normalizer"], {"type": "Lowercase"}])
        raw["normalizer"] = {"type": "Sequence", "normalizers": list(steps)}
    for token in raw["added_tokens"]:
        # Markup such as <tool_call> is often added without this flag, and users could type it.
        token["special"] = token["special"] or token["content"].startswith("<")
    (folder / f"{part}.tokenizer.json").write_text(json.dumps(raw), encoding="utf-8")


def save_decoder_tokenizer(tokenizer: Any, folder: Path, lower_case: bool) -> None:
    """With the tokens that are only white space, and so may not open a reply."""
    save_tokenizer(tokenizer, folder, DECODER, lower_case)
    texts = tokenizer.backend_tokenizer.decode_batch([[id_] for id_ in range(len(tokenizer))])
    blank = [id_ for id_, text in enumerate(texts) if not text.strip()]
    np.save(folder / f"{DECODER}.blank.npy", np.array(blank, np.int32))
