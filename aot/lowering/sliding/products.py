"""The innermost loops of a register tile, which go along a row of taps and through the input channels."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from aot.lowering.layers.layer import Layer
from aot.lowering.sliding.arithmetic import Arithmetic
from aot.lowering.sliding.columns import Segment, TapRun, tap_loop
from aot.lowering.sliding.packing import WeightPanel
from aot.lowering.sliding.tiling import holds_taps
from aot.lowering.statements import Assign, Block, Cursor, Element, For, Index, Nest, Statement, Variable
from aot.lowering.unrolling import trips

_MOST_UNROLLED = 8


class _Update(NamedTuple):
    """Adds to the sums of some pixels their products with one row of stored weights."""

    tap: Index
    depth: Index
    """Counts stored weights."""
    pixels: Sequence[int]
    part: int
    """Which of the partial sums it adds to."""


class _UpdateLoop(NamedTuple):
    loops: list[For]
    updates: list[_Update]
    """Of one trip."""


@dataclass(frozen=True)
class Products:
    """Inputs are read through the pointer `in`, and weights through `weights`."""

    layer: Layer
    arithmetic: Arithmetic
    segment: Segment
    panel: WeightPanel
    sums: Sequence[Sequence[Sequence[Variable]]]
    """By part, pixel and vector."""
    column: Index
    """Of the tile's first pixel."""
    has_barrier: bool
    """Whether the target can hide a pointer's value from the compiler."""

    def nests(self) -> list[Nest]:
        """Neighbours that need no loop are one block, so that they share their loads."""
        joined: list[_UpdateLoop] = []
        for loops, updates in self._update_loops():
            written = [loop for loop in loops if loop.trips != 1]
            if joined and not written and not joined[-1].loops:
                joined[-1].updates.extend(updates)
            else:
                joined.append(_UpdateLoop(written, updates))
        return [self._nest(loops, self._block(updates)) for loops, updates in joined]

    @property
    def _depth(self) -> int:
        """Stored weights for each tap and output channel."""
        return self.layer.depth // (self.arithmetic.depth * len(self.arithmetic.formulas))

    @property
    def _vectors(self) -> int:
        return len(self.sums[0][0])

    def _update_loops(self) -> list[_UpdateLoop]:
        layer = self.layer
        if layer.sparse:
            return [_UpdateLoop([For("k", "count")], [_Update(Index(), Index.of("nonzero[k]"), [0], 0)])]
        if layer.depth_limit:
            return self._to_limit(str(layer.depth_limit))
        if self.segment.runs is None:
            taps = tap_loop("tap", layer.windows[-1], layer.x.shape[-2], layer.y.shape[-2], self.column)
            return self._by_tap(taps, [0]) if taps.trips != 0 else []
        return [each for run in self.segment.runs for each in self._along_run(run)]

    def _to_limit(self, depth: str) -> list[_UpdateLoop]:
        """Of a matrix product, which has one tap."""
        parts, pixels = len(self.sums), range(self.segment.pixels)
        return [
            _UpdateLoop([trip.loop], [_Update(Index(), trip.loop.index + k, pixels, k) for k in trip.offsets])
            for trip in trips("k", depth, 1, parts)
        ]

    @property
    def _taps_are_contiguous(self) -> bool:
        """Whether each tap follows the last, among the inputs and the weights, so that a run is one long depth."""
        layer, (*_, pixel_stride, channel_stride) = self.layer, self.layer.x.strides
        if layer.kind != "dense" or layer.windows[-1].dilation * pixel_stride != layer.depth * channel_stride:
            return False
        return self.panel.tap_strides[-1] == self._depth * self.panel.depth_stride

    def _along_run(self, run: TapRun) -> list[_UpdateLoop]:
        """However it is unrolled, every channel adds its products in one order, so that equal weights tie."""
        length = len(run.taps) * self._depth
        is_short = length * len(run.pixels) * self._vectors <= self.arithmetic.unrolled
        if is_short or holds_taps(self.layer, self.arithmetic):
            return [self._unrolled(run)]
        if self._taps_are_contiguous:
            return self._by_depth(Index(run.taps.start), length, run.pixels)
        return self._by_tap(For("tap", run.taps.stop, run.taps.start), run.pixels)

    def _unrolled(self, run: TapRun) -> _UpdateLoop:
        updates = []
        for position, (tap, depth) in enumerate(itertools.product(run.taps, range(self._depth))):
            part = (position if self._taps_are_contiguous else depth) % len(self.sums)
            updates.append(_Update(Index(tap), Index(depth), run.pixels, part))
        return _UpdateLoop([], updates)

    def _by_tap(self, taps: For, pixels: Sequence[int]) -> list[_UpdateLoop]:
        inner = self._by_depth(taps.index, self._depth, pixels, evenly=taps.trips != 1)
        return [_UpdateLoop([taps, *loops], updates) for loops, updates in inner]

    def _by_depth(self, tap: Index, depth: int, pixels: Sequence[int], *, evenly: bool = False) -> list[_UpdateLoop]:
        """An unrolled loop, and then the rest."""

        def updates(first: Index, count: int) -> list[_Update]:
            return [_Update(tap, first + k, pixels, k % len(self.sums)) for k in range(count)]

        factor = self._unroll_factor(depth, len(pixels), evenly=evenly)
        whole = depth - depth % factor
        loop, found = For("k", whole, 0, factor), []
        if whole:
            found.append(_UpdateLoop([loop], updates(loop.index, factor)))
        if whole < depth:
            found.append(_UpdateLoop([], updates(Index(whole), depth - whole)))
        return found

    def _unroll_factor(self, depth: int, pixels: int, *, evenly: bool) -> int:
        """A multiple of the partial sums. To leave no rest it goes down by half, or with `evenly` all the way."""
        parts = len(self.sums)
        wanted = min(self.arithmetic.unrolled // (pixels * self._vectors), _MOST_UNROLLED, depth)
        most = max(wanted // parts, 1) * parts
        dividing = (factor for factor in range(most, 0 if evenly else most // 2, -parts) if depth % factor == 0)
        return next(dividing, parts if evenly else most)

    def _nest(self, loops: list[For], block: Block) -> Nest:
        """Where windows overlap, gcc would carry inputs from trip to trip on the stack if it could track them."""
        window = self.layer.windows[-1]
        if loops and self.has_barrier and window.reach > window.stride and self.segment.pixels > 1:
            return Nest(loops, self._behind_barrier(block))
        return Nest(loops, [block])

    def _behind_barrier(self, block: Block) -> list[Statement]:
        """The same block, with its inputs read through a new pointer."""
        reads = [assign.arguments[0] for assign in block.assigns if isinstance(assign.arguments[0], Element)]
        first = min((read.index for read in reads), key=lambda index: index.constant)
        assigns = []
        for assign, read in zip(block.assigns, reads, strict=True):
            moved = replace(read, pointer="at", index=Index(read.index.constant - first.constant))
            assigns.append(replace(assign, arguments=(moved, *assign.arguments[1:])))
        return [Cursor("at", self.layer.x.dtype, f"aot_pointer_barrier(&in[{first}])"), Block(assigns, block.lanes)]

    def _block(self, updates: Sequence[_Update]) -> Block:
        """The order keeps as few inputs and weights in registers as it can."""
        ordered: list[tuple[tuple[int, ...], Assign]] = []
        for position, update in enumerate(updates):
            weights = [self._weights(update, vector) for vector in range(self._vectors)]
            for (half, formula), pixel in itertools.product(enumerate(self.arithmetic.formulas), update.pixels):
                for vector, x in enumerate(self._inputs(update, half, pixel)):
                    total = self.sums[update.part][pixel][vector]
                    within = (pixel, vector) if len(update.pixels) >= self._vectors else (vector, pixel)
                    key = (position, half, *within) if self.layer.kind == "dense" else (vector, x.index.constant)
                    ordered.append((key, Assign(total, formula, (x, weights[vector], total))))
        return Block([assign for _, assign in sorted(ordered, key=lambda pair: pair[0])], self.arithmetic.lanes)

    def _weights(self, update: _Update, vector: int) -> Element:
        panel, arithmetic = self.panel, self.arithmetic
        if "w" not in self.layer.operands:  # a pool's formula does not read it
            return Element("weights", self.layer.sums, Index())
        at = update.tap * panel.tap_strides[-1] + update.depth * panel.depth_stride
        at += vector * arithmetic.outputs * panel.channel_stride
        count = None if panel.padded else panel.count(vector, arithmetic.outputs)
        depth = arithmetic.depth // arithmetic.lanes_per_output
        return Element("weights", self.layer.operands["w"].dtype, at, 1, count, depth)

    def _inputs(self, update: _Update, half: int, pixel: int) -> list[Element]:
        """One for each vector of sums."""
        x, window, arithmetic = self.layer.x, self.layer.windows[-1], self.arithmetic
        *_, pixel_stride, channel_stride = x.strides
        column = (Index(self.segment.first) if self.segment.runs else self.column) + pixel
        at = (column * window.stride + update.tap * window.dilation - window.before) * pixel_stride
        if self.layer.kind == "dense":
            at += (update.depth * len(arithmetic.formulas) + half) * (arithmetic.depth * channel_stride)
            return [Element("in", x.dtype, at, 0, None, arithmetic.depth)] * self._vectors
        counts = [self.panel.count(vector, arithmetic.lanes) for vector in range(self._vectors)]
        apart = arithmetic.lanes * channel_stride
        return [Element("in", x.dtype, at + k * apart, channel_stride, count) for k, count in enumerate(counts)]
