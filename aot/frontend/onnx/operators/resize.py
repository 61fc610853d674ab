"""Resize and Upsample: the size of the result, and where in the input each of its positions lies."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.interpolation import Taps, cubic, interpolate, linear, pick, taps_around
from aot.frontend.common.layouts import channels_first, channels_last
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, where
from aot.ir.types import F32, F64, I32, is_float


@dataclass(frozen=True)
class _Axis:
    inputs: int
    outputs: int
    scale: float

    @property
    def margin(self) -> float:
        """Half of the input that is left over when the output's size is rounded down."""
        return float(self.inputs / 2 * (1 - self.outputs / np.float32(self.scale * self.inputs)))


CROP = "tf_crop_and_resize"
_COORDINATES: dict[str, Callable[[Expr, _Axis], Expr]] = {
    "half_pixel": lambda k, a: (k + 0.5) / a.scale - 0.5,
    "half_pixel_symmetric": lambda k, a: ((k.cast(F64) + 0.5) / a.scale + (a.margin - 0.5)).cast(k.dtype),
    "pytorch_half_pixel": lambda k, a: (k + 0.5) / a.scale - 0.5 if a.outputs > 1 else k,
    "tf_half_pixel_for_nn": lambda k, a: (k + 0.5) / a.scale,
    "align_corners": lambda k, a: k * (a.inputs - 1) / max(a.outputs - 1, 1),
    "asymmetric": lambda k, a: k / a.scale,
}
_TIE = 1e-6
"""A position this near to a half is one, but for rounding."""
_ROUNDINGS: dict[str, Callable[[Expr], Expr]] = {
    "round_prefer_floor": lambda x: call("floor", x) + (x - call("floor", x) > 0.5 + _TIE).cast(x.dtype),
    "round_prefer_ceil": lambda x: call("floor", x) + (x - call("floor", x) >= 0.5 - _TIE).cast(x.dtype),
    "floor": lambda x: call("floor", x),
    "ceil": lambda x: call("ceil", x),
}


def resize_operands(node: OnnxNode, operands: Sequence[Value | None]) -> list[Value | None]:
    """The region, the scales and the sizes."""
    given = [value if value and value.size else None for value in operands]
    if node.op_type != "Resize" or node.opset < 11:
        given.insert(0, None)  # these take no region
    return [*given, None, None, None][:3]


def nearest_rounding(node: OnnxNode, *, shrinks: bool) -> Callable[[Expr], Expr]:
    return _ROUNDINGS[node.choice("nearest_mode", list(_ROUNDINGS), "ceil" if shrinks else "floor")]


@operator("Resize", "Upsample")
def _resize(node: OnnxNode, x: Value, *operands: Value | None) -> Value:
    region, scales, sizes = resize_operands(node, operands)
    mode = node.choice("mode", ("nearest", "linear", "cubic", "bilinear"))
    transform = node.choice("coordinate_transformation_mode", (*_COORDINATES, CROP), "asymmetric")
    axes = _axes(node, x, scales, sizes)
    shape = [axes[k].outputs if k in axes else size for k, size in enumerate(x.shape)]
    if 0 in shape:
        return ops.broadcast(constant(0, x.dtype), shape)
    ops.require(x.size, f"cannot resize the empty {x.type}")
    # Positions are float32, as in the frameworks that models come from, so that ties fall the same way.
    real = F64 if mode != "nearest" and x.dtype.itemsize >= (8 if is_float(x.dtype) else 4) else F32
    places = {}
    for position, (k, axis) in enumerate(axes.items()):
        limits.check(axis.outputs, limits.TABLE_ELEMENTS, f"{node.label}: the size of axis {k}")
        steps = constant(np.arange(axis.outputs), real)
        if transform == CROP:
            if not region or region.shape != (2 * len(axes),):
                raise node.error(f"{CROP} needs a roi of {2 * len(axes)} numbers")
            place = _cropped(steps, axis, ops.slice_axis(ops.cast(region, real), 0, position, None, len(axes)))
        else:
            place = _placed(steps, axis, _COORDINATES[transform])
        fixed = node.known(place) if axis.outputs == axis.inputs else None
        if fixed is None or not np.array_equal(fixed, np.arange(axis.inputs)) or axis.scale < 1:
            places[k] = place
    if x.rank < 3 or min(places, default=0) < 2:
        return _sample(node, x, {k: (places[k], axes[k]) for k in places})
    # An image is resized in the layout of the convolutions around it.
    return channels_first(_sample(node, channels_last(x), {k - 1: (places[k], axes[k]) for k in places}))


