"""Primitives that work along axes: `reduce`, `cumulate`, `softmax` and `normalize`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aot.ir import DType, Node, TensorType, Value
from aot.ir.types import BOOL, I32, I64, integer_range, is_float, is_integer
from aot.ops.core import apply, require, shape_rule
from aot.ops.elementwise import after_epilogue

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
    low, high = (-np.inf, np.inf) if is_float(dtype) else (0, 1) if dtype == BOOL else integer_range(dtype)
    return low if kind.endswith("max") else high


def _require_axes(x: Value, axes: Sequence[int]) -> None:
    require(list(axes) == sorted(set(axes) & set(range(x.rank))), f"{list(axes)} are not distinct axes")


def reduce(x: Value, kind: str, axes: Sequence[int]) -> Value:
    """The axes stay, with size 1. `argmin` and `argmax` take one axis, and find the first extreme or NaN."""
    return apply("reduce", [x], kind=kind, axes=tuple(sorted(axes)), epilogue=None).output


@shape_rule("reduce")
def _reduce(node: Node) -> TensorType:
    x, kind, axes = node.inputs[0], node["kind"], node["axes"]
    _require_axes(x, axes)
    require(kind in REDUCTIONS, f"unknown reduction {kind}")
    require(not kind.startswith("arg") or (len(axes) == 1 and x.shape[axes[0]]), f"{kind} needs one axis, not empty")
    shape = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
    return after_epilogue(node, TensorType(accumulator_type(kind, x.dtype), shape))


def cumulate(x: Value, kind: str, axis: int) -> Value:
    """The inclusive running `add`, `mul`, `min` or `max`."""
    return apply("cumulate", [x], kind=kind, axis=axis).output


@shape_rule("cumulate")
def _cumulate(node: Node) -> TensorType:
    _require_axes(node.inputs[0], [node["axis"]])
    return node.inputs[0].type


def softmax(x: Value, axis: int, *, log: bool = False) -> Value:
    return apply("softmax", [x], axis=axis, log=log).output


@shape_rule("softmax")
def _softmax(node: Node) -> TensorType:
    (x,) = node.inputs
    _require_axes(x, [node["axis"]])
    require(is_float(x.dtype), "the operand must be floating-point")
    return x.type


def normalize(x: Value, axes: Sequence[int], epsilon: float, *, center: bool = True) -> Value:
    """d / sqrt(mean(d * d) + epsilon), where d is x less its mean, or x itself without `center`."""
    return apply("normalize", [x], axes=tuple(sorted(axes)), epsilon=epsilon, center=center, epilogue=None).output


@shape_rule("normalize")
def _normalize(node: Node) -> TensorType:
    x = node.inputs[0]
    _require_axes(x, node["axes"])
    require(is_float(x.dtype), "the operand must be floating-point")
    return after_epilogue(node, x.type)
