"""Resize of a bounded axis, or to a size that is known only at run time."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import add
from typing import NamedTuple

import numpy as np

from aot import ops
from aot.errors import CompileError
from aot.frontend.common.interpolation import cubic, linear, weighted_sum
from aot.frontend.common.packing import counting, required
from aot.frontend.common.sizes import entries, varying, with_bound
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import AnyTensor, as_extent, backing, extents_of, filled, true_extent, with_extents
from aot.frontend.onnx.extent_rules import fixed, on_backing, refusal, replaced, rule
from aot.frontend.onnx.operators.resize import CROP, nearest_rounding, resize_operands
from aot.frontend.onnx.registry import OnnxNode
from aot.intervals import span
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, clamp, where
from aot.ir.types import F32, F64, I32, I64, is_float

_COORDINATES: dict[str, Callable[[Expr, Expr, Expr, Expr], Expr]] = {
    "half_pixel": lambda k, scale, inputs, outputs: (k + 0.5) / scale - 0.5,
    "half_pixel_symmetric": lambda k, scale, inputs, outputs: (k + 0.5) / scale - 0.5 + (inputs - outputs / scale) / 2,
    "pytorch_half_pixel": lambda k, scale, inputs, outputs: where(outputs > 1, (k + 0.5) / scale - 0.5, 0),
    "tf_half_pixel_for_nn": lambda k, scale, inputs, outputs: (k + 0.5) / scale,
    "align_corners": lambda k, scale, inputs, outputs: k * (inputs - 1) / call("max", outputs - 1, 1),
    "asymmetric": lambda k, scale, inputs, outputs: k / scale,
}


class _Scaling(NamedTuple):
    """What becomes of one axis."""

    axis: int
    size: Value
    factor: Value

    @property
    def resamples(self) -> bool:
        return self.factor.data is None or bool(self.factor.data != 1)


@rule("Resize", "Upsample", sized_by_values=True)
def _resize(node: OnnxNode, x: AnyTensor, *operands: AnyTensor | None) -> AnyTensor:
    _, scales, sizes = resize_operands(node, fixed(node, *operands))
    scalings = _scalings(node, x, scales, sizes)
    resampled = [each for each in scalings if each.resamples]
    is_cropped = node.get("coordinate_transformation_mode") == CROP
    keeps_aspect = bool(sizes) and node.get("keep_aspect_ratio_policy", "stretch") != "stretch"

    def unsupported() -> CompileError:
        return node.not_constant(sizes, "sizes") if sizes and not any(extents_of(x)) else refusal(node, [x])

    if any(extents_of(x)[axis] or varying(size) for axis, size, _ in resampled):
        if is_cropped or keeps_aspect or node.get("antialias"):
            raise unsupported()
        symbols().trusts_declared_shapes = True
        return _resampled(node, x, resampled)

    # Only fixed axes change, so the operator's own builder serves.
    if keeps_aspect or (is_cropped and any(extents_of(x)[axis] for axis, _, _ in scalings)):
        raise unsupported()
    sizes_the_batch = bool(sizes) and any(axis == 0 for axis, _, _ in scalings)
    symbols().trusts_declared_shapes |= sizes_the_batch or any(extents_of(x)[1:])
    bounds = constant([x.shape[axis] if varying(size) else span(size)[0] for axis, size, _ in scalings], I64)
    (y,) = on_backing(node, x, *(bounds if each and each is sizes else each for each in operands))
    return with_extents(y, extents_of(x))


def _scalings(node: OnnxNode, x: AnyTensor, scales: Value | None, sizes: Value | None) -> list[_Scaling]:
    axes = node.axes(node.get("axes") or range(x.rank), x.rank)
    if bool(sizes) == bool(scales or node.get("scales")):
        raise node.error("it needs either scales or sizes")
    if sizes:
        outputs = entries(sizes)
        ops.require(len(outputs) == len(axes), f"sizes must have {len(axes)} entries")
        return [
            _Scaling(axis, size, _ratio(size, true_extent(x, axis))) for axis, size in zip(axes, outputs, strict=True)
        ]
    factors = np.array(node.constant(scales, "scales") if scales else node["scales"], F32)
    ops.require(factors.shape == (len(axes),) and (factors > 0).all(), f"cannot scale by {factors.tolist()}")
    return [
        _Scaling(axis, _scaled(true_extent(x, axis), factor), constant(factor))
        for axis, factor in zip(axes, factors, strict=True)
    ]


def _resampled(node: OnnxNode, x: AnyTensor, scalings: Sequence[_Scaling]) -> AnyTensor:
    """One axis after another. It interpolates in a float type that holds the elements."""
    real = F64 if x.dtype.itemsize >= (8 if is_float(x.dtype) else 4) else F32
    y = x if node["mode"] == "nearest" else with_extents(ops.cast(backing(x), real), extents_of(x))
    for axis, size, factor in scalings:
        y = _along(node, y, axis, size, factor)
    rounded = backing(y) if is_float(x.dtype) or y.dtype == x.dtype else ops.scalar("round", backing(y))
    return with_extents(ops.cast(rounded, x.dtype), extents_of(y))


def _ratio(outputs: Value, inputs: Value) -> Value:
    if symbols().are_equal(outputs, inputs):
        return constant(1, F32)
    return ops.compute(lambda a, b: a.cast(F32) / b.cast(F32), outputs, inputs)


def _scaled(size: Value, factor: np.float32) -> Value:
    if factor == 1:
        return size
    return symbols().canonical(ops.compute(lambda n: call("floor", n.cast(F32) * float(factor)).cast(I64), size))


def _along(node: OnnxNode, x: AnyTensor, axis: int, size: Value, factor: Value) -> AnyTensor:
    """Positions are float32, as in the frameworks that models come from, so that ties fall the same way."""
    ops.require(x.shape[axis], f"cannot resize the empty axis {axis}")
    size, bound = with_bound(node, size, "sizes", node.options.max_extent)
    inputs = true_extent(x, axis)
    inputs = required(inputs, ops.compute(lambda n, m: (n > 0) | (m <= 0), inputs, size), f"axis {axis} is empty")
    transform = _COORDINATES[node.choice("coordinate_transformation_mode", list(_COORDINATES), "asymmetric")]
    places = ops.compute(
        lambda *terms: transform(*(each.cast(F32) for each in terms)), counting(bound), factor, inputs, size
    )
    whole = filled(x, 0, [axis])

    def taken(index: Callable[[Expr, Expr], Expr]) -> Value:
        def inside(place: Expr, scale: Expr, n: Expr) -> Expr:
            return clamp(call("min", index(place, scale).cast(I32), n.cast(I32) - 1), 0, x.shape[axis] - 1)

        return ops.gather(whole, ops.compute(inside, places, factor, inputs), axis)

    mode = node.choice("mode", ("nearest", "linear", "cubic", "bilinear"))
    if mode == "nearest":
        shrinking, growing = nearest_rounding(node, shrinks=True), nearest_rounding(node, shrinks=False)
        y = taken(lambda place, scale: where(scale < 1, shrinking(place), growing(place)))
    else:
        taps = range(-1, 3) if mode == "cubic" else range(2)
        parts = [taken(lambda place, _: call("floor", place) + tap) for tap in taps]  # noqa: B023
        column = ops.reshape(ops.cast(places, x.dtype), (bound, *[1] * (x.rank - 1 - axis)))
        weights = _weights(node, column, inputs, taps)
        y = weighted_sum(parts, weights)
    return with_extents(y, replaced(extents_of(x), axis, as_extent(size, bound)))


def _weights(node: OnnxNode, places: Value, inputs: Value, taps: range) -> list[Value]:
    kernel = cubic(node["cubic_coeff_a"]) if node["mode"] == "cubic" else linear

    def unscaled(place: Expr, n: Expr, tap: int) -> Expr:
        source = call("floor", place) + tap
        weight = kernel(call("abs", source - place))
        if not node.get("exclude_outside"):
            return weight
        return where((source >= 0) & (source < n.cast(place.dtype)), weight, 0)

    def normalized(place: Expr, n: Expr, tap: int) -> Expr:
        return unscaled(place, n, tap) / reduce(add, (unscaled(place, n, other) for other in taps))

    formula = normalized if node.get("exclude_outside") else unscaled
    return [ops.compute(partial(formula, tap=tap), places, inputs) for tap in taps]