def _axes(node: OnnxNode, x: Value, scales: Value | None, sizes: Value | None) -> dict[int, _Axis]:
    chosen = node.axes(node.get("axes") or range(x.rank), x.rank)
    inputs = np.array([x.shape[k] for k in chosen], F32)
    if bool(sizes) == bool(scales or node.get("scales")):
        raise node.error("it needs either scales or sizes")
    if sizes:
        outputs = node.integers(sizes, "sizes")
        ops.require(len(outputs) == len(chosen) and min(outputs) >= 0, f"cannot resize {x.type} to {outputs}")
        factors = np.array(outputs, F32) / np.maximum(inputs, 1)
        policy = node.choice("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller"), "stretch")
        if policy != "stretch":
            factors[:] = factors.min() if policy == "not_larger" else factors.max()
            outputs = [math.floor(size + 0.5) for size in factors * inputs]
    else:
        factors = np.array(node.constant(scales, "scales") if scales else node["scales"], F32)
        fits = factors.shape == inputs.shape and ((factors > 0) & (factors < limits.TENSOR_BYTES)).all()
        ops.require(fits, f"cannot scale {x.type} by {factors.tolist()}")
        outputs = [math.floor(size) for size in factors * inputs]
    return {k: _Axis(x.shape[k], n, float(scale)) for k, n, scale in zip(chosen, outputs, factors, strict=True)}


def _placed(steps: Value, axis: _Axis, transform: Callable[[Expr, _Axis], Expr]) -> Value:
    return steps if axis.scale == 1 else ops.compute(lambda k: transform(k, axis), steps)


def _cropped(steps: Value, axis: _Axis, bounds: Value) -> Value:
    def place(k: Expr, start: Expr, end: Expr) -> Expr:
        last = axis.inputs - 1
        return (
            start * last + k * (end - start) * last / (axis.outputs - 1) if steps.size > 1 else (start + end) / 2 * last
        )

    return ops.compute(place, steps, ops.slice_axis(bounds, 0, 0, 1), ops.slice_axis(bounds, 0, 1, 2))


def _sample(node: OnnxNode, x: Value, places: dict[int, tuple[Value, _Axis]]) -> Value:
    if node["mode"] == "nearest":
        y = pick(node, x, {k: _nearest(node, *pair) for k, pair in places.items()})
    else:
        y = interpolate(node, x, {k: _taps(node, *pair) for k, pair in places.items()})
    if node.get("coordinate_transformation_mode") == CROP:
        for k, (place, axis) in places.items():
            y = _extrapolated(node, y, ops.reshape(place, (-1, *[1] * (y.rank - 1 - k))), axis)
    return y


def _nearest(node: OnnxNode, place: Value, axis: _Axis) -> Value:
    rounding = nearest_rounding(node, shrinks=axis.scale < 1)
    return ops.compute(lambda at: rounding(at).cast(I32), place)


def _taps(node: OnnxNode, place: Value, axis: _Axis) -> Taps:
    kernel, radius = (cubic(node["cubic_coeff_a"]), 2) if node["mode"] == "cubic" else (linear, 1)
    squeeze = min(axis.scale, 1) if node.get("antialias") else 1
    return taps_around(node, place, kernel, radius, squeeze, axis.inputs if node.get("exclude_outside") else None)


def _extrapolated(node: OnnxNode, y: Value, place: Value, axis: _Axis) -> Value:
    inside = ops.compute(lambda at: (at >= 0) & (at <= axis.inputs - 1), place)
    fixed = node.known(inside)
    if fixed is not None and fixed.all():
        return y
    return ops.compute(lambda flag, element: where(flag, element, node["extrapolation_value"]), inside, y)
