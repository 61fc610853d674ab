"""Resizing images."""

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.fixed_point import round_away
from aot.frontend.common.interpolation import Taps, interpolate, pick
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.registry import TfliteNode, integer_kernel, operator
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr
from aot.ir.types import F32, I32

_BITS = 10
"""The fraction bits of a position, for integer images."""


def _sizes(node: TfliteNode, x: Operand, size: Operand) -> dict[int, int]:
    sizes = node.integers(size.value, "the size")
    ops.require(x.rank == 4 and x.value.size and len(sizes) == 2 and min(sizes) > 0, f"cannot resize to {sizes}")
    limits.check(sizes[0] * sizes[1], limits.TABLE_ELEMENTS, f"{node.label}: the number of pixels")
    return dict(enumerate(sizes, 1))


def _spans(node: TfliteNode, inputs: int, outputs: int) -> tuple[int, int]:
    """Their ratio is the distance between samples."""
    return (inputs - 1, outputs - 1) if node.get("align_corners") and outputs > 1 else (inputs, outputs)


def _places(node: TfliteNode, inputs: int, outputs: int) -> Array:
    """In float32, and measured from a pixel's edge with `half_pixel_centers`."""
    source, result = _spans(node, inputs, outputs)
    return np.asarray(
        (np.arange(outputs, dtype=F32) + 0.5 * node.get("half_pixel_centers")) * (F32.type(source) / result)
    )


@operator("RESIZE_NEAREST_NEIGHBOR")
def _nearest(node: TfliteNode, x: Operand, size: Operand) -> Value:
    rounded = round_away if node.get("align_corners") else np.floor
    sizes = _sizes(node, x, size)
    return pick(node, x.value, {k: constant(rounded(_places(node, x.shape[k], n)), I32) for k, n in sizes.items()})


@operator("RESIZE_BILINEAR")
def _bilinear(node: TfliteNode, x: Operand, size: Operand) -> Value:
    def taps(inputs: int, outputs: int) -> Taps:
        first, fraction = np.divmod(_places(node, inputs, outputs) - 0.5 * node.get("half_pixel_centers"), 1)
        return Taps(constant(first, I32), constant(np.stack([1 - fraction, fraction], 1), F32))

    return interpolate(node, x.real, {axis: taps(x.shape[axis], n) for axis, n in _sizes(node, x, size).items()})


@integer_kernel("RESIZE_BILINEAR")
def _integer_bilinear(node: TfliteNode, x: Operand, size: Operand) -> Value | None:
    if x.is_unsigned:
        return None

    def samples(inputs: int, outputs: int) -> tuple[Array, Array]:
        source, result = _spans(node, inputs, outputs)
        step = ((source << _BITS) + result // 2) // result
        start = step // 2 - (1 << _BITS - 1) if node.get("half_pixel_centers") else 0
        return np.divmod(start + np.arange(outputs) * step, 1 << _BITS)

    (top, down), (left, across) = (samples(x.shape[axis], n) for axis, n in _sizes(node, x, size).items())
    corners = [
        pick(node, x.value, {1: constant(top + row, I32), 2: constant(left + column, I32)})
        for row in range(2)
        for column in range(2)
    ]

    def between(a: Expr, b: Expr, fraction: Expr) -> Expr:
        return (a << _BITS) + (b - a) * fraction

    def formula(a: Expr, b: Expr, c: Expr, d: Expr, y: Expr, x: Expr) -> Expr:
        wide = I32 if a.dtype.itemsize == 1 else np.int64
        a, b, c, d, y, x = (term.cast(wide) for term in (a, b, c, d, y, x))
        total = between(between(a, b, x), between(c, d, x), y)
        return ((total + (1 << 2 * _BITS - 1) - (total < 0).cast(wide)) >> 2 * _BITS).cast(corners[0].dtype)

    return ops.compute(formula, *corners, constant(down[:, None, None], np.int16), constant(across[:, None], np.int16))
