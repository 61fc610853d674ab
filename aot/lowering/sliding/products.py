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
from aot.lowering.statements import Assign, Block, Element, For, Index, Variable
from aot.lowering.unrolling import trips


class _Step(NamedTuple):
    tap: Index
    depth: Index
    """Counts stored weights."""
    pixels: Sequence[int]
    part: int
    """Which of the partial sums it adds to."""


class Stretch(NamedTuple):
    loops: list[For]
    block: Block
    at: Index | None = None
    """If set, inputs are read through the pointer `at`, which lies this far on from `in`."""


_Plan = tuple[list[For], list[_Step]]


@dataclass(frozen=True)
class Products:
    """Inputs are read through the pointer `in`, and weights through `taps`."""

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

    def stretches(self) -> list[Stretch]:
        layer = self.layer
        if layer.sparse:
            step = _Step(Index(), Index.of("nonzero[k]"), [0], 0)
            plans: list[_Plan] = [([For("k", "count")], [step])]
        elif layer.depth_limit:
            plans = self._to_limit(str(layer.depth_limit))
        elif self.segment.runs is None:
            taps = tap_loop("tap", layer.windows[-1], layer.x.shape[-2], layer.y.shape[-2], self.column)
            plans = self._by_tap(taps, [0]) if taps.trips != 0 else []
        else:
            plans = [plan for run in self.segment.runs for plan in self._run(run)]
        joined: list[_Plan] = []
        for loops, steps in plans:
            written = [loop for loop in loops if loop.trips != 1]
            if joined and not written and not joined[-1][0]:
                joined[-1][1].extend(steps)
            else:
                joined.append((written, steps))
        return [self._stretch(loops, self._block(steps)) for loops, steps in joined]

    def _stretch(self, loops: list[For], block: Block) -> Stretch:
        """Where windows overlap, gcc would carry inputs from trip to trip on the stack if it could track them."""
        window = self.layer.windows[-1]
        if not (loops and self.has_barrier and window.reach > window.stride and self.segment.pixels > 1):
            return Stretch(loops, block)
        reads = [assign.arguments[0] for assign in block.assigns if isinstance(assign.arguments[0], Element)]
        first = min((read.index for read in reads), key=lambda index: index.constant)
        moved = (replace(read, pointer="at", index=Index(read.index.constant - first.constant)) for read in reads)
        assigns = [replace(a, arguments=(x, *a.arguments[1:])) for a, x in zip(block.assigns, moved, strict=True)]
        return Stretch(loops, Block(assigns, block.lanes), first)

    @property
    def _depth(self) -> int:
        """Stored weights for each tap and output channel."""
        return self.layer.depth // (self.arithmetic.depth * len(self.arithmetic.steps))

    @property
    def _vectors(self) -> int:
        return len(self.sums[0][0])

    def _run(self, run: TapRun) -> list[_Plan]:
        """However it is unrolled, every channel adds its products in one order, so that equal weights tie."""
        layer, taps, parts = self.layer, len(run.taps), len(self.sums)
        # Taps that follow each other in memory are one long stretch of depth.
        follows = layer.windows[-1].dilation * layer.x.strides[-2] == layer.depth * layer.x.strides[-1]
        follows = follows and layer.kind == "dense" and self.panel.taps[-1] == self._depth * self.panel.step
        held = holds_taps(layer, self.arithmetic)
        if held or taps * self._depth * len(run.pixels) * self._vectors <= self.arithmetic.unrolled:
            steps = enumerate(itertools.product(run.taps, range(self._depth)))
            return [([], [_Step(Index(t), Index(d), run.pixels, (k if follows else d) % parts) for k, (t, d) in steps])]
        if follows:
            return self._by_depth(Index(run.taps.start), taps * self._depth, run.pixels)
        return self._by_tap(For("tap", run.taps.stop, run.taps.start), run.pixels)

    def _to_limit(self, depth: str) -> list[_Plan]:
        """Of a matrix product, which has one tap."""
        parts, pixels = len(self.sums), range(self.segment.pixels)
        return [
            ([trip.loop], [_Step(Index(), trip.loop.index + k, pixels, k) for k in trip.offsets])
            for trip in trips("k", depth, 1, parts)
        ]

    def _by_tap(self, taps: For, pixels: Sequence[int]) -> list[_Plan]:
        plans = self._by_depth(taps.index, self._depth, pixels, evenly=taps.trips != 1)
        return [([taps, *loops], steps) for loops, steps in plans]

    def _by_depth(self, tap: Index, depth: int, pixels: Sequence[int], *, evenly: bool = False) -> list[_Plan]:
        parts = len(self.sums)
        most = max(min(self.arithmetic.unrolled // (len(pixels) * self._vectors), 8, depth) // parts, 1) * parts
        dividing = (n for n in range(most, 0 if evenly else most // 2, -parts) if depth % n == 0)
        together = next(dividing, parts if evenly else most)
        whole = depth - depth % together
        loops = [(For("k", whole, 0, together), together), (For("k", whole + 1, whole), depth - whole)]
        return [
            ([loop], [_Step(tap, loop.index + k, pixels, k % parts) for k in range(count)])
            for loop, count in loops
            if count and loop.trips
        ]

    def _block(self, steps: Sequence[_Step]) -> Block:
        """The order keeps as few inputs and weights in registers as it can."""
        ordered: list[tuple[tuple[int, ...], Assign]] = []
        for position, step in enumerate(steps):
            weights = [self._weights(step, vector) for vector in range(self._vectors)]
            for half, expr in enumerate(self.arithmetic.steps):
                for pixel in step.pixels:
                    for vector, x in enumerate(self._inputs(step, half, pixel)):
                        total = self.sums[step.part][pixel][vector]
                        within = (pixel, vector) if len(step.pixels) >= self._vectors else (vector, pixel)
                        key = (position, half, *within) if self.layer.kind == "dense" else (vector, x.index.constant)
                        ordered.append((key, Assign(total, expr, (x, weights[vector], total))))
        return Block([assign for _, assign in sorted(ordered, key=lambda pair: pair[0])], self.arithmetic.lanes)

    def _count(self, vector: int) -> int | None:
        left = self.panel.width - vector * self.arithmetic.outputs
        return left if left < self.arithmetic.outputs else None

    def _weights(self, step: _Step, vector: int) -> Element:
        panel, arithmetic = self.panel, self.arithmetic
        if "w" not in self.layer.operands:
            return Element("taps", self.layer.sums, Index())
        at = step.tap * panel.taps[-1] + step.depth * panel.step + vector * arithmetic.outputs * panel.channel
        count = None if panel.padded else self._count(vector)
        depth = arithmetic.depth // arithmetic.lanes_per_output
        return Element("taps", self.layer.operands["w"].dtype, at, 1, count, depth)

    def _inputs(self, step: _Step, half: int, pixel: int) -> list[Element]:
        """One for each vector of sums."""
        x, window, arithmetic = self.layer.x, self.layer.windows[-1], self.arithmetic
        column = (Index(self.segment.first) if self.segment.runs else self.column) + pixel
        at = (column * window.stride + step.tap * window.dilation - window.before) * x.strides[-2]
        if self.layer.kind == "dense":
            at += (step.depth * len(arithmetic.steps) + half) * (arithmetic.depth * x.strides[-1])
            return [Element("in", x.dtype, at, 0, None, arithmetic.depth)] * self._vectors
        apart = arithmetic.lanes * x.strides[-1]
        return [Element("in", x.dtype, at + v * apart, x.strides[-1], self._count(v)) for v in range(self._vectors)]
