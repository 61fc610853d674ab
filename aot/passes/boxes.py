"""Rectangular parts of a tensor."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from aot import ops
from aot.ir import Shape, Value
from aot.ir.strided import Strided
from aot.ir.types import dense_strides
from aot.ir.window import Window
from aot.ops.views import indices_along, moving_axes
from aot.passes.layouts import composed_view

Box = tuple[range, ...]
MOST_PARTS = 64
"""Past this, concats stay nested and are not searched, which keeps compile time linear."""


def all_of(shape: Shape) -> Box:
    return tuple(map(range, shape))


@dataclass(frozen=True)
class Needs:
    """What a node needs to make a part of its result."""

    result: Box
    """The part, widened along the axes that can only be made whole."""
    inputs: list[Box]
    """An empty box for an input that plays no part."""
    windows: dict[int, Window]
    """Over the box of the first input, as `resized` takes them."""


def needs(node: ops.Primitive, wanted: Box) -> Needs:
    result = list(wanted)
    inputs = [list(all_of(x.shape)) for x in node.inputs]
    windows = {}
    for axis, part in enumerate(wanted):
        followed = node.follows(axis)
        if followed is None:
            result[axis] = range(node.outputs[0].shape[axis])
            continue
        for position, along in followed.items():
            size = node.inputs[position].shape[along.axis]
            inputs[position][along.axis], window = along.needed(part, size)
            if position == 0:
                windows[axis] = window
    return Needs(tuple(result), [tuple(box) for box in inputs], windows)


def boxed(layout: Strided, box: Box) -> Strided:
    for axis, part in enumerate(box):
        layout = layout.sliced(axis, part.start, len(part))
    return layout


def bounding_box(shape: Shape, layouts: Sequence[Strided]) -> Box:
    """A box that holds every element that the layouts select. None of them is empty."""

    def extent(axis: int) -> range:
        seen = [indices_along(shape, axis, layout) if shape[axis] > 1 else None for layout in layouts]
        spans = [layout.span if layout else (0, shape[axis]) for layout in seen]
        return range(min(low for low, _ in spans), max(high for _, high in spans))

    return tuple(map(extent, range(len(shape))))


def within(box: Box, shape: Shape, layout: Strided) -> Strided | None:
    """Selects the same elements from a value that is only this box of `shape`, if strides can."""
    strides = dense_strides([len(part) for part in box])
    offset = sum(part.start * stride for part, stride in zip(box, strides, strict=True))
    return Strided(shape, strides, -offset).then(layout)


def across_parts(concat: ops.Concat, layout: Strided) -> tuple[list[Value], int] | None:
    """A selection from a `concat` as views of its parts, with the axis along which they follow each other."""
    shape, axis = concat.output.shape, concat.axis
    index = indices_along(shape, axis, layout) if len(concat.inputs) <= MOST_PARTS and layout.shape else None
    if index is None or not all(x.size for x in concat.inputs):
        return None
    moving = moving_axes(index)
    low, high = index.span
    along, step = (moving[0], index.strides[moving[0]]) if moving else (0, 0)
    pieces = []
    for x, stop in zip(concat.inputs, accumulate(x.shape[axis] for x in concat.inputs), strict=True):
        held, piece = range(stop - x.shape[axis], stop), layout
        if high <= held.start or low >= held.stop:
            continue
        if low not in held or high - 1 not in held:
            if len(moving) > 1:
                return None
            positions = range(index.offset, index.offset + step * layout.shape[along], step)
            first, last = (bisect_left(positions[:: 1 if step > 0 else -1], end) for end in (held.start, held.stop))
            piece = layout.sliced(along, first if step > 0 else len(positions) - last, last - first)
        inside = within((*all_of(shape[:axis]), held, *all_of(shape[axis + 1 :])), shape, piece)
        if inside is None:
            return None
        if inside.size:
            pieces.append(composed_view(x, inside))
    if step < 0:
        pieces.reverse()
    return pieces, along
