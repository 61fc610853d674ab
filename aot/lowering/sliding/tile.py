"""The statements of one register tile."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

from aot.ir.expr import arg, literal
from aot.lowering.sliding.arithmetic import Arithmetic
from aot.lowering.sliding.columns import Run, Segment, tap_loop
from aot.lowering.sliding.epilogue import Finish, finish
from aot.lowering.sliding.layer import Layer
from aot.lowering.sliding.packing import Panel
from aot.lowering.sliding.tiling import partial_sums
from aot.lowering.statements import Assign, Block, Element, Index, Loop, Variable, element, move, offset
from aot.ops.reductions import neutral
from aot.targets import Target

Stretch = tuple[list[Loop], Block]
_Step = tuple[Index, Index, Sequence[int], int]
"""A tap, a step of depth, the pixels that take part, and the step's number in an unrolled loop."""


@dataclass(frozen=True)
class Tile:
    """The loops over the outer axes' taps set the pointers `in` and `taps`, from which the products are read."""

    layer: Layer
    arithmetic: Arithmetic
    target: Target
    outer: Sequence[Index]
    segment: Segment
    panel: Panel
    unrolled: int
    """About how many products a loop's body should have."""

    @cached_property
    def columns(self) -> Loop:
        return Loop("t", self.segment.tiles)

    @cached_property
    def blocks(self) -> Loop:
        return Loop("b", self.panel.blocks)

    @cached_property
    def corner(self) -> list[Index]:
        column = self.columns.index * self.segment.pixels + self.segment.first
        return [*self.outer, column, self.blocks.index * self.panel.width + self.panel.first]

    @cached_property
    def counts(self) -> list[int | None]:
        """For each vector, its lanes in use if not all."""
        whole, rest = divmod(self.panel.width, self.arithmetic.lanes)
        return [*[None] * whole, *[rest] * bool(rest)]

    @cached_property
    def sums(self) -> list[list[list[Variable]]]:
        """By part, pixel and vector."""
        pixels, vectors = range(self.segment.pixels), range(len(self.counts))
        parts = partial_sums(self.layer, self.arithmetic, self.target, len(pixels) * len(vectors))
        return [[[Variable(f"{s}{p}_{v}", self.layer.sums) for v in vectors] for p in pixels] for s in "sruv"[:parts]]

    @property
    def start(self) -> Block:
        layer, lanes = self.layer, self.arithmetic.lanes
        nothing = literal(neutral("max" if layer.kind == "max" else "add", layer.sums), layer.sums)
        assigns = []
        for part, pixels in enumerate(self.sums):
            for row in pixels:
                for vector, total in enumerate(row):
                    if part or "bias" not in layer.operands:
                        assigns.append(Assign(total, nothing, declares=True))
                        continue
                    at = [*self.corner[:-1], self.corner[-1] + vector * lanes]
                    assigns.append(
                        move(total, element("bias", layer.operands["bias"], at, self.counts[vector]), declares=True)
                    )
        return Block(assigns, lanes)

    @cached_property
    def tap_loops(self) -> list[Loop]:
        axes = zip(self.layer.windows, self.layer.x.shape, self.layer.y.shape, self.outer, strict=False)
        return [tap_loop(f"k{axis}", *sizes) for axis, sizes in enumerate(axes)]

    @property
    def input(self) -> Index:
        """Where `in` points: at the row, moved on by whole tiles and, where lanes are channels, by blocks."""
        axes = zip(self.layer.windows, self.outer, self.tap_loops, strict=False)
        rows = [at * window.stride + tap.index * window.dilation - window.before for window, at, tap in axes]
        column = self.columns.index * (self.segment.pixels * self.layer.windows[-1].stride * bool(self.segment.runs))
        return offset(self.layer.x, [*rows, column, Index() if self.layer.kind == "dense" else self.corner[-1]])

    @property
    def weights(self) -> Index:
        panel = self.panel
        places = [*zip(self.outer, panel.axes, strict=False), (self.blocks.index, panel.block)]
        places += zip((tap.index for tap in self.tap_loops), panel.taps, strict=False)
        return sum((index * stride for index, stride in places), Index(panel.start))

    @cached_property
    def stretches(self) -> list[Stretch]:
        layer = self.layer
        if not layer.depth or any(loop.trips == 0 for loop in self.tap_loops):
            return []
        if self.segment.runs is None:
            taps = tap_loop("tap", layer.windows[-1], layer.x.shape[-2], layer.y.shape[-2], self.corner[-2])
            plans = self._by_tap(taps, [0]) if taps.trips != 0 else []
        else:
            plans = [plan for run in self.segment.runs for plan in self._run(run)]
        joined: list[tuple[list[Loop], list[_Step]]] = []
        for loops, steps in plans:
            written = [loop for loop in loops if loop.trips != 1]
            if joined and not written and not joined[-1][0]:
                joined[-1][1].extend(steps)
            else:
                joined.append((written, steps))
        return [(loops, self._products(steps)) for loops, steps in joined]

    @property
    def _steps(self) -> int:
        """Stored weights for each tap and output channel."""
        return self.layer.depth // (self.arithmetic.depth * len(self.arithmetic.steps))

    def _run(self, run: Run) -> list[tuple[list[Loop], list[_Step]]]:
        layer, taps = self.layer, len(run.taps)
        products = taps * self._steps * len(run.pixels) * len(self.counts)
        if products <= self.unrolled or (layer.kind != "dense" and taps <= 7):
            steps = [(tap, step) for tap in run.taps for step in range(self._steps)]
            return [([], [(Index(tap), Index(step), run.pixels, k) for k, (tap, step) in enumerate(steps)])]
        # Taps that follow each other in memory are one long stretch of depth.
        follows = layer.windows[-1].dilation * layer.x.strides[-2] == layer.depth * layer.x.strides[-1]
        if layer.kind == "dense" and follows and self.panel.taps[-1] == self._steps * self.panel.step:
            return self._by_depth(Index(run.taps.start), taps * self._steps, run.pixels)
        return self._by_tap(Loop("tap", run.taps.stop, run.taps.start), run.pixels)

    def _by_tap(self, taps: Loop, pixels: Sequence[int]) -> list[tuple[list[Loop], list[_Step]]]:
        return [([taps, *loops], steps) for loops, steps in self._by_depth(taps.index, self._steps, pixels)]

    def _by_depth(self, tap: Index, steps: int, pixels: Sequence[int]) -> list[tuple[list[Loop], list[_Step]]]:
        most = max(min(self.unrolled // (len(pixels) * len(self.counts)), 8, steps), len(self.sums))
        dividing = [n for n in range(most, most // 2, -1) if steps % n == 0 and n % len(self.sums) == 0]
        together = dividing[0] if dividing else most
        whole = steps - steps % together
        loops = [(Loop("k", whole, 0, together), together), (Loop("k", whole + 1, whole), steps - whole)]
        return [([loop], [(tap, loop.index + k, pixels, k) for k in range(n)]) for loop, n in loops if n and loop.trips]

    def _products(self, steps: Sequence[_Step]) -> Block:
        layer, arithmetic, panel = self.layer, self.arithmetic, self.panel
        window, (*_, pitch, along), dense = layer.windows[-1], layer.x.strides, layer.kind == "dense"
        first = Index(self.segment.first) if self.segment.runs else self.corner[-2]
        stored = layer.operands["w"].dtype if "w" in layer.operands else layer.sums
        ordered = []
        for position, (tap, step, pixels, number) in enumerate(steps):
            taps = tap * panel.taps[-1] + step * panel.step if panel.taps else Index()
            weights = [
                Element(
                    "taps",
                    stored,
                    taps + v * arithmetic.lanes * panel.channel,
                    1,
                    None if panel.padded else count,
                    arithmetic.depth,
                )
                for v, count in enumerate(self.counts)
            ]
            for half, expr in enumerate(arithmetic.steps):
                depth = (step * len(arithmetic.steps) + half) * (arithmetic.depth * along)
                for pixel in pixels:
                    source = ((first + pixel) * window.stride + tap * window.dilation - window.before) * pitch
                    x = Element("in", layer.x.dtype, source + depth, 0, None, arithmetic.depth)
                    for vector, count in enumerate(self.counts):
                        if not dense:
                            x = Element("in", layer.x.dtype, source + vector * arithmetic.lanes * along, along, count)
                        total = self.sums[number % len(self.sums)][pixel][vector]
                        # The order keeps as few inputs and weights in registers as it can.
                        by_depth = (
                            position,
                            half,
                            *((pixel, vector) if len(pixels) >= len(weights) else (vector, pixel)),
                        )
                        ordered.append(
                            (
                                by_depth if dense else (vector, source.constant),
                                Assign(total, expr, (x, weights[vector], total)),
                            )
                        )
        return Block([assign for _, assign in sorted(ordered, key=lambda pair: pair[0])], arithmetic.lanes)

    @property
    def gathered(self) -> Block:
        """Adds up the parts of each sum."""
        total = reduce(add, (arg(part, self.layer.sums) for part in range(len(self.sums))))
        parts = [parts for rows in zip(*self.sums, strict=True) for parts in zip(*rows, strict=True)]
        return Block([Assign(each[0], total, each) for each in parts if len(each) > 1], self.arithmetic.lanes)

    @property
    def finish(self) -> Finish:
        return finish(self.layer, self.sums[0], self.arithmetic.lanes, self.corner, self.panel.width, self.target)
