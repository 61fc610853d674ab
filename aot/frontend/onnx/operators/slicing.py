"""Concat, Split, Slice and Pad."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.selection import take
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.rounding import ceil_div


@operator("Concat")
def _concat(node: OnnxNode, *parts: Value) -> Value:
    # Exporters start a list with an empty tensor of any shape.
    kept = [part for part in parts if part.shape != (0,)] or [parts[0]]
    axis = node.axis(node["axis"], kept[0].rank)
    return kept[0] if len(kept) == 1 else ops.concat(kept, axis)


def split(x: Value, axis: int, sizes: Sequence[int]) -> list[Value]:
    fits = sum(sizes) == x.shape[axis] and min(sizes, default=0) >= 0
    ops.require(fits, f"cannot split axis {axis} of {x.type} into {list(sizes)}")
    return [ops.slice_axis(x, axis, start, stop) for start, stop in pairwise([0, *accumulate(sizes)])]


@operator("Split")
def _split(node: OnnxNode, x: Value, sizes: Value | None = None) -> list[Value]:
    axis = node.axis(node["axis"], x.rank)
    count = len(node.output_names)
    listed = node.listed("split", sizes)
    if not listed:
        total = x.shape[axis]
        each = ceil_div(total, count)
        listed = [min(each, max(total - k * each, 0)) for k in range(count)]
    if not len(listed) == count == node.get("num_outputs", count):
        raise node.error(f"it has {count} outputs for {node.get('num_outputs', len(listed))} parts")
    return split(x, axis, listed)


def slice_axes(node: OnnxNode, rank: int, count: int, axes: Value | None, steps: Value | None) -> list[tuple[int, int]]:
    """Each axis of a Slice, with its step."""
    listed = node.listed("axes", axes) or range(count)
    strides = node.listed("steps", steps) or [1] * count
    if not len(listed) == len(strides) == count or 0 in strides:
        raise node.error("starts, ends, axes and steps must be of one length, and no step may be 0")
    return list(zip(node.axes(listed, rank), strides, strict=True))


def sliced(x: Value, axis: int, start: int, stop: int, step: int) -> Value:
    # Going backwards from before the beginning starts at element 0, where Python gives nothing.
    return ops.slice_axis(x, axis, max(start, -x.shape[axis]), stop, step)


@operator("Slice")
def _slice(
    node: OnnxNode,
    x: Value,
    starts: Value | None = None,
    ends: Value | None = None,
    axes: Value | None = None,
    steps: Value | None = None,
) -> Value:
    first, last = node.listed("starts", starts) or [], node.listed("ends", ends) or []
    chosen = slice_axes(node, x.rank, len(first), axes, steps)
    for (axis, step), start, stop in node.rows("starts and ends", chosen, first, last):
        x = sliced(x, axis, start, stop, step)
    return x


@operator("Pad")
def _pad(
    node: OnnxNode, x: Value, pads: Value | None = None, fill: Value | None = None, axes: Value | None = None
) -> Value:
    mode = node.choice("mode", ("constant", "reflect", "edge", "wrap"))
    listed = node.listed("pads", pads) or []
    chosen = node.axes(node.integers(axes, "axes"), x.rank) if axes else range(x.rank)
    if len(listed) != 2 * len(chosen):
        raise node.error(f"pads is {listed}, and must have {2 * len(chosen)} entries for {x.type}")
    amounts = [(0, 0)] * x.rank
    for axis, before, after in zip(chosen, listed, listed[len(chosen) :], strict=False):
        size = x.shape[axis]
        ops.require(size + before + after >= 0, f"pads of {before} and {after} remove more than all of axis {axis}")
        x = ops.slice_axis(x, axis, max(-before, 0), max(size + min(after, 0), 0))
        # A negative amount that removes more than the axis has goes on into the other side's padding.
        added = size + before + after - x.shape[axis]
        added_before = min(max(before, 0), added)
        amounts[axis] = (added_before, added - added_before)
    if mode == "constant":
        filler = fill if fill and fill.size else constant(node.get("value", 0), x.dtype)
        return ops.pad(x, amounts, filler) if any(map(any, amounts)) else x
    for axis, (before, after) in enumerate(amounts):
        if before or after:
            x = _extended(node, x, axis, before, after, mode)
    return x


def _extended(node: OnnxNode, x: Value, axis: int, before: int, after: int, mode: str) -> Value:
    size = x.shape[axis]
    ops.require(size, f"axis {axis} is empty, so there is nothing to pad it with")
    limits.check(before + size + after, limits.TABLE_ELEMENTS, f"{node.label}: the padded size")
    sources = np.pad(np.arange(size), (before, after), mode)  # type: ignore[call-overload]
    parts = [take(x, sources[:before], axis), x, take(x, sources[before + size :], axis)]
    return ops.concat([part for part in parts if part.shape[axis]], axis)
