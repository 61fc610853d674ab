import numpy as np
import pytest

from aot import ops, reference
from aot.frontend.common.precision import pinned
from aot.ir import Graph, constant, placeholder
from aot.ir.expr import call, dequantize, literal, quantize
from aot.ir.types import is_narrow
from aot.passes.eliminate_data_type import eliminate_data_type
from aot.targets import resolve_target
from tests.lowering.programs import X86, Case, slow
from tests.models import random

GENERIC = resolve_target("generic")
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
    after = eliminate_data_type(before, GENERIC)
    assert any(map(computes_on_narrow_types, before.nodes)) and not any(map(computes_on_narrow_types, after.nodes))
    (expected,), (actual,) = (reference.run(graph, [random(4, 6).astype(dtype)]) for graph in (before, after))
    np.testing.assert_array_equal(actual.astype(np.float32), expected.astype(np.float32))


def test_moves_and_packed_weights_stay():
    half, x = placeholder("float16", (2, 3)), placeholder("float32", (2, 3))
    moved = ops.concat([ops.pad(half, [(1, 0), (0, 0)]), ops.gather(half, constant([1]))], 0)
    graph = Graph((half, x), (moved, ops.matmul(x, constant(np.ones((3, 2)), INT4))))
    assert eliminate_data_type(graph, GENERIC).outputs == graph.outputs


@pytest.mark.parametrize("target", [*X86[-1:], *slow(*X86[:-1], "armv8-a")])
def test_casts_of_float16_that_stay_round_every_tie_in_vectors_and_in_scalars(target):
    every = np.arange(2**16, dtype=np.uint16).view(np.float16)
    finite = every[:0x7C00].astype(np.float32)
    ties = (finite + np.append(finite[1:], np.float32(2**16))) / 2
    near = (ties.view(np.int32)[:, None] + np.int32([-1, 0, 1])).view(np.float32).ravel()
    numbers = np.concatenate([near, -near, [np.inf, -np.inf, np.nan, 3e38, 1e-45]], dtype=np.float32)
    case = Case()
    x, halves = case.given(numbers), case.given(every[3:])
    rounded = ops.compute(lambda v: pinned(v.cast(np.float16)).cast(np.float32), x)
    in_scalars = ops.compute(lambda v: v.cast(np.float64).cast(np.float32).cast(np.float16), x)
    with_gaps = ops.cast(ops.slice_axis(halves, 0, 0, None, 2), np.float32)
    outputs = [ops.cast(x, np.float16), rounded, ops.cast(halves, np.float32), in_scalars, with_gaps]
    graph = case.graph(outputs)
    assert eliminate_data_type(graph, resolve_target(target)).outputs == graph.outputs
    for got, wanted in zip(case.run(outputs, target), reference.run(graph, [numbers, every[3:]]), strict=True):
        np.testing.assert_array_equal(got, wanted)
        assert (np.signbit(got) == np.signbit(wanted))[~np.isnan(wanted)].all()
