"""Each contender's form of a model, written once to a folder and kept for later runs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
import transformers

from dialogx.export.bundle import export_bundle
from dialogx.export.decoder import export_decoder
from dialogx.export.families import describe
from dialogx.export.target import Target
from dialogx.models.pretrained import load_decoder

_GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{each}_proj": f"attn_{each}" for each in "qkv"},
    **{f"mlp.{each}_proj": f"ffn_{each}" for each in ("gate", "up", "down")},
}


def kept(work: Path, write: Callable[..., object], source: str, *options: str) -> Path:
    folder = work / "-".join([Path(source).name, write.__name__, *options])
    if not folder.exists():
        partial = work / "partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        write(partial, source, *options)
        partial.rename(folder)
    return folder


def bundle(folder: Path, source: str, device: str, precision: str) -> None:
    export_bundle(folder, decoder=source, device=device, precision=precision)


def random_large(folder: Path, _: str) -> None:
    """DialoGPT-large's shape, for a machine that cannot download it."""
    torch.manual_seed(0)
    config = transformers.GPT2Config(n_embd=1280, n_layer=36, n_head=20)
    model = transformers.GPT2LMHeadModel(config).eval()
    model.save_pretrained(folder)
    export_decoder(describe(model), folder, Target("cuda", "fp16"))


def ctranslate2(folder: Path, source: str) -> None:
    from ctranslate2.converters import TransformersConverter

    TransformersConverter(source).convert(str(folder), quantization="int8", force=True)


def optimum(folder: Path, source: str) -> None:
    """In fp32, which is all that it offers within 1% of fp32's perplexity."""
    from optimum.exporters.onnx import main_export

    main_export(source, folder, "text-generation-with-past", do_validation=False)


def genai(folder: Path, source: str) -> None:
    """Its builder needs transformers 5, which is installed for that one command."""
    from huggingface_hub import snapshot_download

    newer = folder / "packages"
    install = [sys.executable, "-m", "pip", "install", "--quiet", "--target", newer]
    subprocess.run([*install, "transformers>=5"], check=True)
    files = snapshot_download(source, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    command = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-i", files, "-o", folder]
    command += ["-c", folder / "cache", "-p", "int8", "-e", "cpu", "--extra_options"]
    options = ["accuracy_level=4", "block_size=256", "prune_lm_head=true", "hf_token=false"]
    environment = os.environ | {"PYTHONPATH": str(newer)}
    subprocess.run(command + options, check=True, stdout=subprocess.DEVNULL, env=environment)
    shutil.rmtree(newer)


def gguf(folder: Path, source: str) -> None:
    """Q8_0, without a tokenizer. The benchmark's perplexity shows whether it is right."""
    from gguf import GGMLQuantizationType, GGUFWriter, quants

    model = load_decoder(source)[0]
    config, writer = model.config, GGUFWriter(folder / "model.gguf", "llama")
    heads = {"q": config.num_attention_heads, "k": config.num_key_value_heads}
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(heads["q"])
    writer.add_head_count_kv(heads["k"])
    writer.add_rope_freq_base(config.rope_theta)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    for name, parameter in model.named_parameters():
        array = parameter.detach().numpy()
        for theirs, ours in _GGUF_NAMES.items():
            name = name.replace(theirs, ours)
        if count := heads.get(name.removesuffix(".weight").rpartition("attn_")[2]):
            # llama.cpp rotates neighbouring pairs, and transformers the two halves of a head.
            array = array.reshape(count, 2, -1, array.shape[1]).swapaxes(1, 2).reshape(array.shape)
        kind = GGMLQuantizationType.Q8_0 if array.ndim == 2 else GGMLQuantizationType.F32
        writer.add_tensor(name, quants.quantize(np.ascontiguousarray(array), kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def sentence_transformers(folder: Path, source: str) -> None:
    """Its ONNX backend, optimised and then quantised by its own functions."""
    import sentence_transformers as library

    def load(name: str) -> object:
        options = {"provider": "CPUExecutionProvider", "file_name": f"onnx/{name}.onnx"}
        return library.SentenceTransformer(str(folder), backend="onnx", model_kwargs=options)

    library.SentenceTransformer(source).save(str(folder))
    exporting = {"provider": "CPUExecutionProvider", "export": True}
    library.SentenceTransformer(source, backend="onnx", model_kwargs=exporting).save(str(folder))
    library.export_dynamic_quantized_onnx_model(load("model"), "avx512_vnni", str(folder))
    library.export_optimized_onnx_model(load("model"), "O3", str(folder))
