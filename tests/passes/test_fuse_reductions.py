import numpy as np
import pytest

from aot import ops, reference
from aot.ir import Graph, constant, placeholder
from aot.ir.expr import clamp
from aot.ir.types import I8, I32
from aot.passes.fuse_reductions import fuse_reductions
from aot.passes.fuse_tables import fuse_tables
from tests.passes.quantization.layer import Layer, kinds, optimized


def fused(graph, inputs):
    result = fuse_reductions(fuse_tables(graph))
    for got, wanted in zip(reference.run(result, inputs), reference.run(graph, inputs), strict=True):
        np.testing.assert_array_equal(got, wanted)
    return kinds(result)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
@pytest.mark.parametrize("call", ["Softmax(x)", "LayerNormalization(x, gamma)"])
def test_a_quantized_row_operation_is_one_step(call, dtype):
    layer = Layer(f"real = {call}", gamma=np.linspace(1, 2, 40, dtype=np.float32)).input("x", (6, 40), dtype)
    assert fused(optimized(layer.model(dtype)), list(layer.inputs.values())) == ["reduce_map"]


def test_a_total_that_others_read_stays():
    x = placeholder(I8, (3, 5))
    top = ops.reduce(x, "max", [1])
    graph = Graph((x,), (ops.scalar("sub", x, top), top))
    assert fused(graph, [np.arange(15, dtype=I8).reshape(3, 5)]) == ["reduce", "map"]


@pytest.mark.parametrize(("highest", "expected"), [(8, ["map"]), (9, ["map", "gather"])])
def test_only_an_index_that_is_in_range_for_certain_is_a_lookup(highest, expected):
    x = placeholder(I32, (5,))
    found = ops.gather(constant(np.arange(9) ** 2, I32), ops.compute(lambda each: clamp(each, 0, highest), x))
    assert fused(Graph((x,), (found,)), [np.arange(-1, 4, dtype=I32)]) == expected


def test_arithmetic_on_a_byte_joins_its_table():
    x = placeholder(I8, (256,))
    y = ops.compute(lambda each: each * 3 + 1, ops.gather(constant(np.arange(256) // 3, I8), x))
    graph = Graph((x,), (y,))
    assert fused(graph, [np.arange(256).astype(I8)]) == ["map"]
    assert fuse_tables(graph).nodes[-1].expr.op == "lookup"
