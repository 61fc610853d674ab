"""Sizes that are computed at run time."""

from collections.abc import Callable, Sequence
from functools import reduce

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.node import NotConstantError, SourceNode
from aot.frontend.common.packing import required
from aot.frontend.common.symbols import element_at, origin, simplified, symbols
from aot.frontend.common.values import as_extent
from aot.intervals import span
from aot.ir import DType, Value, constant
from aot.ir.expr import Expr, arg
from aot.ir.types import I64


def entries(vector: Value, dtype: DType = I64) -> list[Value]:
    """Each element as a scalar. One that was only moved here is the scalar that it started as."""
    limits.check(vector.size, limits.RANK, "the length of a list of sizes")
    return [simplified(ops.cast(element_at(*origin(vector, position)), dtype)) for position in range(vector.size)]


def constant_difference(start: Value, stop: Value) -> int | None:
    """The constant, if `stop` is computed as `start` plus a constant."""
    total, _ = origin(stop)
    node = total.made_by(ops.Map)
    if node is None or total.size != 1 or node.expr is not arg(0, total.dtype) + arg(1, total.dtype):
        return None
    for base, addend in (node.inputs, node.inputs[::-1]):
        low, high = span(addend)
        if low == high and origin(base) == origin(start):
            return low
    return None


def product(sizes: Sequence[Value]) -> Value:
    return simplified(reduce(lambda a, b: ops.scalar("mul", a, b), sizes)) if sizes else constant(1, I64)


def product_without_ones(sizes: Sequence[Value]) -> Value:
    """An extent times 1 stays the same value, so that tensors which share it are seen to agree."""
    return product([size for size in sizes if span(size) != (1, 1)])


def size_from(formula: Callable[..., Expr], *sizes: Value) -> Value:
    return simplified(ops.compute(formula, *sizes))


def with_bound(node: SourceNode, size: Value, what: str, max_extent: int | None) -> tuple[Value, int]:
    """A size that makes a new axis, and its bound. That follows from the model, or else from --max-extent."""
    table, most = symbols(), span(size)[1]
    if max_extent is not None and most > max_extent and not table.is_given(size):
        formula = table.formula(size)
        if most > limits.TABLE_ELEMENTS or table.extents.isdisjoint(formula.terms()):
            if formula not in table.capped:
                fits = ops.scalar("le", size, constant(max_extent, I64))
                table.capped[formula] = as_extent(required(size, fits, f"{what} is past --max-extent"), max_extent)
            table.trusts_declared_shapes |= most > limits.TABLE_ELEMENTS
            return table.capped[formula], max_extent
    if most > limits.TABLE_ELEMENTS:
        error = node.not_constant(size, what)
        if isinstance(error, NotConstantError) and not table.is_given(size):
            raise NotConstantError(f"{error}; or give a bound for it with --max-extent N", size)
        raise error
    return size, max(most, 0)


def varying(size: Value) -> Value | None:
    least, most = span(size)
    return None if least == most else size
