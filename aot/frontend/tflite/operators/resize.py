"""Resizing images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.fixed_point import round_away
from aot.frontend.common.interpolation import Taps, interpolate, pick, with_edges
from aot.frontend.common.regions import scan
from aot.frontend.common.selection import as_strided, take
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.registry import TfliteNode, integer_kernel, operator
from aot.ir import Array, DType, Value, constant
from aot.ir.expr import Expr
from aot.ir.types import F32, I16, I32, I64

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


@dataclass(frozen=True)
class _Samples:
    """Along one axis of an integer image: the pixel before each sample, and how far the sample is past it."""

    before: Array
    fraction: Array

    @staticmethod
    def of(node: TfliteNode, inputs: int, outputs: int) -> "_Samples":
        source, result = _spans(node, inputs, outputs)
        step = ((source << _BITS) + result // 2) // result
        start = step // 2 - (1 << _BITS - 1) if node.get("half_pixel_centers") else 0
        return _Samples(*np.divmod(start + np.arange(outputs) * step, 1 << _BITS))

    def regular(self, inputs: int) -> "_Samples | None":
        """On further axes, so that strides select the pixels, as they can when enlarging by a power of two."""
        times, rest = divmod(self.before.size, inputs)
        shapes: list[tuple[int, ...]] = [(-1,)]
        if not rest:
            shapes.append((inputs, times))
            if times % 2 == 0:
                shapes.append((inputs, 2, -1))
        shape = next((shape for shape in shapes if as_strided(self.before.reshape(shape))), None)
        return _Samples(self.before.reshape(shape), self.fraction.reshape(shape)) if shape else None

    def neighbours(self, x: Value, axis: int) -> list[Value]:
        """The pixels before the samples, and those after. `x` must have its edges repeated by `extended`."""
        return [take(x, self.before - self.before.min() + k, axis) for k in range(2)]

    def extended(self, x: Value, axis: int) -> Value:
        return with_edges(x, axis, int(self.before.min()), int(self.before.max()) + 2)


def _between(a: Expr, b: Expr, fraction: Expr) -> Expr:
    wide = I32 if a.dtype.itemsize == 1 or a.dtype == I32 else I64
    return (a.cast(wide) << _BITS) + (b.cast(wide) - a.cast(wide)) * fraction.cast(wide)


def _rounded(total: Expr, dtype: DType) -> Expr:
    sign = total >> (8 * total.dtype.itemsize - 1)
    return ((total + sign + (1 << 2 * _BITS - 1)) >> 2 * _BITS).cast(dtype)


@integer_kernel("RESIZE_BILINEAR")
def _integer_bilinear(node: TfliteNode, x: Operand, size: Operand) -> Value | None:
    if x.is_unsigned:
        return None
    sizes = _sizes(node, x, size)
    rows, columns = (_Samples.of(node, x.shape[axis], count) for axis, count in sizes.items())
    regular_rows, regular_columns = rows.regular(x.shape[1]), columns.regular(x.shape[2])
    if regular_rows and regular_columns:
        return ops.reshape(_at_once(x.value, regular_rows, regular_columns), (x.shape[0], *sizes.values(), x.shape[3]))
    return _by_rows(x.value, rows, columns)


def _at_once(x: Value, rows: _Samples, columns: _Samples) -> Value:
    """One map, of four views."""

    def formula(a: Expr, b: Expr, c: Expr, d: Expr, down: Expr, across: Expr) -> Expr:
        return _rounded(_between(_between(a, b, down), _between(c, d, down), across), x.dtype)

    sides = columns.neighbours(columns.extended(rows.extended(x, 1), 2), 2)
    corners = [corner for side in sides for corner in rows.neighbours(side, 1)]
    down = rows.fraction.reshape(*rows.fraction.shape, *[1] * columns.fraction.ndim, 1)
    return ops.compute(formula, *corners, constant(down, I16), constant(columns.fraction[..., None], I16))


def _by_rows(x: Value, rows: _Samples, columns: _Samples) -> Value:
    """So that what is gathered stays small."""

    def step(_: Sequence[Value], given: Sequence[Value], capture: Callable[[Value], Value]) -> list[Value]:
        *places, down = given
        row = ops.compute(_between, *(ops.gather(capture(x), place, 1) for place in places), down)
        sides = [ops.gather(row, constant((columns.before + k).clip(0, x.shape[2] - 1), I32), 1) for k in range(2)]
        across = constant(columns.fraction[:, None], I16)
        return [ops.compute(lambda a, b, fraction: _rounded(_between(a, b, fraction), x.dtype), *sides, across)]

    places = [constant((rows.before + k).clip(0, x.shape[1] - 1), I32) for k in range(2)]
    return ops.move_axis(scan(step, [], [*places, constant(rows.fraction, I16)])[0], 0, 1)
