"""Graphs that are too deep to recurse through, or that have too many paths to follow one by one."""

import numpy as np
import pytest

from aot import ops
from aot.ir import Graph, constant, placeholder
from aot.ir.expr import dequantize, quantize
from aot.ir.text import to_text
from aot.ir.window import Window
from aot.passes.eliminate_pad import eliminate_pad
from aot.passes.fuse_maps import fuse_maps
from aot.passes.quantization import float_nodes, rewrite_quantization
from aot.passes.simplify_concats import simplify_concats
from tests.passes.graphs import assert_same_meaning

STEP = constant(0.5, np.float32)
LONG = 1100


def repeated(count, step, x):
    for _ in range(count):
        x = step(x)
    return x


def real(x):
    return ops.compute(dequantize, x, STEP, constant(0, x.dtype))


def flipped(x):
    return ops.transpose(x, (1, 0))


def rewritten(make, dtype=np.int8):
    """The graph that quantises what `make` gives for two inputs, after the pass, which must change no result."""
    a, b = placeholder(dtype, (2, 2)), placeholder(dtype, (2, 2))
    with ops.standing_for(["node"]):
        before = Graph((a, b), (ops.compute(quantize, make(a, b), STEP, constant(0, np.int8)),))
    after = rewrite_quantization(before)
    assert_same_meaning(before, after)
    return after


def test_views_between_the_integers():
    rewritten(lambda a, b: repeated(LONG, flipped, real(a)))


def test_long_formulas_that_meet_in_different_orders():
    def formula(x):
        return repeated(40, lambda y: ops.scalar("neg", y), real(x))

    rewritten(lambda a, b: ops.scalar("add", formula(a), flipped(formula(b))))


def test_bounds_of_a_long_integer_formula():
    rewritten(lambda a, b: real(repeated(LONG, lambda x: ops.scalar("sub", b, x), a)), np.int32)


@pytest.mark.parametrize(
    ("count", "step"),
    [(28, lambda x: ops.scalar("max", x, x)), (14, lambda x: ops.gather(ops.concat([x] * 4, 0), constant([3, 0])))],
)
def test_values_that_are_read_several_times(count, step):
    graph = rewritten(lambda a, b: repeated(count, step, ops.scalar("add", real(a), real(b))))
    assert float_nodes(graph) == []


def test_pads_before_a_pool():
    x = placeholder(np.float32, (1, 2, 1))
    padded = repeated(LONG, lambda y: ops.pad(y, [(0, 0), (1, 0), (0, 0)]), x)
    (pool,) = eliminate_pad(Graph((x,), (ops.pool(padded, "add", [Window(2)]),))).nodes
    assert pool.windows == (Window(2, before=LONG),)


def test_a_slice_of_nested_concats():
    x, y = placeholder(np.float32, (1,)), placeholder(np.float32, (1,))
    growing = [x]
    for _ in range(LONG):
        growing.append(ops.concat([growing[-1], y], 0))
    assert simplify_concats(Graph((x, y), (ops.slice_axis(growing[-1], 0, 0, 1), *growing))).outputs[0] is x


def test_the_text_of_repeated_squaring():
    x = placeholder(np.float32, (1,))
    graph = fuse_maps(Graph((x,), (repeated(60, lambda y: ops.scalar("mul", y, y), x),)))
    assert "t1 = mul(" in to_text(graph)
    assert len(to_text(graph)) < 10_000
