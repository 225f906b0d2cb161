"""The BERT graph: exported by Optimum, then made ready for its target."""

import copy
import logging
import os
import tempfile
import warnings
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs
import torch
from optimum.exporters.onnx import export
from optimum.exporters.onnx.model_configs import BertOnnxConfig

from dialogx.agent.encoder import Encoder
from dialogx.core.errors import DialogxError
from dialogx.core.manifest import ENCODER, FORMAT, EncoderSpec, digest
from dialogx.export.graph import save
from dialogx.export.optimise import optimised
from dialogx.export.publish import staged
from dialogx.export.samples import CALIBRATION, sample_texts
from dialogx.export.target import Target
from dialogx.export.tokenizer import save_tokenizer
from dialogx.models.relevance import weights_identity


def export_encoder(
    bert: Any, tokenizer: Any, spec: EncoderSpec, folder: Path, target: Target
) -> None:
    save_tokenizer(tokenizer, folder, ENCODER)
    texts = [spec.passage_prefix + text for text in sample_texts(CALIBRATION)]
    centre = np.concatenate(reference_states(bert, tokenizer, spec, texts)).mean(0)
    np.save(folder / f"{ENCODER}.centre.npy", centre)

    bert = copy.deepcopy(bert)
    del bert.encoder.layer[len(bert.encoder.layer) + 1 + spec.layer :]
    logging.getLogger("optimum").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the tracer's remarks; the export is checked afterwards
        traced = Path(scratch) / "traced.onnx"
        export(bert, BertOnnxConfig(bert.config, task="feature-extraction"), traced, opset=18)
        encode = partial(tokenizer, truncation=True, max_length=spec.window, return_tensors="np")
        model = optimised(traced, target, (dict(encode(text)) for text in texts))
    save(model, folder / f"{ENCODER}.onnx")


def cached_encoder(bert: Any, tokenizer: Any, spec: EncoderSpec, precision: str) -> Encoder:
    """For a CPU, outside any bundle. It is exported once, into the user's cache folder."""
    made_of = weights_identity(bert), tokenizer.backend_tokenizer.to_str(), asdict(spec)
    cache = Path(os.environ.get("DIALOGX_CACHE") or platformdirs.user_cache_path("dialogx"))
    folder = cache / f"encoder-{digest([*made_of, precision, FORMAT])}"
    if not (folder / f"{ENCODER}.onnx").exists():
        try:
            with staged(folder) as new:
                export_encoder(bert, tokenizer, spec, new, Target("cpu", precision))
        except DialogxError as error:
            raise DialogxError(f"{error} DIALOGX_CACHE names it.") from error
    return Encoder(folder, spec, "cpu")


@torch.inference_mode()
def reference_states(
    bert: Any, tokenizer: Any, spec: EncoderSpec, texts: list[str]
) -> list[np.ndarray]:
    """Each text's token vectors [tokens, size], from PyTorch."""
    batch = tokenizer(
        texts, padding=True, truncation=True, max_length=spec.window, return_tensors="pt"
    )
    states = bert(**batch, output_hidden_states=True).hidden_states[spec.layer]
    return [
        row[mask.bool()].numpy() for row, mask in zip(states, batch.attention_mask, strict=True)
    ]
