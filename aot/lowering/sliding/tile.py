"""One register tile: where it lies, and how its sums begin and end."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

from aot.ir.expr import Expr, arg, call, literal
from aot.lowering.layers.layer import Layer
from aot.lowering.sliding.arithmetic import Arithmetic
from aot.lowering.sliding.columns import Segment, tap_loop
from aot.lowering.sliding.epilogue import finish
from aot.lowering.sliding.packing import WeightPanel
from aot.lowering.sliding.products import Products
from aot.lowering.sliding.tiling import partial_sums
from aot.lowering.statements import (
    Assign,
    Block,
    Cursor,
    Element,
    For,
    Index,
    Nest,
    Place,
    Statement,
    Variable,
    element,
    offset,
)
from aot.ops.reductions import neutral
from aot.rounding import ceil_div, even_parts
from aot.targets import Target
from aot.targets.definitions import offers

_CACHE_LINE = 64


@dataclass(frozen=True)
class Tile:
    """The tiles of one segment of a row and one panel of channels, which share their code."""

    layer: Layer
    arithmetic: Arithmetic
    target: Target
    source: str
    """The C pointer to the layer's `x`."""
    outer: Sequence[Index]
    """On each axis before the columns."""
    segment: Segment
    panel: WeightPanel
    prefetches: bool
    """Whether it fetches its share of the next block's weights into the cache as it goes."""

    @cached_property
    def columns(self) -> For:
        return self.segment.columns or For("tile", self.segment.tiles)

    @cached_property
    def blocks(self) -> For:
        limit, panel = self.layer.y.limit(-1), self.panel
        reached = Index.of(str(limit)) + (panel.width - 1 - panel.first)
        return For("block", panel.blocks).until(limit and f"({reached}) / {panel.width}")

    def statements(self) -> list[Statement]:
        """Those of one tile, to go inside the loops over `columns` and `blocks`."""
        totals = [self._totals(pixel) for pixel in range(self.segment.pixels)]
        lanes, finished = self.arithmetic.lanes, [[total.target for total in row] for row in totals]
        return [
            f"/* A tile of {self.segment.pixels} by {self.panel.width}: positions by channels. */",
            self._start(),
            *self._accumulate(),
            Block([total for row in totals for total in row if total.declares], lanes),
            *finish(self.layer, finished, lanes, self._origin, self.panel.width, self.target),
        ]

    @property
    def _column(self) -> Index:
        """From the segment's first."""
        return self.columns.index * (1 if self.segment.columns else self.segment.pixels)

    @cached_property
    def _origin(self) -> list[Index]:
        """Where its first result lies in `y`."""
        column = self._column + self.segment.first
        return [*self.outer, column, self.blocks.index * self.panel.width + self.panel.first]

    @cached_property
    def _sums(self) -> list[list[list[Variable]]]:
        """By part, pixel and vector."""
        pixels, vectors = range(self.segment.pixels), range(ceil_div(self.panel.width, self.arithmetic.outputs))
        parts = partial_sums(self.layer, self.arithmetic, self.target)
        dtype = self.arithmetic.accumulator
        suffixes = [f"_{part}" for part in range(parts)] if parts > 1 else [""]
        return [[[Variable(f"acc{p}_{v}{suffix}", dtype) for v in vectors] for p in pixels] for suffix in suffixes]

    def _bias(self, vector: int) -> Element | None:
        if "bias" not in self.layer.operands:
            return None
        lanes = self.arithmetic.lanes
        at = [*self.outer, Index(), self._origin[-1] + vector * lanes]
        return element("bias", self.layer.operands["bias"], at, self.panel.count(vector, lanes))

    def _start(self) -> Block:
        """The first partial sums start from the bias, unless a channel has several lanes."""
        dtype, assigns = self.arithmetic.accumulator, []
        nothing = literal(neutral("max" if self.layer.kind == "max" else "add", dtype), dtype)
        for part, pixels in enumerate(self._sums):
            for row in pixels:
                for vector, total in enumerate(row):
                    if part == 0 and self.arithmetic.lanes_per_output == 1 and (bias := self._bias(vector)):
                        assigns.append(Assign(total, arg(0, bias.dtype).cast(dtype), [bias], declares=True))
                    else:
                        assigns.append(Assign(total, nothing, declares=True))
        return Block(assigns, self.arithmetic.lanes)

    def _accumulate(self) -> list[Statement]:
        """The loops over the taps of the outer axes, round those of `Products`."""
        layer = self.layer
        axes = zip(layer.windows, layer.x.shape, layer.y.shape, self.outer, strict=False)
        taps = [tap_loop(f"tap{axis}", *sizes) for axis, sizes in enumerate(axes)]
        if not layer.depth or any(loop.trips == 0 for loop in taps):
            return []
        has_barrier = offers(self.target, "aot_pointer_barrier")
        products = Products(layer, self.arithmetic, self.segment, self.panel, self._sums, self._origin[-2], has_barrier)
        nests = products.nests()
        if not nests:
            return []
        before: list[Statement] = []
        if self.prefetches and any(nest.loops for nest in nests):
            start, moves = self._prefetch_plan(nests)
            before.append(f"uintptr_t ahead = (uintptr_t)w + (uintptr_t)({start});")
            fetches = [f"aot_prefetch(ahead += {move});" for move in moves]
            nests = [replace(nest, body=[*fetches, *nest.body]) if nest.loops else nest for nest in nests]
        return [*before, Nest(taps, [*self._cursors(taps), *nests])]

    def _cursors(self, taps: Sequence[For]) -> list[Cursor]:
        """`in` points at the row, moved on by whole tiles and, where lanes are channels, by blocks."""
        layer = self.layer
        axes = zip(layer.windows, self.outer, taps, strict=False)
        rows = [at * window.stride + tap.index * window.dilation - window.before for window, at, tap in axes]
        column = self._column * layer.windows[-1].stride if self.segment.runs else Index()
        channel = Index() if layer.kind == "dense" else self._origin[-1]
        inputs = Cursor("in", layer.x.dtype, f"&{self.source}[{offset(layer.x, [*rows, column, channel])}]")
        if "w" not in layer.operands:
            return [inputs]
        moves = (tap.index * stride for tap, stride in zip(taps, self.panel.tap_strides, strict=False))
        return [inputs, Cursor("weights", layer.operands["w"].dtype, f"&w[{sum(moves, self._first_weight)}]")]

    @property
    def _first_weight(self) -> Index:
        """Of its block."""
        panel = self.panel
        places = [*zip(self.outer, panel.outer_strides, strict=False), (self.blocks.index, panel.block_stride)]
        return sum((index * stride for index, stride in places), Index(panel.start))

    def _prefetch_plan(self, nests: Sequence[Nest]) -> tuple[Index, Sequence[int | str]]:
        """The bytes from `w` at which prefetching starts, and its moves in each innermost trip.

        The pixels that use this block each take an equal share of the next.
        """
        layer, panel, itemsize = self.layer, self.panel, self.layer.operands["w"].dtype.itemsize
        pixel, pixels = Index(), 1
        for axis, stride in enumerate(panel.outer_strides):
            if not stride:
                pixel = pixel * layer.y.shape[axis] + self._origin[axis]
                pixels *= layer.y.shape[axis]
        trips = sum(math.prod(loop.trips or 1 for loop in nest.loops) for nest in nests if nest.loops)
        trips *= math.prod(window.size for window in layer.windows[:-1])
        next_block, size = (self._first_weight + panel.block_stride) * itemsize, panel.block_stride * itemsize
        most_moves = self.arithmetic.registers // 4
        if (limit := layer.y.limit(-2)) and pixels == layer.y.shape[-2]:  # the shares follow the true number of pixels
            count = min(ceil_div(size, trips * _CACHE_LINE), most_moves)
            move = f"(uintptr_t)({size * self.segment.pixels // (trips * count)} / {limit})"
            return next_block + Index.of(f"({pixel}) * ({size} / {limit})"), [move] * count
        share = ceil_div(size, pixels)
        moves = even_parts(ceil_div(share * self.segment.pixels, trips), _CACHE_LINE)
        return next_block + pixel * share, moves[:most_moves]

    def _totals(self, pixel: int) -> list[Assign]:
        """How each vector of a pixel's finished sums comes from its accumulators. One that is finished stays."""
        lanes_per_output, dtype = self.arithmetic.lanes_per_output, self.arithmetic.accumulator
        by_vector = list(zip(*(part[pixel] for part in self._sums), strict=True))
        totals = []
        for vector, first in enumerate(range(0, len(by_vector), lanes_per_output)):
            groups = by_vector[first : first + lanes_per_output]
            places: list[Place] = list(itertools.chain(*groups))
            terms = [reduce(add, (arg(places.index(part), dtype) for part in group)) for group in groups]
            total = _one_lane_an_output(terms, lanes_per_output)
            if lanes_per_output > 1 and (bias := self._bias(vector)):
                total += arg(len(places), dtype)
                places.append(bias)
            total = total.cast(self.layer.sums)
            if total.op == "arg":
                totals.append(Assign(places[0], total, places))
            else:
                totals.append(Assign(Variable(f"sum{pixel}_{vector}", total.dtype), total, places, declares=True))
        return totals


def _one_lane_an_output(vectors: list[Expr], lanes_per_output: int) -> Expr:
    """Adds up the lanes of each output. Every round makes one vector of two, and an odd one is its own partner."""
    for _ in range(lanes_per_output.bit_length() - 1):
        pairs = [vectors[first : first + 2] for first in range(0, len(vectors), 2)]
        vectors = [call("add_pairs", pair[0], pair[-1]) for pair in pairs]
    return vectors[0]
