"""Convolutions and pools along bounded axes. What lies past an extent is made to look like the padding."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from aot import ops
from aot.frontend.common.layouts import channels_first, channels_last
from aot.frontend.common.packing import counting, required
from aot.frontend.common.precision import widened
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import (
    AnyTensor,
    as_extent,
    backing,
    describe,
    extents_of,
    filled,
    true_extent,
    with_extents,
)
from aot.frontend.onnx.extent_rules import element_count, fixed, on_backing, refusal, replaced, rule
from aot.frontend.onnx.extents.uniform import one_to_one
from aot.frontend.onnx.registry import OnnxNode
from aot.frontend.onnx.windows import auto_pad, declared_windows, windows_of, with_ceil_mode
from aot.ir import Value, constant
from aot.ir.expr import Expr, arg, call, clamp, where
from aot.ir.types import I32, I64
from aot.ir.window import Window
from aot.ops.reductions import neutral
from aot.reference import evaluate_expr

_WEIGHTS = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3}
"""Their position among the inputs."""
_ZERO_POINT = 2
"""The position of the input's, in a quantised convolution."""


def _has_bounded_space(node: OnnxNode, x: AnyTensor, others: Sequence[AnyTensor | None]) -> bool:
    fixed(node, *others)
    ops.require(x.rank >= 2, f"{describe(x)} has no axis of channels")
    if extents_of(x)[1] and any(extents_of(x)[2:]):
        raise refusal(node, [x])
    symbols().trusts_declared_shapes |= any(extents_of(x)[2:])
    return any(extents_of(x)[2:])


def _result_extent(count: Callable[[Expr], Expr], extent: Value, bound: int) -> Value:
    """The `count` of an extent. The run fails if no window fits.

    A check at run time would hide that two sizes are equal. So there is none where only an empty input gives no result.
    """
    size = symbols().canonical(ops.compute(count, extent))
    of_none, of_one = evaluate_expr(count(arg(0, I64)), [np.arange(2, dtype=I64)])
    if symbols().is_given(size) or of_none != 0 or of_one < 1:
        size = required(size, ops.compute(lambda n: n >= 1, size), "its window never fits the input")
    return as_extent(size, bound)


def _window_count(node: OnnxNode, window: Window, size: Expr) -> Expr:
    if auto_pad(node).startswith("SAME"):
        return (size + (window.stride - 1)) / window.stride
    slack = size + (window.before + window.after - window.reach)
    whole = (slack + window.stride) / window.stride
    if not node.get("ceil_mode"):
        return whole
    with_overhang = (slack + (2 * window.stride - 1)) / window.stride
    starting_inside = (size + (window.before + window.stride - 1)) / window.stride
    return call("max", call("min", with_overhang, starting_inside), whole)


def _pads_by_size(node: OnnxNode, window: Window) -> bool:
    return auto_pad(node).startswith("SAME") and window.stride > 1


def _padding_before(node: OnnxNode, window: Window, size: Value) -> Value:
    if not _pads_by_size(node, window):
        return constant(window.before, I64)

    def amount(n: Expr) -> Expr:
        total = call("max", (n - 1) / window.stride * window.stride + window.reach - n, 0)
        return (total + int(auto_pad(node) == "SAME_LOWER")) / 2

    return ops.compute(amount, size)


def _with_explicit_pads(
    node: OnnxNode, x: AnyTensor, windows: Sequence[Window], fill: Value
) -> tuple[OnnxNode, Value, list[Window]]:
    """The node with padding that suits every extent, its input with `fill` for padding, and its windows."""
    explicit = list(windows)
    overhung = []  # the axes on which a window may pass the extent
    for axis, window in enumerate(windows, 2):
        if not (extent := extents_of(x)[axis]):
            continue
        if _pads_by_size(node, window):
            before = _padding_before(node, window, extent)
            shape = [size + window.reach * (k == axis) for k, size in enumerate(x.shape)]
            moved = ops.insert(ops.broadcast(fill, shape), backing(x), axis, before, extent)
            x = with_extents(moved, replaced(extents_of(x), axis, None))
            explicit[axis - 2] = replace(window, before=0, after=0)
        elif window.after or node.get("ceil_mode"):
            overhung.append(axis)
    pads = [window.before for window in explicit] + [window.after for window in explicit]
    return replace(node, attrs={**node.attrs, "auto_pad": "NOTSET", "pads": pads}), filled(x, fill, overhung), explicit


def _with_counts(node: OnnxNode, y: Value, x: AnyTensor, windows: Sequence[Window]) -> AnyTensor:
    extents = list(extents_of(x))
    for axis, window in enumerate(windows, 2):
        if extent := extents[axis]:
            extents[axis] = _result_extent(partial(_window_count, node, window), extent, y.shape[axis])
    return with_extents(y, extents)


