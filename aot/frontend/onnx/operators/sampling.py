"""Operators that read or write an image at computed places: GridSample, DeformConv and Col2Im."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from itertools import product

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.layouts import channels_first, channels_last
from aot.frontend.common.precision import widened
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.frontend.onnx.windows import declared_windows
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, clamp, literal, where
from aot.ir.types import BOOL, F32, F64, I32, dense_strides
from aot.ir.window import Window

_PaddingMode = Callable[[Expr, int], Expr]
"""Brings a pixel's coordinate into an axis of some size. What it leaves outside reads zero."""

_TAPS = {"nearest": (0,), "linear": (0, 1), "cubic": (-1, 0, 1, 2)}
_MOST_TAPS = 4096
_CUBIC = -0.75


def _weight(mode: str, tap: int, place: Expr) -> Expr:
    fraction = place - call("floor", place)
    distance = tap - fraction if tap > 0 else fraction - tap
    if mode == "linear":
        return fraction if tap else 1 - fraction
    if tap in (0, 1):
        return (distance * (_CUBIC + 2) - (_CUBIC + 3)) * distance * distance + 1
    return ((distance * _CUBIC - 5 * _CUBIC) * distance + 8 * _CUBIC) * distance - 4 * _CUBIC


def _sampled(x: Value, places: Sequence[Value], mode: str, padding: _PaddingMode) -> Value:
    """[images, *points, channels] from the channels-last `x`, with [images, *points] pixel coordinates an axis."""
    images, *space, channels = x.shape
    ops.require(all(space), f"there is nothing to sample in {x.type}")
    limits.check(len(_TAPS[mode]) ** len(space), _MOST_TAPS, "the number of pixels in one sample")
    pixels = ops.reshape(x, (images * math.prod(space), channels))
    first = constant((np.arange(images) * math.prod(space)).reshape(-1, *[1] * (places[0].rank - 1)), I32)

    def pixel(taps: Sequence[int], start: Expr, *at: Expr) -> Expr:
        """Its row of `pixels`, or -1 outside the image."""
        row, inside = start, literal(True, BOOL)
        for tap, place, size, stride in zip(taps, at, space, dense_strides(space), strict=True):
            index = padding(call("round" if mode == "nearest" else "floor", place) + tap, size)
            row, inside = row + index.cast(I32) * stride, inside & (index >= 0) & (index < size)
        return where(inside, row, -1)

    def weight(taps: Sequence[int], *at: Expr) -> Expr:
        return reduce(Expr.__mul__, [_weight(mode, tap, place) for tap, place in zip(taps, at, strict=True)])

    def share(taps: Sequence[int]) -> Value:
        rows = ops.compute(partial(pixel, taps), first, *places)
        column, term = (*rows.shape, 1), ops.gather(pixels, rows)
        if mode != "nearest":
            term = ops.scalar("mul", term, ops.reshape(ops.compute(partial(weight, taps), *places), column))
        return ops.compute(lambda row, value: where(row < 0, 0, value), ops.reshape(rows, column), term)

    return reduce(partial(ops.scalar, "add"), map(share, product(_TAPS[mode], repeat=len(space))))


def _reflected(index: Expr, size: int, corners: bool) -> Expr:
    """Mirrored at the centres of the outermost pixels with `corners`, and else at their outer edges."""
    period = max(2 * (size - corners), 1)
    turned = call("mod", index, period)
    return where(turned < size, turned, period - (not corners) - turned)


@operator("GridSample")
def _grid_sample(node: OnnxNode, x: Value, grid: Value) -> Value:
    count, corners = x.rank - 2, bool(node["align_corners"])
    fits = count > 0 and grid.rank == x.rank and (grid.shape[0], grid.shape[-1]) == (x.shape[0], count)
    ops.require(fits, f"a grid of {grid.type} does not fit {x.type}")
    mode = node.choice("mode", (*_TAPS, "bilinear", "bicubic")).removeprefix("bi")
    paddings: dict[str, _PaddingMode] = {
        "zeros": lambda index, size: index,
        "border": lambda index, size: clamp(index, 0, size - 1),
        "reflection": partial(_reflected, corners=corners),
    }
    real = F64 if F64 in (x.dtype, grid.dtype) else F32

    def place(size: int, unit: Expr) -> Expr:
        shifted = unit.cast(real) + 1
        return shifted * 0.5 * (size - 1) if corners else (shifted * size - 1) * 0.5

    units = [ops.reshape(ops.slice_axis(grid, count + 1, k, k + 1), grid.shape[:-1]) for k in reversed(range(count))]
    places = [ops.compute(partial(place, size), unit) for size, unit in zip(x.shape[2:], units, strict=True)]
    image = channels_last(x if mode == "nearest" else ops.cast(x, real))
    y = _sampled(image, places, mode, paddings[node.choice("padding_mode", list(paddings))])
    return channels_first(ops.cast(y, x.dtype))


