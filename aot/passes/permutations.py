"""Sees a view as a reordering of axes, for the passes that move transposes."""

from __future__ import annotations

import math
from dataclasses import dataclass

from aot import ops
from aot.ir import Shape, Value
from aot.ir.strided import Strided
from aot.passes.layouts import Splits, is_permutation, refined, reshaped, source, transposed


@dataclass(frozen=True)
class Transpose:
    """A view that only reorders axes, and adds or drops some of size 1."""

    base: Value
    axes: tuple[int | None, ...]
    """For each axis of the view, that of the base. None where the size is 1."""

    @staticmethod
    def of(x: Value) -> Transpose | None:
        base, layout = source(x)
        if not x.size or not is_permutation(layout, base.size):
            return None
        view = x.made_by(ops.View) or ops.View((x,), layout)
        axes: list[int | None] = []
        for axis in range(x.rank):
            followed = view.follows(axis)
            if followed is None or (followed and not followed[0].is_one_to_one):
                return None
            axes.append(followed[0].axis if followed else None)
        return Transpose(base, tuple(axes))

    def applied_to(self, x: Value) -> Value:
        """The same view of a value whose long axes are among the base's."""
        moved = [axis for axis in self.axes if axis is not None]
        ordered = transposed(x, [*(axis for axis in range(x.rank) if axis not in moved), *moved])
        return reshaped(ordered, [1 if axis is None else x.shape[axis] for axis in self.axes])


@dataclass(frozen=True)
class Placement:
    """Where a value's elements are, with its axes split as finely as strides need."""

    base: Value
    layout: Strided
    splits: Splits

    @staticmethod
    def of(x: Value) -> Placement:
        base, layout = source(x)
        if (node := base.made_by(ops.View)) and (fine := refined(node.layout, layout)):
            return Placement(node.inputs[0], *fine)
        return Placement(base, layout, tuple((size,) for size in x.shape))

    @property
    def order(self) -> Shape:
        """The value's own axes, from the outermost in memory to the innermost."""
        strides = iter(self.layout.strides)
        widest = tuple(max(abs(next(strides)) for _ in split) for split in self.splits)
        shape = tuple(math.prod(split) for split in self.splits)
        order = Strided(shape, widest).memory_order
        long = [axis for axis in order if shape[axis] > 1]
        if tuple(shape[axis] for axis in order) == self.base.shape != shape:
            return order
        if long == sorted(long):
            return tuple(range(len(shape)))
        return (0, *(axis for axis in order if axis)) if shape[0] == 1 else order
