"""Stores in 16 bits the weights that were float16 or bfloat16 in the model. Kernels widen them as they load them."""

import numpy as np

from aot import ops
from aot.ir import DType, Graph, Node, Value, constant
from aot.ir.types import F16, F32, HALVES
from aot.ops.narrow import decode
from aot.passes.goal import Goal
from aot.passes.rewrite import Uses, rewrite
from aot.targets import Target
from aot.targets.definitions import converts_float16

_FEWEST = 1024
"""Fewer weights save less than the code that widens them takes."""


def store_halves(graph: Graph, goal: Goal) -> Graph:
    def rule(node: Node, uses: Uses) -> Value | None:
        if isinstance(node, ops.Gather):
            table = _narrowed(node.inputs[0])
            return table and _widened(ops.rebuild(node, [table, node.inputs[1]]).output, goal.target)
        if isinstance(node, ops.Conv) and goal.spends_memory and _suits_winograd(node):  # whose weights are wide
            return None
        x, weights, *others = node.inputs
        narrow = _narrowed(weights)
        return narrow and ops.rebuild(node, [x, narrow, *others]).output

    return rewrite(graph, rule, ops.Product, ops.Gather)


def _suits_winograd(node: ops.Conv) -> bool:
    return node.groups == 1 and [(w.size, w.stride, w.dilation) for w in node.windows] == [(3, 1, 1)] * 2


def _widened(rows: Value, target: Target) -> Value:
    return ops.cast(rows, F32) if rows.dtype == F16 and converts_float16(target) else ops.compute(decode, rows)


def half_type(weights: Value) -> DType | None:
    """The 16-bit type that holds them exactly, and needs its last bit to. Weights that are merely round have none."""
    if weights.data is None or weights.dtype != F32 or weights.size < _FEWEST:
        return None
    first = weights.data.flat[:_FEWEST]
    for dtype in HALVES:
        if np.array_equal(first.astype(dtype), first):
            narrow = weights.data.astype(dtype)
            if np.array_equal(narrow, weights.data) and (narrow.view(np.uint16) & 1).any():
                return dtype
    return None


def _narrowed(weights: Value) -> Value | None:
    dtype = half_type(weights)
    return None if dtype is None or weights.data is None else constant(weights.data, dtype, weights.name)
