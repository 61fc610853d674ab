"""Finds the start of an epilogue that a microkernel can do in registers, and leaves the rest."""

from dataclasses import dataclass, replace

import numpy as np

from aot.ir import Array, DType
from aot.ir.expr import Expr, arg, call, clamp, literal
from aot.ir.types import F32, I8, I16, I32
from aot.lowering.layers.layer import Layer
from aot.ops.requantize import Requantize, Rounding


@dataclass(frozen=True, eq=False)
class Requantization:
    """A `requantize` that saturates to its type. The arrays are int64 of [groups, channels]."""

    rounding: Rounding
    multiplier: Array
    left: Array
    right: Array
    zero_point: int
    dtype: DType
    rectifies: bool
    """Whether the least result is 0, and not the type's least."""
    keeps_negatives: bool
    """Whether a result can be below the zero point."""
    is_updatable: bool = False
    """Whether other numbers will come later, so that the code must serve any."""
    looks_up: bool = False
    """Whether the result then picks a byte from the layer's table, counting from its middle."""


@dataclass(frozen=True)
class Rectifier:
    """`min(max(sum, 0), ceiling)`, of floats."""

    ceiling: float | None
    dtype: DType = F32


Activation = Requantization | Rectifier


def split_activation(layer: Layer) -> tuple[Activation | None, Layer]:
    """Also gives the layer with what is left of its epilogue, whose first argument is then the activation's result."""
    for term in reversed(layer.epilogue.terms()):
        if found := _rectifier(term, layer) or _requantization(term, layer):
            activation, result = found
            stand_in = _stand_in(layer, activation.dtype)
            rest = _replaced(layer.epilogue, term, result)
            if isinstance(activation, Requantization) and _is_table_of(rest, stand_in):
                activation, rest = replace(activation, looks_up=True), stand_in
            if arg(0, layer.sums) not in rest.terms():
                return activation, layer.with_epilogue(_replaced(rest, stand_in, arg(0, stand_in.dtype)))
    return None, layer


def _is_table_of(rest: Expr, result: Expr) -> bool:
    return rest.op == "lookup" and rest.dtype == result.dtype == I8 and rest.args[0] is result.cast(I32) + 128


def _rectifier(term: Expr, layer: Layer) -> tuple[Activation, Expr] | None:
    rectified = call("max", arg(0, F32), 0)
    if term.op == "min" and term.args[0] is rectified and term.args[1].op == "literal" and term.args[1].value > 0:
        return Rectifier(float(term.args[1].value)), _stand_in(layer, F32)
    return (Rectifier(None), _stand_in(layer, F32)) if term is rectified else None


def _requantization(term: Expr, layer: Layer) -> tuple[Activation, Expr] | None:
    found = Requantize.of(term)
    if not found or found.accumulator is not arg(0, I32):
        return None
    numbers = [_per_channel(operand, layer) for operand in (found.zero_point, found.low, found.high)]
    uniform = [int(each.flat[0]) for each in numbers if each is not None and (each == each.flat[0]).all()]
    if len(uniform) < len(numbers):
        return None
    multiplier, left, right = (_per_channel(operand, layer) for operand in (found.multiplier, found.left, found.right))
    zero_point, low, high = uniform
    dtype = next((each for each in (I8, I16) if np.iinfo(each).min <= low <= high <= np.iinfo(each).max), None)
    if multiplier is None or left is None or right is None or dtype is None:
        return None
    result = _stand_in(layer, dtype).cast(I32)
    rectifies = found.low is literal(0, I32)
    if found.high is not literal(np.iinfo(dtype).max, I32):
        result = clamp(result, found.low, found.high)
    elif not rectifies and found.low is not literal(np.iinfo(dtype).min, I32):
        result = call("max", result, found.low)
    is_updatable = found.zero_point.op != "literal"
    keeps_negatives = low < zero_point or is_updatable
    return Requantization(
        found.rounding, multiplier, left, right, zero_point, dtype, rectifies, keeps_negatives, is_updatable
    ), result


def _stand_in(layer: Layer, dtype: DType) -> Expr:
    """For the activation's result."""
    return arg(len(layer.extras) + 1, dtype)


def _per_channel(operand: Expr, layer: Layer) -> Array | None:
    shape = (layer.groups, layer.channels)
    if operand.op == "literal":
        return np.full(shape, operand.value, np.int64)
    if operand.op != "arg" or not operand.value:
        return None
    name = layer.extras[operand.value - 1]
    steps = enumerate(zip(layer.y.shape[:-1], layer.operands[name].strides, strict=False))
    varies = any(size > 1 and stride and not layer.has_own_weights(axis) for axis, (size, stride) in steps)
    values = None if varies else layer.constant(name)
    return None if values is None else values.reshape(shape).astype(np.int64)


def _replaced(expr: Expr, old: Expr, new: Expr) -> Expr:
    def change(term: Expr) -> Expr | None:
        if term.op == "cast" and term.args[0].op == "cast" and term.args[0].dtype == I32:
            narrow = term.args[0].args[0]
            return narrow if narrow.dtype == term.dtype and term.dtype in (I8, I16) else None
        return new if term is old else None

    return expr.transform(change)
