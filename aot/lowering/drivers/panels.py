"""A *panel* is a copy in scratch of the inputs of a row of pixels, with their padding, and perhaps widened.

It has one column of taps after another. Windows that overlap share their columns, so that an input is copied once for
each row of taps, where im2col would copy it for each tap.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aot.ir import DType
from aot.ir.window import Window
from aot.lowering.drivers.costs import CALL_BYTES, CALL_CYCLES
from aot.lowering.layers.layer import Layer
from aot.lowering.layers.windows import inside, sources
from aot.lowering.microkernels.records import Copier, Copy
from aot.lowering.microkernels.routines import Job, Routine
from aot.lowering.statements import For, Index, offset
from aot.lowering.tensors import Operands, constant_tensor
from aot.rounding import ceil_div, round_up
from aot.targets.timings import Timings

_BYTES_TO_FIND_ROWS = 90
"""Of C, and as many again to find the padding in them."""


@dataclass(frozen=True)
class Packing:
    """What templates/kernels/panels.j2 lays out. In the `loops`, `copy` brings `count` runs of channels."""

    copy: Job
    dtype: DType
    loops: list[For]
    place: Index
    pitch: int
    """Elements from one run's place to the next one's."""
    row: Index
    is_inside: str
    """Unless it holds, the row is padding."""
    first: Index
    """The input's column, which may be padding."""
    count: Index
    stride: int
    layer: Layer


@dataclass(frozen=True, eq=False)
class Panel:
    layer: Layer
    packer: Copier
    timings: Timings
    granule: int = 1
    """A column is padded to a multiple of so many elements."""

    @property
    def dtype(self) -> DType:
        return self.packer.widens_to or self.layer.x.dtype

    @property
    def window(self) -> Window:
        return self.layer.windows[-1]

    @cached_property
    def rows_of_taps(self) -> int:
        return math.prod(window.size for window in self.layer.windows[:-1])

    @property
    def shares_columns(self) -> bool:
        return self.window.dilation == 1 and self.window.stride < self.window.size

    @cached_property
    def column(self) -> int:
        """Elements, as are the next three."""
        return round_up(self.rows_of_taps * self.layer.depth, self.granule)

    @cached_property
    def depth(self) -> int:
        return self.column * self.window.size

    @cached_property
    def pixel_pitch(self) -> int:
        return self.window.stride * self.column if self.shares_columns else self.depth

    def row(self, pixels: int) -> int:
        return (pixels - 1) * self.pixel_pitch + self.depth

    @property
    def padding(self) -> Operands:
        layer = self.layer
        is_padded = any(window.is_padded for window in layer.windows)
        return {"padding": constant_tensor(np.full(layer.depth, layer.fill, layer.x.dtype), 4)} if is_padded else {}

    @cached_property
    def _probe(self) -> Routine:
        return Job(self.packer.write, Copy(self.layer.x.dtype, self.layer.depth, None, 4, 4), self.timings).routine

    def cost(self, pixels: int) -> tuple[float, int]:
        """The cycles to fill it for the whole layer, so many pixels of a row at a time, and the bytes of that code."""
        layer, window, routine = self.layer, self.window, self._probe
        columns = layer.y.shape[-2]
        chunks = ceil_div(columns, pixels)
        if self.shares_columns:
            runs = columns * window.stride + chunks * (window.size - window.stride)
            calls = chunks + bool(window.before) + bool(window.after)
        else:
            runs = columns * window.size
            calls = chunks * window.size + window.before + window.after
        cycles = layer.pixels / columns * self.rows_of_taps * (runs * routine.cycles + calls * CALL_CYCLES)
        return cycles, routine.size + CALL_BYTES + _BYTES_TO_FIND_ROWS * (window.is_padded + (self.rows_of_taps > 1))

    def packing(self, at: list[Index], pixels: Index, start: Index) -> Packing:
        """For so many pixels from the one `at`, into the panel from element `start`."""
        layer, window = self.layer, self.window
        taps = [For(f"k{axis}", each.size) for axis, each in enumerate(layer.windows[:-1])]
        place = Index()
        for tap in taps:
            place = place * int(tap.stop) + tap.index
        along = For("k", 1 if self.shares_columns else window.size)
        if self.shares_columns:
            count, stride, pitch = pixels * window.stride + (window.size - window.stride), 1, self.column
        else:
            count, stride, pitch = pixels, window.stride, self.depth
        *rows, first = sources(layer, at, [tap.index for tap in (*taps, along)])
        copy = Copy(
            layer.x.dtype,
            layer.depth,
            count=None if count.terms or window.is_padded else count.constant,
            to_pitch=pitch * self.dtype.itemsize,
            from_pitch=None if self.padding else stride * layer.x.strides[-2] * layer.x.dtype.itemsize,
        )
        return Packing(
            copy=Job(self.packer.write, copy, self.timings),
            dtype=self.dtype,
            loops=[*taps, along],
            place=start + place * layer.depth + along.index * self.column,
            pitch=pitch,
            row=offset(layer.x, rows),
            is_inside=inside(layer, at, [(tap.index, tap.index) for tap in taps]),
            first=first,
            count=count,
            stride=stride,
            layer=layer,
        )
