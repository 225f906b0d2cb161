"""The GRU relevance graph: incremental steps, then additive attention over cached keys."""

from pathlib import Path

import numpy as np

from dialogx.core.manifest import PREFIX, RELEVANCE
from dialogx.export.graph import Graph
from dialogx.models.decoder import Prefix
from dialogx.models.relevance import RelevanceEncoder


def export_relevance(model: RelevanceEncoder, folder: Path) -> None:
    """Inputs: new turns' `vectors`, the `state` before them, and earlier turns' `keys`.

    The first `seen` vectors are already part of the state, and need only their keys.
    """
    spec, g = model.spec, Graph()
    weights = {name: value.numpy() for name, value in model.state_dict().items()}

    def linear(x: str, name: str) -> str:
        return g.linear(x, weights[f"{name}.weight"], weights.get(f"{name}.bias"))

    def gates(name: str, layer: int) -> np.ndarray:
        reset, update, new = np.split(weights[f"gru.{name}_l{layer}"], 3)  # PyTorch's order
        return np.concatenate([update, reset, new])[None]

    vectors = g.input("vectors", np.float32, "batch", "turns", spec.size)
    seen = g.input("seen", np.int64, 1)
    state = g.input("state", np.float32, spec.layers, "batch", spec.size)
    keys = g.input("keys", np.float32, "batch", "earlier", spec.attention_size)

    vectors = g.op("Div", g.op("Sub", vectors, weights["centre"]), weights["scale"])
    x = g.op("Transpose", g.op("Slice", vectors, seen, [2**62], [1]), perm=[1, 0, 2])
    states = []
    for layer in range(spec.layers):
        steps, last = g.ops(
            2,
            "GRU",
            x,
            gates("weight_ih", layer),
            gates("weight_hh", layer),
            np.hstack([gates("bias_ih", layer), gates("bias_hh", layer)]),
            "",
            g.op("Gather", state, [layer]),
            hidden_size=spec.size,
            linear_before_reset=1,  # as PyTorch computes it
        )
        x = g.op("Squeeze", steps, [1])
        states.append(last)
    prediction = linear(g.op("Gelu", linear(g.op("Squeeze", last, [0]), "hidden")), "predict")
    query = g.op("Unsqueeze", linear(prediction, "query"), [1])
    new_keys = linear(vectors, "key")
    mixed = g.op("Add", g.op("Concat", keys, new_keys, axis=1), query)
    energies = g.op("MatMul", g.op("Tanh", mixed), weights["energy.weight"][0])

    new_state = g.op("Concat", *states, axis=0)
    g.output("new_state", new_state, np.float32, spec.layers, "batch", spec.size)
    g.output("new_keys", new_keys, np.float32, "batch", "turns", spec.attention_size)
    prediction = g.op("Add", g.op("Mul", prediction, weights["scale"]), weights["centre"])
    g.output("prediction", prediction, np.float32, "batch", spec.size)
    g.output("energies", energies, np.float32, "batch", "all")
    g.save(folder / f"{RELEVANCE}.onnx")


def export_prefix(model: Prefix, folder: Path) -> None:
    """Equation 6, as a graph of its own: it is small, and stays in fp32."""
    weights, g = {name: value.numpy() for name, value in model.state_dict().items()}, Graph()
    x = g.input("summary", np.float32, "batch", model.linear.in_features)
    x = g.op("Gelu", g.op("Div", g.op("Sub", x, weights["centre"]), weights["scale"]))
    x = g.linear(x, weights["linear.weight"], weights["linear.bias"])
    z = g.op("LayerNormalization", x, weights["norm.weight"], weights["norm.bias"])
    g.output("z", z, np.float32, "batch", model.linear.out_features)
    g.save(folder / f"{PREFIX}.onnx")
