"""Drops taps that only ever see padding, and makes whole-image windows a `matmul`."""

from dataclasses import replace

import numpy as np

from aot import ops
from aot.ir import Graph, Value, constant
from aot.ir.types import is_float
from aot.ir.window import Window
from aot.passes.layouts import has_unit_stride, is_copy, reshaped, sliced, source, transposed
from aot.passes.rewrite import Uses, rewrite


def simplify_convolutions(graph: Graph) -> Graph:
    def simplify(node: ops.Conv, uses: Uses) -> Value | None:
        if any(x.size == 0 for x in node.inputs):
            return None
        lean = _without_gaps(_without_idle_taps(node))
        return _as_matmul(lean) or (None if lean is node else lean.output)

    return rewrite(graph, simplify, ops.Conv)


def _without_idle_taps(node: ops.Conv) -> ops.Conv:
    x, weights, bias, *extras = node.inputs
    live = [_live_taps(window, size) for window, size in zip(node.windows, x.shape[1:], strict=False)]
    if tuple(map(len, live)) == weights.shape[1:-1] or not all(live) or weights.data is None or bias.data is None:
        return node
    if is_float(weights.dtype) and not np.isfinite(weights.data).all():  # infinity times the padding is NaN
        return node
    kept, windows = weights.data[:, *(slice(taps.start, taps.stop) for taps in live)], []
    for axis, (window, taps) in enumerate(zip(node.windows, live, strict=True), 1):
        inputs, shorter = window.restricted(x.shape[axis], range(node.output.shape[axis]), taps)
        x = sliced(x, axis, inputs.start, len(inputs))
        windows.append(replace(shorter, dilation=1) if shorter.size == 1 else shorter)
    if node.fill:
        whole, part = (data.reshape(bias.size, -1).sum(axis=1, dtype=np.int64) for data in (weights.data, kept))
        bias = constant((bias.data + (whole - part) * node.fill).astype(bias.dtype))
    return replace(node, inputs=(x, constant(kept), bias, *extras), windows=tuple(windows))


def _live_taps(window: Window, size: int) -> range:
    """From the first tap that reaches the input at the last output, to the last that does at the first."""
    first = -(window.source(window.outputs(size) - 1, 0) // window.dilation)
    return range(max(first, 0), min((size - 1 + window.before) // window.dilation + 1, window.size))


def _without_gaps(node: ops.Conv) -> ops.Conv:
    """A dilated window with one position, as in a streaming model, is a plain window over a slice."""
    x, windows = node.inputs[0], list(node.windows)
    for axis, window in enumerate(node.windows, 1):
        if window.dilation > 1 and node.output.shape[axis] == 1 and not window.is_padded:
            x, windows[axis - 1] = sliced(x, axis, 0, window.size, window.dilation), Window(window.size)
    return (
        node if tuple(windows) == node.windows else replace(node, inputs=(x, *node.inputs[1:]), windows=tuple(windows))
    )


def _as_matmul(node: ops.Conv) -> Value | None:
    x, weights, *others = node.inputs
    whole = weights.shape[1:] == x.shape[1:] and not node.is_padded
    if not whole or node.groups != 1:
        return None
    rows = reshaped(x, (*node.output.shape[:-1], x.size // x.shape[0]))
    if is_copy(rows) and has_unit_stride(source(x)[1]) and not is_copy(x):
        return None
    columns = transposed(reshaped(weights, (weights.shape[0], rows.shape[-1])), (1, 0))
    columns = reshaped(columns, (1,) * (x.rank - 2) + columns.shape)
    return ops.MatMul((rows, columns, *others), epilogue=node.epilogue).output
