"""Maximum, average and Lp pools."""

import math
from collections.abc import Sequence
from functools import reduce

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.layouts import channels_first, channels_last
from aot.frontend.common.precision import widened
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.frontend.onnx.windows import declared_windows, windows_of, with_ceil_mode
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr, call, where
from aot.ir.strided import Strided
from aot.ir.types import I64, dense_strides
from aot.ir.window import Window


def _pool_windows(node: OnnxNode, x: Value) -> list[Window]:
    return with_ceil_mode(node, windows_of(node, x.shape[2:], node["kernel_shape"]), x.shape[2:])


def _sources(node: OnnxNode, window: Window, size: int) -> Array:
    """[outputs, taps]: the input position that each tap reads."""
    limits.check(window.outputs(size) * window.size, limits.TABLE_ELEMENTS, f"{node.label}: the number of taps")
    starts = np.arange(window.outputs(size))[:, None] * window.stride - window.before
    return np.asarray(starts + np.arange(window.size) * window.dilation)


def _average_factors(node: OnnxNode, space: Sequence[int]) -> Array:
    """One over the count of each window of an AveragePool, shaped [*space, 1] with 1 for axes where it is uniform."""
    padded = windows_of(node, space, node["kernel_shape"])
    counts = []
    for declared, window, size in zip(padded, with_ceil_mode(node, padded, space), space, strict=True):
        # ONNX's test case, which is dilated, counts what ceil_mode adds. PyTorch and onnxruntime do not.
        after = window.after if window.dilation > 1 else declared.after
        low, high = (-declared.before, size + after) if node.get("count_include_pad") else (0, size)
        sources = _sources(node, window, size)
        count = np.maximum(((sources >= low) & (sources < high)).sum(1), 1)
        counts.append(count[:1] if (count == count[0]).all() else count)
    limits.check(math.prod(map(len, counts)), limits.TABLE_ELEMENTS, f"{node.label}: the number of windows")
    return np.asarray(1 / reduce(np.multiply.outer, counts)[..., None])


@operator("AveragePool")
def _average_pool(node: OnnxNode, x: Value) -> Value:
    total = ops.pool(channels_last(widened(x)), "add", _pool_windows(node, x))
    factors = _average_factors(node, x.shape[2:])
    if factors.size == 1:
        average = ops.compute(lambda element: element * factors.item(), total)
    else:
        average = ops.scalar("mul", total, constant(factors, total.dtype))
    return channels_first(ops.cast(average, x.dtype))


@operator("MaxPool")
def _max_pool(node: OnnxNode, x: Value) -> list[Value]:
    windows = _pool_windows(node, x)
    largest = channels_first(ops.pool(channels_last(x), "max", windows))
    return [largest, _max_indices(node, x, largest, windows)] if node.wants(1) else [largest]


def _max_indices(node: OnnxNode, x: Value, largest: Value, windows: Sequence[Window]) -> Value:
    """Where in `x` the first tap of each window that holds its maximum is."""
    count, space = len(windows), x.shape[2:]
    taps = math.prod(window.size for window in windows)
    limits.check(largest.size * taps, limits.TABLE_ELEMENTS, f"{node.label}: the number of taps")
    padded = ops.pad(x, [(0, 0), (0, 0), *((window.before, window.after) for window in windows)])
    steps = dense_strides(padded.shape)
    slides = [step * window.stride for step, window in zip(steps[2:], windows, strict=True)]
    reaches = [step * window.dilation for step, window in zip(steps[2:], windows, strict=True)]
    shape = (*largest.shape, *(window.size for window in windows))
    patches = ops.view(padded, Strided(shape, (*steps[:2], *slides, *reaches)))

    places, inside = np.zeros((), I64), np.ones((), bool)
    for axis, (window, size, step) in enumerate(zip(windows, space, dense_strides(space), strict=True)):
        sources = np.expand_dims(_sources(node, window, size), [k for k in range(2 * count) if k % count != axis])
        places, inside = places + sources * step, inside & (sources >= 0) & (sources < size)
    none = math.prod(space)

    def candidate(tap: Expr, best: Expr, place: Expr) -> Expr:
        return where(call("eq", tap, best) | ~call("eq", tap, tap), place, none)

    best = ops.reshape(largest, (*largest.shape, *[1] * count))
    candidates = ops.compute(candidate, patches, best, constant(np.where(inside, places, none), I64))
    first = ops.reshape(ops.reduce(candidates, "min", range(largest.rank, len(shape))), largest.shape)

    def stored(place: Expr, plane: Expr) -> Expr:
        if not node.get("storage_order"):
            return plane + place
        axes = zip(space, dense_strides(space), reversed(dense_strides(space[::-1])), strict=True)
        return sum((call("mod", place / step, size) * column_step for size, step, column_step in axes), plane)

    planes = np.arange(math.prod(x.shape[:2])).reshape(*x.shape[:2], *[1] * count) * none
    return ops.compute(stored, first, constant(planes, I64))


@operator("MaxUnpool")
def _max_unpool(node: OnnxNode, x: Value, indices: Value, output_shape: Value | None = None) -> Value:
    windows = zip(declared_windows(node, x.shape[2:], node["kernel_shape"]), x.shape[2:], strict=True)
    shape = [*x.shape[:2], *((size - 1) * w.stride + w.size - w.before - w.after for w, size in windows)]
    shape = node.integers(output_shape, "output_shape") if output_shape else shape
    ops.require(len(shape) == x.rank and min(shape) >= 0, f"the output cannot have the shape {shape}")
    zeros = ops.broadcast(constant(0, x.dtype), (math.prod(shape),))
    return ops.reshape(ops.scatter(zeros, ops.reshape(indices, (-1,)), ops.reshape(x, (-1,))), shape)


def _power(x: Expr, p: float) -> Expr:
    return call("abs", x) if p == 1 else x * x if p == 2 else call("pow", call("abs", x), p)


def _root(x: Expr, p: float) -> Expr:
    return x if p == 1 else call("sqrt", x) if p == 2 else call("pow", x, 1 / p)


@operator("LpPool", "GlobalLpPool")
def _lp_pool(node: OnnxNode, x: Value) -> Value:
    powers = ops.compute(lambda element: _power(element, node["p"]), widened(x))
    if node.op_type == "LpPool":
        total = channels_first(ops.pool(channels_last(powers), "add", _pool_windows(node, x)))
    else:
        total = ops.reduce(powers, "add", range(2, x.rank))
    return ops.compute(lambda element: _root(element, node["p"]).cast(x.dtype), total)


@operator("GlobalAveragePool")
def _global_average_pool(node: OnnxNode, x: Value) -> Value:
    total = ops.reduce(channels_last(widened(x)), "add", range(1, x.rank - 1))
    factor = 1 / (math.prod(x.shape[2:]) or math.nan)
    return channels_first(ops.compute(lambda element: (element * factor).cast(x.dtype), total))


@operator("GlobalMaxPool")
def _global_max_pool(node: OnnxNode, x: Value) -> Value:
    return channels_first(ops.reduce(channels_last(x), "max", range(1, x.rank - 1)))
