"""Axis mappings: which part of each input a part of a primitive's result needs."""

from collections.abc import Container
from dataclasses import dataclass

from aot.ir import Node
from aot.ir.window import Window
from aot.rounding import ceil_div

_ONE_TO_ONE = Window()


@dataclass(frozen=True)
class Along:
    """An axis of the result runs along this axis of an input.

    Position `p` of the result needs the positions `window.source(p, tap)` of the input, where those exist. A window
    of one tap is a shift: its `before` and `after` are what a pad or concat adds, or less what a slice cuts off.
    """

    axis: int
    window: Window = _ONE_TO_ONE
    upsampling: int = 1
    """The window slides over the input as if each position were there this many times, as after merging two axes."""

    @property
    def is_one_to_one(self) -> bool:
        return self.window.is_pointwise and self.upsampling == 1

    def needed(self, outputs: range, size: int) -> tuple[range, Window]:
        """The positions that these outputs need of an input of this size, and the window over those alone."""
        part, window = self.window.restricted(size * self.upsampling, outputs, range(self.window.size))
        return range(part.start // self.upsampling, ceil_div(part.stop, self.upsampling)), window


AxisMap = dict[int, Along]
"""For one axis of the result, by the input's position. Any other input is broadcast: all positions need the same."""


def same_axis(node: Node, axis: int, *, but: Container[int] = ()) -> AxisMap:
    """One to one with the same axis of each input that has the result's rank, and its size there."""
    shape = node.outputs[0].shape
    return {
        position: Along(axis)
        for position, x in enumerate(node.inputs)
        if position not in but and x.rank == len(shape) and x.shape[axis] == shape[axis]
    }
