"""Matrix products and convolutions."""

import math
from dataclasses import replace

from aot import ops
from aot.frontend.precision import widened
from aot.frontend.registry import OnnxNode, operator
from aot.frontend.windows import auto_pad, channels_first, channels_last, convolve, declared_windows, per_axis
from aot.ir import Value
from aot.ir.types import F64, is_float
from aot.ir.window import Window


@operator("MatMul")
def multiply_matrices(node: OnnxNode, a: Value, b: Value) -> Value:
    """numpy's `matmul`, in which a vector is a matrix whose extra axis is dropped afterwards."""
    if not a.rank or not b.rank:
        raise node.error(f"cannot multiply {a.type} by {b.type}")
    product = ops.matmul(ops.with_rank(a, 2) if a.rank == 1 else a, ops.reshape(b, (b.size, 1)) if b.rank == 1 else b)
    *batch, rows, columns = product.shape
    return ops.reshape(product, [*batch, *[rows] * (a.rank > 1), *[columns] * (b.rank > 1)])


def _scaled(x: Value, factor: float) -> Value:
    working = x.dtype if is_float(x.dtype) or factor.is_integer() else F64
    return x if factor == 1 else ops.compute(lambda element: element.cast(working) * factor, x)


@operator("Gemm")
def _gemm(node: OnnxNode, a: Value, b: Value, c: Value | None = None) -> Value:
    if b.rank != 2 or not a.rank or (a.rank != 2 and node.opset < 29):
        raise node.error(f"{a.type} and {b.type} must both be matrices")
    if a.rank == 1:
        return ops.reshape(_gemm_rows(node, ops.with_rank(a, 2), b, c), (b.shape[not node["transB"]],))
    return _gemm_rows(node, ops.move_axis(a, -1, -2) if node["transA"] else a, b, c)


def _gemm_rows(node: OnnxNode, a: Value, b: Value, c: Value | None) -> Value:
    left = widened(a)
    right = ops.transpose(widened(b), (1, 0)) if node["transB"] else widened(b)
    shape = (*left.shape[:-1], right.shape[1])
    addend = _scaled(widened(c), node["beta"]) if c and node["beta"] else None
    if addend and node["alpha"] == 1 and addend.dtype == left.dtype and math.prod(addend.shape[:-1]) == 1:
        bias = ops.broadcast(ops.reshape(addend, (-1,)), shape[-1:])
        return ops.cast(ops.matmul(left, right, bias), a.dtype)
    result = _scaled(ops.matmul(left, right), node["alpha"])
    if addend:
        ops.require(ops.broadcast_shape(addend.shape, shape) == shape, f"C does not broadcast to {list(shape)}")
        working = result.dtype if result.dtype == addend.dtype else F64
        result = ops.compute(lambda x, y: x.cast(working) + y.cast(working), result, addend)
    return ops.cast(result, a.dtype)


