"""The sigmoid and tanh of int16, as TensorFlow Lite computes them: one table, with lines between its entries.

Each takes a `position`: the argument as an int32, in units of `UNIT`. Results have 15 fraction bits.
"""

from collections.abc import Callable

import numpy as np

from aot import ops
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr, call, where
from aot.ir.types import I16, I32, U8

UNIT = 1 / (3 * 4096)

Position = Callable[[Expr], Expr]


def from_q12(x: Expr) -> Expr:
    """The position of an int16 that has 12 fraction bits."""
    return x.cast(I32) * 3


def _segments() -> Array:
    """The sigmoid at steps of 1/24, with 16 fraction bits. Each word holds an entry above its rise to the next."""

    def sigmoid(step: Array) -> Array:
        return np.asarray(65536 / (1 + np.exp(-step / 24)))

    steps = np.arange(255.0)
    sag = sigmoid(steps + 0.5) - (sigmoid(steps) + sigmoid(steps + 1)) / 2
    entries = np.append(np.rint(sigmoid(steps) + sag / 2), 65535).astype(I32)  # raised to halve the lines' error
    return np.asarray(entries << 10 | np.diff(entries, append=65535), I32)


_SEGMENTS = _segments()


def _interpolated(x: Value, position: Position, bits: int, last: int, finish: Callable[[Expr, Expr], Expr]) -> Value:
    """A segment spans `bits` bits of the position, and those from `last` on are flat."""

    def distance(element: Expr) -> Expr:
        return call("min", call("abs", position(element)), last << bits)

    def formula(element: Expr, segment: Expr) -> Expr:
        height = (segment >> 10 << bits) + (distance(element) & (1 << bits) - 1) * (segment & 1023)
        return finish(height, position(element) < 0).cast(I16)

    index = ops.compute(lambda element: (distance(element) >> bits).cast(U8), x)
    return ops.compute(formula, x, ops.gather(constant(_SEGMENTS), index))


def sigmoid(x: Value, position: Position = from_q12) -> Value:
    def finish(height: Expr, is_negative: Expr) -> Expr:
        return where(is_negative, (1 << 25) + 511 - height, height + 512) >> 10

    return _interpolated(x, position, 9, 254, finish)


def tanh(x: Value, position: Position = from_q12) -> Value:
    """2 * sigmoid(2 * x) - 1"""

    def finish(height: Expr, is_negative: Expr) -> Expr:
        return where(is_negative, (1 << 23) + 127 - height, height - ((1 << 23) - 128)) >> 8

    return _interpolated(x, position, 8, 255, finish)
