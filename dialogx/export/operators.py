"""The decoder's operations that ONNX Runtime has fused kernels for, and TensorRT does not."""

import numpy as np

from dialogx.export.graph import CONTRIB, Graph


class Fused:
    """For a CPU. GroupQueryAttention is left out: it rounds one row otherwise than several."""

    def __init__(self, g: Graph, positions: str, angles: list[np.ndarray], size: int) -> None:
        """`angles` are the cosines and sines, each [window, size / 2], or none."""
        self.g, self.positions, self.size = g, positions, size
        self.angles = list(map(g.constant, angles))

    def split(self, x: str, heads: list[int]) -> list[str]:
        return self.g.ops(len(heads), "Split", x, heads, axis=1)

    def rotate(self, x: str) -> str:
        return self.g.op("RotaryEmbedding", x, self.positions, *self.angles, domain=CONTRIB)

    def scores(self, queries: str, keys: str, dtype: type) -> str:
        scale = self.size**-0.5
        return self.g.op("FusedMatMul", queries, keys, transB=1, alpha=scale, domain=CONTRIB)

    def rms_norm(self, x: str, gain: np.ndarray, epsilon: float) -> str:
        return self.g.op("SimplifiedLayerNormalization", x, gain, epsilon=epsilon)

    def silu(self, x: str) -> str:
        return self.g.op("QuickGelu", x, alpha=1.0, domain=CONTRIB)

    def gelu(self, x: str) -> str:
        return self.g.op("FastGelu", x, domain=CONTRIB)


class Standard:
    """For a GPU.

    Nothing is split or joined in unequal parts: on CUDA, onnxruntime 1.23 passes such sizes through
    a buffer that it reuses, which a replayed graph would go on reading.
    """

    def __init__(self, g: Graph, positions: str, angles: list[np.ndarray], size: int) -> None:
        self.g, self.size, self.angles = g, size, []
        for table, sign in zip(angles, (1, -1), strict=False):
            rows = g.op("Gather", np.hstack([sign * table, table]), positions)
            self.angles.append(g.op("Unsqueeze", rows, [1]))

    def split(self, x: str, heads: list[int]) -> list[str]:
        ends = np.cumsum(heads).tolist()
        return [self.g.op("Slice", x, [e - n], [e], [1]) for n, e in zip(heads, ends, strict=True)]

    def rotate(self, x: str) -> str:
        g, (cosines, sines) = self.g, self.angles
        partners = g.op("Gather", x, np.roll(np.arange(self.size), self.size // 2), axis=3)
        return g.op("Add", g.op("Mul", x, cosines), g.op("Mul", partners, sines))

    def scores(self, queries: str, keys: str, dtype: type) -> str:
        """In fp32, from keys in `dtype`. Queries are scaled first, lest fp16 overflow."""
        g = self.g
        queries = g.op("Mul", queries, self.size**-0.5)
        keys = g.op("Transpose", keys, perm=[0, 1, 3, 2])
        if dtype == np.float32:
            return g.op("MatMul", queries, keys)
        return g.cast(g.op("MatMul", g.cast(queries, dtype), keys), np.float32)

    def rms_norm(self, x: str, gain: np.ndarray, epsilon: float) -> str:
        g = self.g
        power = g.op("Add", g.op("ReduceMean", g.op("Pow", x, 2.0), [-1]), epsilon)
        return g.op("Mul", g.op("Div", x, g.op("Sqrt", power)), gain)

    def silu(self, x: str) -> str:
        return self.g.op("Mul", x, self.g.op("Sigmoid", x))

    def gelu(self, x: str) -> str:
        return self.g.op("Gelu", x, approximate="tanh")
