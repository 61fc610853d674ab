"""Sizes that are computed at run time."""

from collections.abc import Sequence
from functools import reduce

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.node import SourceNode
from aot.intervals import span
from aot.ir import DType, Value, constant
from aot.ir.expr import arg
from aot.ir.strided import Strided
from aot.ir.types import I64


def entries(vector: Value, dtype: DType = I64) -> list[Value]:
    """Each element as a scalar. One that was only moved here is the scalar that it started as."""
    limits.check(vector.size, limits.RANK, "the length of a list of sizes")
    return [ops.cast(_element(*_origin(vector, position)), dtype) for position in range(vector.size)]


def _element(x: Value, position: int) -> Value:
    return ops.view(x, Strided((), (), position))


def _origin(value: Value, position: int = 0) -> tuple[Value, int]:
    """The tensor in which an element was computed, and its position there."""
    while node := value.made_by(ops.View, ops.Concat):
        if isinstance(node, ops.View):
            index = np.unravel_index(position, value.shape)
            position = node.layout.offset + int(np.dot(index, node.layout.strides))
            (value,) = node.inputs
        elif isinstance(node, ops.Concat) and node.axis == 0:
            for value in node.inputs:
                if position < value.size:
                    break
                position -= value.size
        else:
            break
    return value, position


def distance(start: Value, stop: Value) -> int | None:
    """The constant, if `stop` is computed as `start` plus a constant."""
    total, _ = _origin(stop)
    node = total.made_by(ops.Map)
    if node is None or total.size != 1 or node.expr is not arg(0, total.dtype) + arg(1, total.dtype):
        return None
    for base, addend in (node.inputs, node.inputs[::-1]):
        low, high = span(addend)
        if low == high and _origin(base) == _origin(start):
            return low
    return None


def product(sizes: Sequence[Value]) -> Value:
    return reduce(lambda a, b: ops.scalar("mul", a, b), sizes) if sizes else constant(1, I64)


def largest(node: SourceNode, size: Value, what: str) -> int:
    """The room for a size, which must follow from the model."""
    most = span(size)[1]
    if most > limits.TABLE_ELEMENTS:
        raise node.not_constant(size, what)
    return max(most, 0)


def varying(size: Value) -> Value | None:
    least, most = span(size)
    return None if least == most else size