@operator("DeformConv")
def _deform_conv(
    node: OnnxNode, x: Value, weights: Value, offsets: Value, bias: Value | None = None, mask: Value | None = None
) -> Value:
    (batch, channels, *space), groups = x.shape, node["offset_group"]
    windows = declared_windows(node, space, weights.shape[2:])
    out = [window.outputs(size) for window, size in zip(windows, space, strict=True)]
    count, taps, points = len(space), math.prod(weights.shape[2:]), math.prod(out)
    ops.require(offsets.shape == (batch, groups * taps * count, *out), f"offsets of {offsets.type} do not fit")
    ops.require(not mask or mask.shape == (batch, groups * taps, *out), "the mask does not fit the offsets")
    limits.check(max(taps, points), limits.TABLE_ELEMENTS, f"{node.label}: the number of taps or of positions")

    shifts, places = ops.reshape(widened(offsets), (batch * groups, taps, count, points)), []
    for axis, (window, tap, point) in enumerate(
        zip(windows, np.indices(weights.shape[2:]), np.indices(out), strict=True)
    ):
        reach = constant(tap.reshape(-1, 1) * window.dilation, shifts.dtype)
        corner = constant(point.ravel() * window.stride - window.before, shifts.dtype)
        shift = ops.reshape(ops.slice_axis(shifts, 2, axis, axis + 1), (batch * groups, taps, points))
        places.append(ops.compute(lambda a, b, c: a + b + c, reach, corner, shift))
    planes = channels_last(ops.reshape(widened(x), (batch * groups, channels // groups, *space)))
    samples = _sampled(planes, places, "linear", lambda index, size: index)
    if mask:
        samples = ops.scalar("mul", samples, ops.reshape(widened(mask), (*samples.shape[:-1], 1)))

    # With the samples of each point side by side, the rest is a pointwise convolution.
    patches = ops.transpose(ops.reshape(samples, (batch, groups, taps, points, -1)), (0, 3, 1, 4, 2))
    kernel = ops.reshape(widened(weights), (weights.shape[0], 1, -1))
    y = ops.conv(ops.reshape(patches, (batch, points, -1)), kernel, bias and widened(bias), [Window()], node["group"])
    return ops.cast(channels_first(ops.reshape(y, (batch, *out, weights.shape[0]))), x.dtype)


@operator("Col2Im")
def _col2im(node: OnnxNode, x: Value, image_shape: Value, block_shape: Value) -> Value:
    space, block = node.integers(image_shape, "image_shape"), node.integers(block_shape, "block_shape")
    windows, (batch, depth, count) = declared_windows(node, space, block), x.shape
    out, taps = [window.outputs(size) for window, size in zip(windows, space, strict=True)], math.prod(block)
    ops.require(min(out) > 0 and count == math.prod(out) and depth % taps == 0, f"{x.type} does not fit the blocks")
    limits.check(taps * count, limits.TABLE_ELEMENTS, f"{node.label}: the number of taps")
    padded = [size + window.before + window.after for window, size in zip(windows, space, strict=True)]
    grids, strides = np.indices((*block, *out), sparse=True), dense_strides(padded)
    axes = zip(windows, grids, grids[len(block) :], strides, strict=False)
    places = sum((tap * window.dilation + point * window.stride) * stride for window, tap, point, stride in axes)
    planes = batch * depth // taps
    updates = ops.transpose(ops.reshape(widened(x), (planes, taps * count)), (1, 0))
    zeros = ops.broadcast(constant(0, updates.dtype), (math.prod(padded), planes))
    y = ops.scatter(zeros, constant(np.ravel(places), I32), updates, "or" if x.dtype == BOOL else "add")
    y = ops.reshape(ops.transpose(y, (1, 0)), (batch, depth // taps, *padded))
    for axis, (window, size) in enumerate(zip(windows, space, strict=True), 2):
        y = ops.slice_axis(y, axis, window.before, window.before + size)
    return ops.cast(y, x.dtype)
