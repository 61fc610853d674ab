"""Narrow weights with float activations."""

import ml_dtypes
import numpy as np
import pytest

from aot import reference
from tests import models
from tests.passes.quantization.layer import integers, optimized

TYPES = [np.int8, np.uint8, ml_dtypes.int4, ml_dtypes.uint4]


def check(ports, body, inputs, dtype, shape, scales, attributes, symmetric):
    """Asserts that the results are onnxruntime's and that no constant holds the weights in more than a byte each."""
    generator = np.random.default_rng(0)
    zero_point = integers(generator, dtype, *scales)
    middle = np.full(scales, -(-ml_dtypes.iinfo(dtype).max // 2) if "u" in np.dtype(dtype).name else 0).astype(dtype)
    model = models.parse(
        f"g ({ports}) => (y) {{ w = DequantizeLinear<{attributes}>(q, scale, zero) {body} }}",
        q=integers(generator, dtype, *shape),
        scale=generator.uniform(0.001, 0.01, scales).astype(np.float32),
        zero=middle if symmetric else zero_point,
    )
    graph = optimized(model)
    models.assert_same(reference.run(graph, list(inputs.values())), models.run_onnxruntime(model, inputs), atol=1e-4)
    stored = {value for value in graph.uses if value.data is not None}
    assert sum(value.nbytes for value in stored) < 1.5 * np.prod(shape)
    return graph


def weight_types(graph):
    return [node.inputs[1].dtype.name for node in graph.nodes if node.op in ("conv", "matmul")]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize(
    ("depth", "scales", "attributes"),
    [
        (64, (), "axis=0"),
        (64, (40,), "axis=1"),
        (64, (2, 40), "axis=0, block_size=32"),
        (90, (3, 40), "axis=0, block_size=32"),
    ],
)
def test_matrices(dtype, symmetric, depth, scales, attributes):
    inputs = {"x": models.random(2, 3, depth)}
    graph = check(
        f"float[2,3,{depth}] x", "y = MatMul(x, w)", inputs, dtype, (depth, 40), scales, attributes, symmetric
    )
    assert weight_types(graph) == [np.dtype(dtype).name.removeprefix("u")]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("symmetric", [True, False])
def test_convolutions(dtype, symmetric):
    inputs = {"x": models.random(1, 8, 5, 5)}
    body = "y = Conv<pads=[1,1,1,1]>(x, w)"
    graph = check("float[1,8,5,5] x", body, inputs, dtype, (16, 8, 3, 3), (16,), "axis=0", symmetric)
    assert weight_types(graph) == [np.dtype(dtype).name.removeprefix("u")] * (1 if symmetric else 2)


@pytest.mark.parametrize("dtype", [np.uint8, ml_dtypes.int4])
@pytest.mark.parametrize(
    ("scales", "attributes"), [((), "axis=0"), ((50,), "axis=0"), ((50, 2), "axis=1, block_size=32")]
)
def test_an_embedding_dequantises_only_its_rows(dtype, scales, attributes):
    inputs = {"x": np.array([[3, 49, -1]])}
    graph = check("int64[1,3] x", "y = Gather(w, x)", inputs, dtype, (50, 64), scales, attributes, False)
    assert max(node.output.size for node in graph.nodes) == 3 * 64
