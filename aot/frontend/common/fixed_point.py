"""TensorFlow Lite's way to scale an integer by a real number, which rounds twice."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from aot import ops
from aot.ir import Array, DType, Value, constant
from aot.ir.expr import Expr, arg, clamp, literal
from aot.ir.types import I32, I64, integer_range
from aot.ops.requantize import Rounding, requantize

_LARGEST_FACTOR = 2.0**31


def round_away(x: npt.ArrayLike) -> Array:
    """C's `round`: a tie goes away from zero."""
    whole = np.trunc(x)
    return np.asarray(np.where(np.abs(np.modf(x)[0]) >= 0.5, whole + np.sign(x), whole))


@dataclass(frozen=True)
class Levels:
    """The type of a quantised result, its zero point and the integers that it saturates to."""

    dtype: DType
    zero_point: int
    low: int
    high: int

    @staticmethod
    def of(dtype: DType, zero_point: int = 0) -> Levels:
        return Levels(dtype, zero_point, *integer_range(dtype))

    def saturated(self, x: Expr) -> Expr:
        return clamp(x, self.low, self.high).cast(self.dtype)


@dataclass(frozen=True)
class Multiplier:
    """`mantissa * 2 ** (exponent - 31)`: one number, or one for each channel."""

    mantissa: Array
    exponent: Array

    @staticmethod
    def of(factor: npt.ArrayLike) -> Multiplier:
        factor = np.asarray(factor, np.float64)
        ops.require((np.abs(factor) < _LARGEST_FACTOR).all(), "its scales are too far apart for 32-bit arithmetic")
        fraction, exponent = np.frexp(factor)
        mantissa = round_away(fraction * 2.0**31).astype(I64)
        carried = mantissa == 2**31
        mantissa, exponent = np.where(carried, 2**30, mantissa), exponent + carried
        vanishes = exponent < -31
        return Multiplier(np.where(vanishes, 0, mantissa), np.where(vanishes, 0, exponent))

    def times(self, x: Expr, levels: Levels | None = None) -> Expr:
        """For a single multiplier. Without `levels`, the result is any int32."""
        return _formula(levels or Levels.of(I32))(x, *(int(number.item()) for number in self._operands()))

    def applied(self, sums: Value, levels: Levels) -> Value:
        """The channels are the last axis."""
        return ops.compute(_formula(levels), sums, *(constant(_compact(numbers), I32) for numbers in self._operands()))

    def as_epilogue(self, sums: Value, levels: Levels) -> Value:
        return compute_in_epilogue(sums, _formula(levels), *self._operands())

    def _operands(self) -> tuple[Array, Array, Array]:
        return self.mantissa, np.maximum(self.exponent, 0), np.maximum(-self.exponent, 0)


def _compact(numbers: Array) -> Array:
    return numbers if np.ptp(numbers) else np.asarray(numbers.flat[0])


def compute_in_epilogue(sums: Value, formula: Callable[..., Expr], *constants: Array) -> Value:
    """`ops.compute` with int32 constants, inside the node that makes `sums`, so that those are never stored.

    Left to the passes, the formula could as well be fused with what reads its result.
    """
    node = sums.made_by(ops.WithEpilogue)
    assert node
    assert node.epilogue is None
    arguments, extras = [arg(0, sums.dtype)], []
    for numbers in map(_compact, constants):
        if numbers.ndim:
            extras.append(constant(numbers.reshape((1,) * (sums.rank - numbers.ndim) + numbers.shape), I32))
        arguments.append(arg(len(extras), I32) if numbers.ndim else literal(numbers, I32))
    return replace(node, inputs=(*node.inputs, *extras), epilogue=formula(*arguments)).output


def _formula(levels: Levels) -> Callable[[Expr, Expr | int, Expr | int, Expr | int], Expr]:
    return lambda x, mantissa, left, right: requantize(
        x,
        mantissa,
        left=left,
        right=right,
        zero_point=levels.zero_point,
        low=levels.low,
        high=levels.high,
        rounding=Rounding.TWICE,
    ).cast(levels.dtype)
