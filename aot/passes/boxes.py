"""Rectangular parts of a tensor."""

from collections.abc import Sequence
from dataclasses import replace

from aot.ir import Shape
from aot.ir.strided import Strided
from aot.ir.types import dense_strides
from aot.ir.window import Window

Box = tuple[range, ...]


def all_of(shape: Shape) -> Box:
    return tuple(map(range, shape))


def bounding_box(shape: Shape, layouts: Sequence[Strided]) -> Box:
    """A box that holds every element that the layouts select. None of them is empty."""

    def extent(axis: int) -> range:
        index = Strided(shape, tuple(int(other == axis) for other in range(len(shape))))
        seen = [index.then(layout) if shape[axis] > 1 else None for layout in layouts]
        spans = [layout.span if layout else (0, shape[axis]) for layout in seen]
        return range(min(low for low, _ in spans), max(high for _, high in spans))

    return tuple(map(extent, range(len(shape))))


def within(box: Box, shape: Shape, layout: Strided) -> Strided | None:
    """Selects the same elements from a value that is only this box of `shape`, if strides can."""
    strides = dense_strides([len(part) for part in box])
    offset = sum(part.start * stride for part, stride in zip(box, strides, strict=True))
    return Strided(shape, strides, -offset).then(layout)


def restricted(window: Window, size: int, outputs: range, taps: range) -> tuple[range, Window]:
    """The inputs that these taps need for these outputs, and the window over those inputs alone."""
    first, last = window.source(outputs[0], taps[0]), window.source(outputs[-1], taps[-1])
    inputs = range(max(first, 0), min(last + 1, size))
    return inputs, replace(window, size=len(taps), before=inputs.start - first, after=last + 1 - inputs.stop)
