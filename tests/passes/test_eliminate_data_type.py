import numpy as np
import pytest

from aot import ops, reference
from aot.ir import Graph, constant, placeholder
from aot.ir.expr import call, dequantize, literal, quantize
from aot.ir.types import is_narrow
from aot.passes.eliminate_data_type import eliminate_data_type
from tests.models import random

INT4 = np.dtype("int4")
CASES = {
    "map": lambda x: ops.compute(lambda v: call("max", v * v + 0.1, 1 / v), x),
    "compare": lambda x: ops.compute(lambda v: v < 0.3, x),
    "matmul": lambda x: ops.matmul(x, constant(random(6, 3), x.dtype)),
    "reduce": lambda x: ops.reduce(x, "max", [1]),
    "sort": lambda x: ops.sort(x, 2)[0],
    "scatter": lambda x: ops.scatter(x, constant([1]), ops.slice_axis(x, 0, 0, 1), "add"),
    "quantize": lambda x: ops.compute(lambda v: quantize(v, literal(0.125, v.dtype), literal(1, INT4)), x),
    "dequantize": lambda x: ops.compute(lambda v: dequantize(v.cast(INT4), literal(0.3, v.dtype), literal(1, INT4)), x),
}


def computes_on_narrow_types(node):
    if node.op == "map":
        terms = [term for term in node.expr.terms() if term.op not in ("arg", "literal", "where", "bitcast")]
        return any(is_narrow(part.dtype) for term in terms for part in (term, *term.args))
    return node.op != "view" and any(is_narrow(value.dtype) for value in (*node.inputs, *node.outputs))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("case", CASES)
def test_narrow_values_are_only_moved_and_the_result_is_the_same(case, dtype):
    x = placeholder(dtype, (4, 6))
    before = Graph((x,), (CASES[case](x),))
    after = eliminate_data_type(before)
    assert any(map(computes_on_narrow_types, before.nodes)) and not any(map(computes_on_narrow_types, after.nodes))
    (expected,), (actual,) = (reference.run(graph, [random(4, 6).astype(dtype)]) for graph in (before, after))
    np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))


def test_moves_and_packed_weights_stay():
    half, x = placeholder("float16", (2, 3)), placeholder("float32", (2, 3))
    moved = ops.concat([ops.pad(half, [(1, 0), (0, 0)]), ops.gather(half, constant([1]))], 0)
    graph = Graph((half, x), (moved, ops.matmul(x, constant(np.ones((3, 2)), INT4))))
    assert eliminate_data_type(graph).outputs == graph.outputs
