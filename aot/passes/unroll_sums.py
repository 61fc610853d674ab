"""Spells out a float sum of a few results of a `map`, such as a complex number's squared parts, so that it fuses."""

from functools import reduce

from aot import ops
from aot.ir import Graph, Value
from aot.ir.expr import Expr
from aot.ir.types import F32
from aot.passes.formulas import is_plain
from aot.passes.layouts import sliced
from aot.passes.rewrite import Uses, rewrite

_MOST_TERMS = 3


def unroll_sums(graph: Graph) -> Graph:
    return rewrite(graph, _unrolled, ops.Reduce)


def _unrolled(node: ops.Reduce, uses: Uses) -> Value | None:
    x = node.inputs[0]
    if node.kind != "add" or len(node.axes) != 1 or not is_plain(node) or x.dtype != F32 or not x.size:
        return None
    (axis,), producer = node.axes, x.made_by(ops.Map)
    if not producer or uses[x] > 1 or not 1 < x.shape[axis] <= _MOST_TERMS:
        return None
    parts = [sliced(x, axis, position, 1) for position in range(x.shape[axis])]
    return ops.compute(lambda *terms: reduce(Expr.__add__, terms), *parts)