@rule(*_WEIGHTS, "MaxPool", "LpPool")
def _sliding(node: OnnxNode, x: AnyTensor, *others: Value | None) -> list[AnyTensor]:
    if not _has_bounded_space(node, x, others):
        if node.op_type == "MaxPool" and any(extents_of(x)[1:]) and node.wants(1):
            raise refusal(node, [x])
        return one_to_one(node, x, *others)
    if node.wants(1):
        raise refusal(node, [x])
    operands = [backing(x), *others, None, None]
    weights = operands[_WEIGHTS[node.op_type]] if node.op_type in _WEIGHTS else None
    windows = windows_of(node, x.shape[2:], weights.shape[2:] if weights else node["kernel_shape"])
    fill = constant(neutral("max", x.dtype) if node.op_type == "MaxPool" else 0, x.dtype)
    if node.op_type in ("ConvInteger", "QLinearConv") and (zero_point := operands[_ZERO_POINT]):
        fill = ops.reshape(zero_point, ())
    explicit, whole, _ = _with_explicit_pads(node, x, windows, fill)
    return [_with_counts(node, on_backing(explicit, whole, *others)[0], x, windows)]


@rule("AveragePool")
def _average_pool(node: OnnxNode, x: AnyTensor) -> list[AnyTensor]:
    if not _has_bounded_space(node, x, []):
        return one_to_one(node, x)
    windows = windows_of(node, x.shape[2:], node["kernel_shape"])
    wide = with_extents(widened(backing(x)), extents_of(x))
    _, whole, explicit = _with_explicit_pads(node, wide, windows, constant(0, wide.dtype))
    total = channels_first(ops.pool(channels_last(whole), "add", with_ceil_mode(node, explicit, whole.shape[2:])))
    counts = [
        ops.reshape(_taps(node, window, true_extent(x, axis), total.shape[axis]), (-1, *[1] * (x.rank - 1 - axis)))
        for axis, window in enumerate(windows, 2)
    ]
    average = ops.compute(
        lambda sums, *taps: (sums / math.prod(n.cast(sums.dtype) for n in taps)).cast(x.dtype), total, *counts
    )
    return [_with_counts(node, average, x, windows)]


def _taps(node: OnnxNode, window: Window, size: Value, outputs: int) -> Value:
    """For each window along an axis, how many of its taps count towards its average."""

    def count(output: Expr, n: Expr, before: Expr) -> Expr:
        n = n.cast(I32)
        start = output * window.stride - before.cast(I32)
        if not node.get("count_include_pad"):
            low, high = start * 0, n
        elif auto_pad(node).startswith("SAME") or window.dilation > 1:
            return start * 0 + window.size
        else:
            low, high = start, n + window.after
        first, stop = (
            clamp((edge - start + (window.dilation - 1)) / window.dilation, 0, window.size) for edge in (low, high)
        )
        return where(stop > first, stop - first, 1)

    return ops.compute(count, counting(outputs), size, _padding_before(node, window, size))


@rule("ConvTranspose")
def _conv_transpose(node: OnnxNode, x: AnyTensor, weights: Value, bias: Value | None = None) -> list[AnyTensor]:
    is_along_space = _has_bounded_space(node, x, [weights, bias])
    if extents_of(x)[1] or (is_along_space and node.get("output_shape")):
        raise refusal(node, [x])
    if not is_along_space:
        return one_to_one(node, x, weights, bias)
    (y,) = on_backing(node, filled(x, 0, range(2, x.rank)), weights, bias)
    extents = list(extents_of(x))
    for axis, window in enumerate(declared_windows(node, x.shape[2:], weights.shape[2:]), 2):
        if extent := extents[axis]:
            added = y.shape[axis] - x.shape[axis] * window.stride
            extents[axis] = _result_extent(lambda n: n * window.stride + added, extent, y.shape[axis])  # noqa: B023
    return [with_extents(y, extents)]


@rule("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool")
def _global_pool(node: OnnxNode, x: AnyTensor) -> list[AnyTensor]:
    if not _has_bounded_space(node, x, []):
        return one_to_one(node, x)
    space = range(2, x.rank)
    whole = filled(x, neutral("max", x.dtype) if node.op_type == "GlobalMaxPool" else 0, space)
    if node.op_type == "GlobalAveragePool":
        total = ops.reduce(widened(whole), "add", space)
        count = element_count(x, space)
        y = ops.compute(lambda sums, n: (sums / n.cast(sums.dtype)).cast(x.dtype), total, count)
    else:
        (y,) = on_backing(node, whole)
    return [with_extents(y, [*extents_of(x)[:2], *[None] * len(space)])]
