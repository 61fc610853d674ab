"""One register tile: where it lies, and how its sums begin and end."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

from aot.ir.expr import arg, call, literal
from aot.lowering.layers.layer import Layer
from aot.lowering.sliding.arithmetic import Arithmetic
from aot.lowering.sliding.columns import Segment, tap_loop
from aot.lowering.sliding.epilogue import Finish, finish
from aot.lowering.sliding.packing import WeightPanel
from aot.lowering.sliding.products import Products, Stretch
from aot.lowering.sliding.tiling import even_parts, partial_sums
from aot.lowering.statements import Assign, Block, Element, For, Index, Variable, element, offset
from aot.ops.reductions import neutral
from aot.rounding import ceil_div
from aot.targets import Target
from aot.targets.definitions import offers

_CACHE_LINE = 64


@dataclass(frozen=True)
class Tile:
    """What templates/kernels/tiles.j2 lays out."""

    layer: Layer
    arithmetic: Arithmetic
    target: Target
    outer: Sequence[Index]
    segment: Segment
    panel: WeightPanel
    prefetches: bool = False
    """Whether it fetches its share of the next block's weights into the cache as it goes."""

    @cached_property
    def columns(self) -> For:
        return self.segment.columns or For("t", self.segment.tiles)

    @property
    def _column(self) -> Index:
        """From the segment's first."""
        return self.columns.index * (1 if self.segment.columns else self.segment.pixels)

    @cached_property
    def blocks(self) -> For:
        limit, panel = self.layer.y.limit(-1), self.panel
        return For("b", panel.blocks).until(limit and f"({limit} + {panel.width - 1 - panel.first}) / {panel.width}")

    @cached_property
    def corner(self) -> list[Index]:
        column = self._column + self.segment.first
        return [*self.outer, column, self.blocks.index * self.panel.width + self.panel.first]

    @cached_property
    def sums(self) -> list[list[list[Variable]]]:
        """By part, pixel and vector."""
        pixels, vectors = range(self.segment.pixels), range(ceil_div(self.panel.width, self.arithmetic.outputs))
        parts = partial_sums(self.layer, self.arithmetic, self.target)
        dtype = self.arithmetic.steps[0].dtype
        return [[[Variable(f"{s}{p}_{v}", dtype) for v in vectors] for p in pixels] for s in "sruv"[:parts]]

    def _bias(self, vector: int) -> list[Element]:
        if "bias" not in self.layer.operands:
            return []
        first, lanes = vector * self.arithmetic.lanes, self.arithmetic.lanes
        count = self.panel.width - first if self.panel.width - first < lanes else None
        return [element("bias", self.layer.operands["bias"], [*self.outer, Index(), self.corner[-1] + first], count)]

    @property
    def start(self) -> Block:
        dtype, assigns = self.arithmetic.steps[0].dtype, []
        nothing = literal(neutral("max" if self.layer.kind == "max" else "add", dtype), dtype)
        for part, pixels in enumerate(self.sums):
            for row in pixels:
                for vector, total in enumerate(row):
                    bias = self._bias(vector) if part == 0 and self.arithmetic.lanes_per_output == 1 else []
                    assigns.append(Assign(total, arg(0, bias[0].dtype).cast(dtype) if bias else nothing, bias, True))
        return Block(assigns, self.arithmetic.lanes)

    @cached_property
    def tap_loops(self) -> list[For]:
        """Over the taps of the outer axes."""
        axes = zip(self.layer.windows, self.layer.x.shape, self.layer.y.shape, self.outer, strict=False)
        return [tap_loop(f"k{axis}", *sizes) for axis, sizes in enumerate(axes)]

    @property
    def input(self) -> Index:
        """Where `in` points: at the row, moved on by whole tiles and, where lanes are channels, by blocks."""
        axes = zip(self.layer.windows, self.outer, self.tap_loops, strict=False)
        rows = [at * window.stride + tap.index * window.dilation - window.before for window, at, tap in axes]
        column = self._column * (self.layer.windows[-1].stride * bool(self.segment.runs))
        return offset(self.layer.x, [*rows, column, Index() if self.layer.kind == "dense" else self.corner[-1]])

    @property
    def _block(self) -> Index:
        places = [*zip(self.outer, self.panel.axes, strict=False), (self.blocks.index, self.panel.block)]
        return sum((index * stride for index, stride in places), Index(self.panel.start))

    @property
    def weights(self) -> Index:
        """Where `taps` points."""
        return sum((tap.index * step for tap, step in zip(self.tap_loops, self.panel.taps, strict=False)), self._block)

    @cached_property
    def stretches(self) -> list[Stretch]:
        if not self.layer.depth or any(loop.trips == 0 for loop in self.tap_loops):
            return []
        has_barrier = offers(self.target, "aot_pointer_barrier")
        return Products(
            self.layer, self.arithmetic, self.segment, self.panel, self.sums, self.corner[-2], has_barrier
        ).stretches()

    @property
    def ahead(self) -> tuple[Index, Sequence[int | str]]:
        """The bytes from `w` at which prefetching starts, and its moves in each innermost trip."""
        layer, size = self.layer, self.layer.operands["w"].dtype.itemsize
        pixel, pixels = Index(), 1
        for axis in (axis for axis, stride in enumerate(self.panel.axes) if not stride):
            pixel, pixels = pixel * layer.y.shape[axis] + self.corner[axis], pixels * layer.y.shape[axis]
        share = ceil_div(self.panel.block * size, pixels)
        trips = sum(math.prod(loop.trips or 1 for loop in loops) for loops, *_ in self.stretches if loops)
        trips *= math.prod(window.size for window in layer.windows[:-1])
        start, most = (self._block + self.panel.block) * size, self.arithmetic.registers // 4
        if (limit := layer.y.limit(-2)) and pixels == layer.y.shape[-2]:  # the shares follow the true number of pixels
            count = min(ceil_div(self.panel.block * size, trips * _CACHE_LINE), most)
            move = f"(uintptr_t)({self.panel.block * size * self.segment.pixels // (trips * count)} / {limit})"
            return start + Index.of(f"({pixel}) * ({self.panel.block * size} / {limit})"), [move] * count
        moves = even_parts(ceil_div(share * self.segment.pixels, trips), _CACHE_LINE)
        return start + pixel * share, moves[:most]

    @cached_property
    def _totals(self) -> list[list[Assign]]:
        """By pixel, how each vector of finished sums comes from the partial ones."""
        lanes_per_output = self.arithmetic.lanes_per_output
        dtype = self.arithmetic.steps[0].dtype
        totals = []
        for pixel, rows in enumerate(zip(*self.sums, strict=True)):
            row = []
            for vector, first in enumerate(range(0, len(rows[0]), lanes_per_output)):
                groups = list(zip(*(part[first : first + lanes_per_output] for part in rows), strict=True))
                places: list[Variable | Element] = [variable for group in groups for variable in group]
                terms = [reduce(add, (arg(places.index(variable), dtype) for variable in group)) for group in groups]
                for _ in range(lanes_per_output.bit_length() - 1):
                    terms = [call("add_pairs", *(terms[k : k + 2] * 2)[:2]) for k in range(0, len(terms), 2)]
                bias = self._bias(vector) if lanes_per_output > 1 else []
                total = (terms[0] + arg(len(places), dtype) if bias else terms[0]).cast(self.layer.sums)
                same = total.op == "arg"
                result = groups[0][0] if same else Variable(f"sum{pixel}_{vector}", self.layer.sums)
                row.append(Assign(result, total, [*places, *bias], declares=not same))
            totals.append(row)
        return totals

    @property
    def gathered(self) -> Block:
        return Block([total for row in self._totals for total in row if total.declares], self.arithmetic.lanes)

    @property
    def finish(self) -> Finish:
        totals = [[total.target for total in row] for row in self._totals]
        return finish(self.layer, totals, self.arithmetic.lanes, self.corner, self.panel.width, self.target)
