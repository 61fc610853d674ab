"""Primitives that work along axes: `reduce`, `cumulate`, `softmax`, `normalize` and `reduce_map`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aot.ir import DType, Node, Shape, TensorType, Value
from aot.ir.expr import Expr
from aot.ir.types import BOOL, I32, I64, integer_range, is_float, is_integer
from aot.ops.axes import AxisMap, same_axis
from aot.ops.core import Primitive, require
from aot.ops.elementwise import WithEpilogue, broadcast_shape, check_expr

REDUCTIONS = ("add", "mul", "min", "max", "argmin", "argmax")


def accumulator_type(kind: str, dtype: DType) -> DType:
    """Sums of 8- and 16-bit integers are int32."""
    if kind.startswith("arg"):
        return I64
    return I32 if kind == "add" and is_integer(dtype) and dtype.itemsize < 4 else dtype


def neutral(kind: str, dtype: DType) -> Any:
    """What reducing nothing gives."""
    if kind in ("add", "mul"):
        return int(kind == "mul")
    if is_float(dtype):
        return -np.inf if kind.endswith("max") else np.inf
    low, high = (0, 1) if dtype == BOOL else integer_range(dtype)
    return low if kind.endswith("max") else high


def _require_axes(x: Value, axes: Sequence[int]) -> None:
    require(list(axes) == sorted(set(axes) & set(range(x.rank))), f"{list(axes)} are not distinct axes")


def _moved(axes: Sequence[int], sources: Sequence[int]) -> tuple[int, ...]:
    return tuple(axis for axis, source in enumerate(sources) if source in axes)


def reduce(x: Value, kind: str, axes: Sequence[int]) -> Value:
    """The axes stay, with size 1. `argmin` and `argmax` take one axis, and find the first extreme or NaN."""
    return Reduce((x,), kind=kind, axes=tuple(sorted(axes))).output


@dataclass(frozen=True, eq=False)
class Reduce(WithEpilogue):
    op = "reduce"
    kind: str
    axes: tuple[int, ...]

    def shape_rule(self) -> TensorType:
        x, kind, axes = self.inputs[0], self.kind, self.axes
        _require_axes(x, axes)
        require(kind in REDUCTIONS, f"unknown reduction {kind}")
        require(
            not kind.startswith("arg") or (len(axes) == 1 and x.shape[axes[0]]), f"{kind} needs one axis, not empty"
        )
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        return self.after_epilogue(TensorType(accumulator_type(kind, x.dtype), shape))

    def follows(self, axis: int) -> AxisMap | None:
        return None if axis in self.axes else same_axis(self, axis)

    def rearranged(self, inputs: Sequence[Value], sources: Sequence[int]) -> Node:
        return replace(self, inputs=tuple(inputs), axes=_moved(self.axes, sources))


def cumulate(x: Value, kind: str, axis: int) -> Value:
    """The inclusive running `add`, `mul`, `min` or `max`."""
    return Cumulate((x,), kind=kind, axis=axis).output


@dataclass(frozen=True, eq=False)
class Cumulate(Primitive):
    op = "cumulate"
    kind: str
    axis: int

    def shape_rule(self) -> TensorType:
        _require_axes(self.inputs[0], [self.axis])
        return self.inputs[0].type

    def follows(self, axis: int) -> AxisMap | None:
        return None if axis == self.axis else same_axis(self, axis)

    def rearranged(self, inputs: Sequence[Value], sources: Sequence[int]) -> Node:
        return replace(self, inputs=tuple(inputs), axis=sources.index(self.axis))


def softmax(x: Value, axis: int, *, log: bool = False) -> Value:
    return Softmax((x,), axis=axis, log=log).output


@dataclass(frozen=True, eq=False)
class Softmax(Primitive):
    op = "softmax"
    axis: int
    log: bool

    def shape_rule(self) -> TensorType:
        (x,) = self.inputs
        _require_axes(x, [self.axis])
        require(is_float(x.dtype), "the operand must be floating-point")
        return x.type

    def follows(self, axis: int) -> AxisMap | None:
        return None if axis == self.axis else same_axis(self, axis)

    def rearranged(self, inputs: Sequence[Value], sources: Sequence[int]) -> Node:
        return replace(self, inputs=tuple(inputs), axis=sources.index(self.axis))


def normalize(x: Value, axes: Sequence[int], epsilon: float, *, center: bool = True) -> Value:
    """d / sqrt(mean(d * d) + epsilon), where d is x less its mean, or x itself without `center`."""
    return Normalize((x,), axes=tuple(sorted(axes)), epsilon=epsilon, center=center).output


@dataclass(frozen=True, eq=False)
class Normalize(WithEpilogue):
    op = "normalize"
    axes: tuple[int, ...]
    epsilon: float
    center: bool

    def shape_rule(self) -> TensorType:
        x = self.inputs[0]
        _require_axes(x, self.axes)
        require(is_float(x.dtype), "the operand must be floating-point")
        return self.after_epilogue(x.type)

    def follows(self, axis: int) -> AxisMap | None:
        return None if axis in self.axes else same_axis(self, axis)

    def rearranged(self, inputs: Sequence[Value], sources: Sequence[int]) -> Node:
        return replace(self, inputs=tuple(inputs), axes=_moved(self.axes, sources))


@dataclass(frozen=True)
class Statistic:
    """One number for each row. Its term's arguments are the node's inputs, and then the earlier statistics."""

    term: Expr
    kind: str | None = None
    """How the term is reduced along the row. With None, the term is the same for the whole row."""

    def __repr__(self) -> str:
        return f"{self.kind}:{self.term}" if self.kind else str(self.term)


@dataclass(frozen=True, eq=False)
class ReduceMap(Primitive):
    """Reductions and the maps round them, a row at a time. A row is the elements that differ only along `axes`."""

    op = "reduce_map"
    axes: tuple[int, ...]
    statistics: tuple[Statistic, ...]
    result: Expr
    """Of the inputs and the statistics."""
    reduces: bool
    """Whether there is one result for each row, or one for each element."""

    @property
    def input_shape(self) -> Shape:
        return broadcast_shape(*(x.shape for x in self.inputs))

    def shape_rule(self) -> TensorType:
        require(len({x.rank for x in self.inputs}) == 1, "the operands differ in rank")
        _require_axes(self.inputs[0], self.axes)
        dtypes = tuple(x.dtype for x in self.inputs)
        for statistic in self.statistics:
            check_expr(statistic.term, dtypes)
            dtypes = (*dtypes, statistic.term.dtype)
        check_expr(self.result, dtypes)
        shape = tuple(1 if self.reduces and axis in self.axes else size for axis, size in enumerate(self.input_shape))
        return TensorType(self.result.dtype, shape)

    def follows(self, axis: int) -> AxisMap | None:
        return None if axis in self.axes else same_axis(self, axis)

    def rearranged(self, inputs: Sequence[Value], sources: Sequence[int]) -> Node:
        return replace(self, inputs=tuple(inputs), axes=_moved(self.axes, sources))
