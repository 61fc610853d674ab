"""Moves a transpose or reshape from the middle of a chain of elementwise nodes to its end."""

from functools import cache

import numpy as np

from aot import ops
from aot.ir import Value, constant
from aot.ir.types import BOOL, I32, is_float
from aot.passes.layouts import compact, is_permutation
from aot.passes.quantization.operands import SEARCH_DEPTH, integers_behind
from aot.reference import elements


def dividing_view(real: Value) -> ops.View | None:
    """A view that only rearranges, with float `map` nodes or a scaled sum before it and those of `real` after."""
    level = [real]
    for _ in range(SEARCH_DEPTH):
        maps = [value.node for value in level if value.node and _is_inside(value) and value.shape == real.shape]
        level = list(dict.fromkeys(operand for node in maps for operand in node.inputs))
        for value in level:
            if value.shape == real.shape and value.made_by(ops.View) and _is_rearranged_map(value):
                source = integers_behind(value)
                if source is None or source.integers.dtype == I32:
                    return value.made_by(ops.View)
    return None


def before_view(value: Value, view: ops.View) -> Value:
    """What `view` turns into `value`, up to broadcasting. The `map` nodes upstream are rebuilt in that arrangement."""
    layout, shape = view.layout, view.inputs[0].shape

    @cache
    def undo(value: Value, depth: int) -> Value:
        node = value.node
        if value.size == 1:
            return ops.reshape(value, (1,) * len(shape))
        if value.static:
            spread = np.broadcast_to(elements(value), layout.shape).transpose(layout.memory_order)
            return constant(compact(spread.reshape(shape)))
        if isinstance(node, ops.View) and node.layout == layout and node.inputs[0].shape == shape:
            return node.inputs[0]
        if isinstance(node, ops.Map) and depth < SEARCH_DEPTH and _is_inside(value):
            with ops.standing_for(node.origin):
                return ops.map_expr(node.expr, [undo(operand, depth + 1) for operand in node.inputs])
        return ops.reshape(ops.transpose(ops.broadcast(value, layout.shape), layout.memory_order), shape)

    return undo(value, 0)


def _is_inside(value: Value) -> bool:
    return bool(value.made_by(ops.Map)) and not value.static and (is_float(value.dtype) or value.dtype == BOOL)


def _is_rearranged_map(value: Value) -> bool:
    while node := value.made_by(ops.View):
        layout, value = node.layout, node.inputs[0]
        if not is_permutation(layout, value.size):
            return False
    return _is_inside(value) or value.made_by(ops.Normalize) is not None
