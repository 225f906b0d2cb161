"""A peer for `dialogx eval recall`: the cosine of all-MiniLM-L6-v2, in fp32."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

from dialogx.agent.runtime import open_session
from dialogx.core.errors import DialogxError, first_line

_SOURCE = "Xenova/all-MiniLM-L6-v2"  # the ONNX export of sentence-transformers' model
_WINDOW = 256  # tokens, as sentence-transformers sets it


class MiniLM:
    def __init__(self, device: str) -> None:
        try:
            from huggingface_hub import hf_hub_download

            graph, tokens = (
                hf_hub_download(_SOURCE, name) for name in ("onnx/model.onnx", "tokenizer.json")
            )
        except (ImportError, OSError, ValueError) as error:
            raise DialogxError(f"{_SOURCE} cannot be downloaded: {first_line(error)}") from error
        self._session = open_session(Path(graph), device)
        self._tokenizer = Tokenizer.from_file(tokens)
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(_WINDOW)

    def directions(self, texts: Sequence[str]) -> np.ndarray:
        vectors = np.array(list(map(self._vector, texts)))
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def _vector(self, text: str) -> np.ndarray:
        ids = np.array([self._tokenizer.encode(text).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        return self._session.run(None, feed)[0][0].mean(0)
