import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dialogx.agent.runtime import open_session
from dialogx.export import products
from dialogx.export.graph import Graph


@given(st.integers(0, 2**32), st.integers(2, 65), st.sampled_from([0, 3]))
def test_no_pair_of_levels_can_overflow_16_bits(seed, inputs, mean):
    weight = np.random.default_rng(seed).normal(mean, 1, (9, inputs)).astype(np.float32)
    levels, scales = products.round_in_pairs(weight)
    pairs = np.pad(levels.astype(int), ((0, inputs % 2), (0, 0))).reshape(-1, 2, 9)
    assert 255 * max(pairs.clip(0).sum(1).max(), (-pairs).clip(0).sum(1).max()) < 2**15
    assert (np.abs(levels * scales - weight.T) <= 0.501 * scales).all()


@pytest.mark.parametrize(
    ("product", "error"),
    [
        (products.in_rows, 0.03),
        (products.in_spread_rows, 0.03),
        (products.in_blocks, 0.03),
        (lambda *given: products.in_blocks(*given, bits=4), 0.15),
        (products.in_half, 0.002),
    ],
)
def test_a_product_is_near_and_no_row_depends_on_another(tmp_path_factory, product, error):
    random, g = np.random.default_rng(0), Graph()
    weight, bias = random.standard_normal((48, 96), "f"), random.standard_normal(48, "f")
    x = g.input("x", np.float32, 1, "rows", 96)
    g.output("y", product(g, x, weight, bias), np.float32, 1, "rows", 48)
    path = tmp_path_factory.mktemp("graph") / "product.onnx"
    g.save(path)
    session = open_session(path, "cpu")
    rows = random.standard_normal((1, 3, 96), "f") * np.array([[1], [1000], [0]], "f")
    (together,), (alone,) = (session.run(None, {"x": each})[0] for each in (rows, rows[:, :1]))
    for actual, expected in zip(together, rows[0] @ weight.T + bias, strict=True):
        assert np.linalg.norm(actual - expected) < error * np.linalg.norm(expected)
    np.testing.assert_allclose(together[0], alone[0], atol=1e-4)