@operator("Conv")
def _conv(node: OnnxNode, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return convolve(node, x, weights, bias)


@operator("ConvTranspose")
def _conv_transpose(node: OnnxNode, x: Value, weights: Value, bias: Value | None = None) -> Value:
    """One convolution, with an output channel for each phase of the stride. The phases are then interleaved."""
    windows, groups = declared_windows(node, x.shape[2:], weights.shape[2:]), node["group"]
    if groups < 1 or x.shape[1] != weights.shape[0] or x.shape[1] % groups:
        raise node.error(f"the weights {weights.type} do not fit {x.type} in {groups} groups")
    count, channels, strides = len(windows), weights.shape[1], [window.stride for window in windows]
    spans = _output_spans(node, windows, x.shape[2:])
    x, slides = channels_last(x), []
    for axis, (window, span) in enumerate(zip(windows, spans, strict=True), 1):
        taps = Window(window.size, 1, window.dilation) if window.stride == 1 else Window(_phase_taps(window))
        before = taps.reach - 1 - span.start // window.stride
        after = (span.stop - 1) // window.stride + 1 - x.shape[axis]
        x, slide = _cropped(x, axis, replace(taps, before=before, after=after))
        slides.append(slide)
    if bias:
        phased = ops.broadcast(ops.reshape(bias, (groups, 1, channels)), (groups, math.prod(strides), channels))
        bias = ops.reshape(phased, (-1,))
    y = ops.conv(x, _phase_weights(weights, windows, groups), bias, slides, groups)
    batch, *steps, _ = y.shape
    y = ops.reshape(y, (batch, *steps, groups, *strides, channels))
    interleaved = [axis for k in range(1, count + 1) for axis in (k, k + count + 1)]
    y = ops.transpose(y, (0, *interleaved, count + 1, y.rank - 1))
    y = ops.reshape(y, (batch, *(n * stride for n, stride in zip(steps, strides, strict=True)), groups * channels))
    for axis, (stride, span) in enumerate(zip(strides, spans, strict=True), 1):
        y = ops.slice_axis(y, axis, span.start % stride, span.start % stride + len(span))
    return channels_first(y)


def _output_spans(node: OnnxNode, windows: list[Window], space: tuple[int, ...]) -> list[range]:
    """For each axis, the part of the unpadded transposed convolution that is the output."""
    mode, extras = auto_pad(node), per_axis(node, "output_padding", len(space), 0)
    shape = (node.get("output_shape") or [None] * len(space))[-len(space) :]
    spans = []
    for window, size, extra, wanted in zip(windows, space, extras, shape, strict=True):
        full = (size - 1) * window.stride + window.reach + extra
        if wanted is None and mode.startswith("SAME"):
            wanted = size * window.stride
        if wanted is None:
            spans.append(range(window.before, full - window.after))
        else:
            total = max(full - wanted, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            spans.append(range(before, before + wanted))
    if not all(spans):
        raise node.error("the padding leaves no output")
    return spans


def _cropped(x: Value, axis: int, window: Window) -> tuple[Value, Window]:
    """Turns negative padding into a slice."""
    if min(window.before, window.after) <= -x.shape[axis]:  # nothing would be left to pad
        amounts = [(max(window.before, 0), max(window.after, 0)) if k == axis else (0, 0) for k in range(x.rank)]
        x, window = ops.pad(x, amounts), replace(window, before=min(window.before, 0), after=min(window.after, 0))
    kept = ops.slice_axis(x, axis, max(-window.before, 0), x.shape[axis] + min(window.after, 0))
    return kept, replace(window, before=max(window.before, 0), after=max(window.after, 0))


def _phase_taps(window: Window) -> int:
    return -(-window.reach // window.stride)


def _padded_after(x: Value, axis: int, size: int) -> Value:
    amounts = [(0, size - x.shape[axis] if other == axis else 0) for other in range(x.rank)]
    return x if size == x.shape[axis] else ops.pad(x, amounts)


def _phase_weights(weights: Value, windows: list[Window], groups: int) -> Value:
    """From [inputs, outputs / groups, *kernel] to [groups * phases * outputs / groups, *taps, inputs / groups]."""
    w = ops.reshape(weights, (groups, weights.shape[0] // groups, *weights.shape[1:]))
    for k, window in enumerate(windows):
        axis = 3 + 2 * k
        head, tail = w.shape[:axis], w.shape[axis + 1 :]
        if window.stride > 1:
            w = _padded_after(ops.reshape(w, (*head, window.size, 1, *tail)), axis + 1, window.dilation)
            w = ops.slice_axis(ops.reshape(w, (*head, -1, *tail)), axis, 0, window.reach)
            w = _padded_after(w, axis, _phase_taps(window) * window.stride)
        w = ops.slice_axis(ops.reshape(w, (*head, -1, window.stride, *tail)), axis, None, None, -1)
    taps, phases = range(3, w.rank, 2), range(4, w.rank, 2)
    return ops.reshape(ops.transpose(w, (0, *phases, 2, *taps, 1)), (-1, *(w.shape[k] for k in taps), w.shape[1]))
