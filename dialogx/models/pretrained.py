"""Pretrained models by hub name or folder, with errors that name the fix."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers

from dialogx.core.errors import DialogxError, first_line
from dialogx.core.manifest import EncoderSpec


def read_config(source: str, role: str, families: Collection[str]) -> Any:
    """Fetch only config.json, so that a wrong model is refused before its weights are fetched."""
    transformers.logging.set_verbosity_error()
    with _loading(source, role):
        raw, _ = transformers.PretrainedConfig.get_config_dict(located(source))
    if not raw:
        raise DialogxError(f"The {role} {source!r} has no config.json. Give a transformers model.")
    if raw.get("model_type") not in families:
        raise DialogxError(
            f"The {role} {source!r} is of the {raw.get('model_type')!r} family. "
            f"Choose a model whose model_type is {' or '.join(map(repr, families))}."
        )
    return transformers.AutoConfig.for_model(**raw)


def encoder_spec(source: str) -> EncoderSpec:
    """E5 models were trained with prefixes and last-layer means. Other BERTs follow the paper."""
    config = read_config(source, "encoder", ["bert"])
    is_e5 = "e5" in Path(source).name.lower().replace("_", "-").split("-")
    return EncoderSpec(
        size=config.hidden_size,
        window=config.max_position_embeddings,
        layer=-1 if is_e5 else -2,
        query_prefix="query: " if is_e5 else "",
        passage_prefix="passage: " if is_e5 else "",
    )


def load_encoder(source: str) -> tuple[Any, Any]:
    return _load(transformers.AutoModel, source, "encoder", add_pooling_layer=False)


def load_decoder(source: str) -> tuple[Any, Any]:
    return _load(transformers.AutoModelForCausalLM, source, "decoder")


def _load(kind: Any, source: str, role: str, **options: Any) -> tuple[Any, Any]:
    with _loading(source, role):
        tokenizer = transformers.AutoTokenizer.from_pretrained(located(source))
        model, report = kind.from_pretrained(
            located(source),
            dtype=torch.float32,
            attn_implementation="eager",
            output_loading_info=True,
            **options,
        )
    if report["missing_keys"]:  # transformers would fill them with random numbers
        raise DialogxError(
            f"The {role} {source!r} has no weights for {report['missing_keys'][0]}. "
            "Choose a complete checkpoint."
        )
    return model.eval(), tokenizer


def located(source: str) -> str:
    """A hub name as it is, and a folder by its whole path."""
    folder = Path(source).expanduser()
    return str(folder.resolve()) if folder.is_dir() else source


@contextmanager
def _loading(source: str, role: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # the hub client, tokenizers and safetensors each have their own
        raise DialogxError(
            f"The {role} {source!r} cannot be downloaded or read: {first_line(error)}. Check the "
            "name and your connection to huggingface.co, or give a folder that holds the model."
        ) from error
