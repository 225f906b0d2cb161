"""Each decoder family's weights, in the one arrangement that the decoder graph is built from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dialogx.core.errors import DialogxError

MAX_WINDOW = 2048  # tokens; prompts hold a handful of turns, so a longer window buys nothing


@dataclass(frozen=True)
class Block:
    """The PyTorch modules of one transformer layer."""

    attention_norm: Any
    qkv: list[Any]  # concatenated, their outputs are the queries, keys and values
    attention_out: Any
    mlp_norm: Any
    mlp_in: list[Any]  # one projection for GELU; the gate and the up projection for SwiGLU
    mlp_out: Any


@dataclass(frozen=True)
class Transformer:
    family: str
    embedding: Any
    blocks: list[Block]
    final_norm: Any
    head: Any
    heads: int
    kv_heads: int
    head_size: int
    window: int
    positions: Any = None  # a learned table, or
    rotary: Any = None  # the module that gives rotary angles


def _gpt2(model: Any) -> Transformer:
    config, body = model.config, model.transformer
    _require(config, activation_function="gelu_new", scale_attn_by_inverse_layer_idx=False)
    return Transformer(
        family="gpt2",
        embedding=body.wte,
        blocks=[
            Block(h.ln_1, [h.attn.c_attn], h.attn.c_proj, h.ln_2, [h.mlp.c_fc], h.mlp.c_proj)
            for h in body.h
        ],
        final_norm=body.ln_f,
        head=model.lm_head,
        heads=config.n_head,
        kv_heads=config.n_head,
        head_size=config.n_embd // config.n_head,
        window=min(config.n_positions, MAX_WINDOW),
        positions=body.wpe,
    )


def _llama(model: Any) -> Transformer:
    config, body = model.config, model.model
    _require(config, hidden_act="silu")
    return Transformer(
        family="llama",
        embedding=body.embed_tokens,
        blocks=[
            Block(
                layer.input_layernorm,
                [layer.self_attn.q_proj, layer.self_attn.k_proj, layer.self_attn.v_proj],
                layer.self_attn.o_proj,
                layer.post_attention_layernorm,
                [layer.mlp.gate_proj, layer.mlp.up_proj],
                layer.mlp.down_proj,
            )
            for layer in body.layers
        ],
        final_norm=body.norm,
        head=model.lm_head,
        heads=config.num_attention_heads,
        kv_heads=config.num_key_value_heads,
        head_size=body.layers[0].self_attn.head_dim,
        window=min(config.max_position_embeddings, MAX_WINDOW),
        rotary=body.rotary_emb,
    )


# Keyed by `model_type` in a model's config.json.
FAMILIES: dict[str, Callable[[Any], Transformer]] = {
    "gpt2": _gpt2,
    "llama": _llama,
    "qwen2": _llama,
}


def describe(model: Any) -> Transformer:
    return FAMILIES[model.config.model_type](model)


def _require(config: Any, **expected: object) -> None:
    for key, value in expected.items():
        if getattr(config, key) != value:
            raise DialogxError(
                f"The decoder has {key}={getattr(config, key)!r}, and dialogx exports only "
                f"{key}={value!r}. Choose another decoder."
            )
