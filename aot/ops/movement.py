"""Primitives that move elements: `concat`, `pad`, `gather`, `scatter` and `sort`."""

from collections.abc import Sequence

from aot.ir import Node, TensorType, Value, constant
from aot.ir.types import I64, is_integer
from aot.ops.core import apply, require, shape_rule
from aot.ops.views import reshape


def concat(parts: Sequence[Value], axis: int) -> Value:
    return apply("concat", parts, axis=axis).output


@shape_rule("concat")
def _concat(node: Node) -> TensorType:
    first, axis = node.inputs[0], node["axis"]
    require(0 <= axis < first.rank, f"there is no axis {axis}")
    others = {(part.dtype, part.rank, part.shape[:axis], part.shape[axis + 1 :]) for part in node.inputs}
    require(len(others) == 1, f"the operands differ in type, or in shape off axis {axis}")
    total = sum(part.shape[axis] for part in node.inputs)
    return TensorType(first.dtype, (*first.shape[:axis], total, *first.shape[axis + 1 :]))


def pad(x: Value, amounts: Sequence[tuple[int, int]], fill: Value | float = 0) -> Value:
    """Surrounds each axis with (before, after) copies of a scalar."""
    filler = reshape(fill, ()) if isinstance(fill, Value) else constant(fill, x.dtype)
    return apply("pad", [x, filler], amounts=tuple((int(before), int(after)) for before, after in amounts)).output


@shape_rule("pad")
def _pad(node: Node) -> TensorType:
    (x, fill), amounts = node.inputs, node["amounts"]
    require(len(amounts) == x.rank and all(min(pair) >= 0 for pair in amounts), f"cannot pad by {amounts}")
    require(fill.type == TensorType(x.dtype, ()), "the fill must be a scalar of the operand's type")
    return TensorType(x.dtype, tuple(size + sum(pair) for size, pair in zip(x.shape, amounts, strict=True)))


def gather(x: Value, indices: Value, axis: int = 0) -> Value:
    """numpy's `take`. Negative indices count from the end, and one out of range fails the run."""
    return apply("gather", [x, indices], axis=axis).output


@shape_rule("gather")
def _gather(node: Node) -> TensorType:
    (x, indices), axis = node.inputs, node["axis"]
    require(0 <= axis < x.rank, f"there is no axis {axis}")
    require(is_integer(indices.dtype), "indices must be integers")
    return TensorType(x.dtype, (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]))


def scatter(x: Value, indices: Value, updates: Value, combine: str | None = None) -> Value:
    """For each k in turn, row `indices[k]` of `x` becomes `updates[k]`, or `combine` (a scalar operation) of both."""
    return apply("scatter", [x, indices, updates], combine=combine).output


@shape_rule("scatter")
def _scatter(node: Node) -> TensorType:
    x, indices, updates = node.inputs
    require(x.rank and indices.rank == 1 and is_integer(indices.dtype), "indices must be a list of integers")
    require(updates.type == TensorType(x.dtype, (indices.size, *x.shape[1:])), "the updates do not fit the indices")
    return x.type


def sort(x: Value, count: int, *, descending: bool = False) -> tuple[Value, Value]:
    """The first `count` values along the last axis, and their positions. Stable, with NaN as the largest value."""
    values, positions = apply("sort", [x], count=count, descending=descending).outputs
    return values, positions


@shape_rule("sort")
def _sort(node: Node) -> list[TensorType]:
    (x,), count = node.inputs, node["count"]
    require(x.rank and 0 <= count <= x.shape[-1], f"cannot take {count} elements")
    return [TensorType(dtype, (*x.shape[:-1], count)) for dtype in (x.dtype, I64)]
