"""Any function of one 8-bit value is a table of 256 entries."""

import numpy as np

from aot import ops
from aot.ir import Array, DType, Node, Value, constant
from aot.ir.types import I8, U8
from aot.passes.rewrite import Uses
from aot.reference import elements, evaluate_expr

_DEEPEST = 6
_FEWEST_ELEMENTS = 64
"""For fewer, arithmetic is smaller than a table, and quick enough."""


def every_value(dtype: DType) -> Array:
    """Of a type of 8 or 16 bits, in a table's order."""
    return np.arange(256**dtype.itemsize).astype(dtype)


def gather_from_table(table: Array, x: Value) -> Value:
    """A negative index counts from the end, so int8 and uint8 with the same bits take the same entry."""
    return ops.gather(constant(table), x)


def is_table(node: Node) -> bool:
    table, indices = node.inputs[0], node.inputs[-1]
    return isinstance(node, ops.Gather) and table.static and table.shape == (256,) and indices.dtype in (I8, U8)


def merge_tables(node: Node, uses: Uses) -> Value | None:
    """Several steps that one byte decides, as in x * sigmoid(x) or any spelling of hard-swish, are one table."""
    if not isinstance(node, ops.Map | ops.Gather) or node.output.dtype not in (I8, U8):
        return None
    steps: list[Node] = []
    x, table = _function_of_byte(node.output, steps, _DEEPEST)
    if x.dtype not in (I8, U8) or x.shape != node.output.shape or x is node.output:
        return None
    earlier = [step for step in steps if step is not node]
    rejoins = len(node.inputs) > 1 and isinstance(node, ops.Map) and bool(earlier)
    return (
        gather_from_table(table, x) if any(map(is_table, earlier)) or (rejoins and x.size >= _FEWEST_ELEMENTS) else None
    )


def _function_of_byte(value: Value, steps: list[Node], depth: int) -> tuple[Value, Array]:
    """The earliest 8-bit value that decides this one, and this one for each of its values. Adds to `steps`."""
    node, found = value.made_by(ops.Map, ops.Gather), list[Node]()
    if node and depth and (is_table(node) or isinstance(node, ops.Map)):
        operands = node.inputs if isinstance(node, ops.Map) else node.inputs[1:]
        sources = [_function_of_byte(x, found, depth - 1) for x in operands if x.dtype in (I8, U8) and not x.static]
        if len(sources) == len(operands) and len({x for x, _ in sources}) == 1:
            arguments = [table for _, table in sources]
            steps += [*found, node]
            result = (
                evaluate_expr(node.expr, arguments)
                if isinstance(node, ops.Map)
                else elements(node.inputs[0])[arguments[0]]
            )
            return sources[0][0], np.broadcast_to(result, (256,))
    return value, every_value(value.dtype)
