"""Totals windows of pixels, a few channels at a time, on microcontrollers."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from aot.ir import DType
from aot.ir.expr import Expr, arg, call, literal
from aot.ir.types import type_label
from aot.ir.window import Window
from aot.lowering.program import Call
from aot.lowering.statements import (
    ROWS,
    Assign,
    Block,
    Count,
    Element,
    For,
    Index,
    Invoke,
    LoopNest,
    Nest,
    StackArray,
    Statement,
    Variable,
    element,
    move,
)
from aot.lowering.tensors import Operands
from aot.lowering.unrolling import LOOP_CYCLES, trips, unroll_factor
from aot.lowering.vectors import lanes_for
from aot.ops.reductions import accumulator_type, neutral
from aot.targets import Target
from aot.targets.definitions import offers

_MOST_PACKED_SUMMANDS = 256
"""As many int8 as an int16 holds the sum of."""
_MOST_TOTALS_IN_REGISTERS = 8
_MOST_UNROLLED_TAPS = 4


@dataclass(frozen=True)
class _Tile:
    """Accumulators for some neighbouring channels."""

    width: int
    """The channels of each."""
    count: int
    packed: str = ""
    """Their type in runtime_c, if their lanes are narrower than 32 bits."""

    @property
    def channels(self) -> int:
        return self.width * self.count


@dataclass(frozen=True)
class Pooling:
    operands: Operands
    """`x`, then the epilogue's, and then `y`. Channels are last, and `x` has no gaps between them."""
    windows: Sequence[Window]
    """One for each other axis."""
    kind: str
    epilogue: Expr | None
    target: Target
    price: float

    @property
    def total_type(self) -> DType:
        return accumulator_type(self.kind, self.operands["x"].dtype)

    def call(self, label: str, *, takes_rows: bool = False) -> Call:
        *sizes, _ = self.operands["y"].shape
        loops = [ROWS if takes_rows and axis == 1 else For(f"i{axis}", size) for axis, size in enumerate(sizes)]
        pixel = [loop.index for loop in loops]
        nests = [Nest([loop], self._tile(tile, pixel, loop.index), scoped=True) for tile, loop in self._tiles()]
        body = LoopNest([Nest(loops, [*self._tap_bounds(pixel), *nests])])
        return Call(body, self.operands, takes_rows=takes_rows, label=label)

    def _tiles(self) -> Iterator[tuple[_Tile, For]]:
        """The widest tile for as many channels as it can take, and then narrower ones."""
        x, first = self.operands["x"], 0
        names = {width: f"aot_{self.kind}_{type_label(x.dtype)}x{width}" for width in (16, 8, 4, 2)}
        accumulators = [(width, name) for width, name in names.items() if offers(self.target, f"{name}_next")]
        if self.kind == "add" and any(w.is_padded and w.size > _MOST_PACKED_SUMMANDS for w in self.windows):
            accumulators = []
        total = call(self.kind, arg(0, x.dtype).cast(self.total_type), arg(1, self.total_type))
        lanes = lanes_for(total, self.target, [Element("", dtype, Index()) for dtype in (x.dtype, self.total_type)])
        for width, name in [*accumulators, (lanes, ""), (1, "")]:
            left = (x.shape[-1] - first) // width
            count = next(count for count in range(self._most_accumulators(width), 0, -1) if left % count == 0)
            if stop := left // count * count * width:
                yield _Tile(width, count, name), For("channel", first + stop, first, count * width)
                first += stop

    def _repays(self, cycles_a_tap: float, size: int) -> bool:
        """Whether it is worth `size` bytes of code to save this much on each element of each window."""
        taps = self.operands["y"].layout.size * math.prod(window.size for window in self.windows)
        return cycles_a_tap * taps >= self.price * size

    def _most_accumulators(self, width: int) -> int:
        """They share a trip's count and branch, which vector cores do in passing."""
        overhead = LOOP_CYCLES if self.target.lanes == 1 else 3
        words = 2 if self.kind == "add" and width > 1 else 1
        return next((n for n in (4 // words, 2) if self._repays(overhead / (n * width), 12 * words * n)), 1)

    def _origin(self, axis: int, pixel: Sequence[Index]) -> Index:
        return pixel[axis] * self.windows[axis].stride - self.windows[axis].before

    def _tap_bounds(self, pixel: Sequence[Index]) -> Iterator[str]:
        for axis, window in enumerate(self.windows):
            origin, size = self._origin(axis, pixel), self.operands["x"].shape[axis]
            if window.before:
                yield f"const ptrdiff_t first{axis} = aot_first_tap({origin}, {window.dilation});"
            if window.after:
                yield f"const ptrdiff_t end{axis} = aot_end_tap({origin}, {window.dilation}, {size}, {window.size});"

    def _tap_loops(self) -> list[For]:
        return [
            For(f"k{axis}", f"end{axis}" if window.after else window.size, f"first{axis}" if window.before else 0)
            for axis, window in enumerate(self.windows)
        ]

    def _tile(self, tile: _Tile, pixel: Sequence[Index], channel: Index) -> list[Statement]:
        totals = _Accumulators(tile, self.kind, self.total_type)

        def read(taps: Sequence[Index]) -> list[Element]:
            at = [self._origin(axis, pixel) + tap * self.windows[axis].dilation for axis, tap in enumerate(taps)]
            return [element("x", self.operands["x"], [*at, channel + k * tile.width]) for k in range(tile.count)]

        y = element("y", self.operands["y"], [*pixel, channel])
        direct = self.epilogue is None and y.step == 1
        into = y if direct else Element("totals", self.total_type, Index())
        body: list[Statement] = [] if direct else [totals.array("totals")]
        taps = math.prod(window.size for window in self.windows)
        if taps <= _MOST_UNROLLED_TAPS and not any(window.is_padded for window in self.windows):
            first, *others = itertools.product(*(map(Index, range(window.size)) for window in self.windows))
            body += [*totals.first(read(first)), *totals.add([read(tap) for tap in others]), *totals.store(into)]
        elif tile.packed and self.kind == "add" and taps > _MOST_PACKED_SUMMANDS:
            body += self._in_pieces(totals, read, into)
        else:
            *outer, inner = self._without_single_taps()
            body += [*totals.start(), Nest(outer, self._along(inner, totals, read)), *totals.store(into)]
        return body if direct else [*body, *self._finish(tile, pixel, channel)]

    def _without_single_taps(self) -> list[For]:
        return [loop for loop in self._tap_loops() if loop.trips != 1] or self._tap_loops()[-1:]

    def _along(self, loop: For, totals: "_Accumulators", read: "_Reader", start: Index | None = None) -> list[Nest]:
        """The innermost loop over taps, unrolled where its length is known."""

        def taps(index: Index) -> list[Index]:
            moved = index if start is None else start + index
            return [moved if each.variable == loop.variable else each.index for each in self._tap_loops()]

        if loop.trips is None:
            return [Nest([loop], totals.add([read(taps(loop.index))]))]
        tile, length = totals.tile, loop.trips
        size = tile.count * (12 if tile.packed else 6)
        factors = [n for n in (5, 4, 3, 2) if length % n == 0 and self.target.lanes == 1]
        factor = next((n for n in factors if self._repays(LOOP_CYCLES / (n * (n - 1) * tile.channels), size)), 1)
        return [
            Nest([trip.loop], totals.add([read(taps(trip.loop.index + first)) for first in trip.offsets]))
            for trip in trips(loop.variable, loop.trips, 1, factor)
        ]

    def _in_pieces(self, totals: "_Accumulators", read: "_Reader", into: Element) -> list[Statement]:
        """Moves packed sums to int32 before they can overflow."""
        *outer, inner = self._without_single_taps()
        size = self.windows[int(inner.variable[1:])].size
        lengths = range(min(size, _MOST_PACKED_SUMMANDS), 0, -1)
        longest = next((n for n in lengths[:128] if size % n == 0), lengths[0])
        channel = For("c", totals.tile.channels)
        total = Element(into.pointer, into.dtype, into.index + channel.index)
        part = Element("parts", into.dtype, channel.index)
        added = Block([Assign(total, arg(0, into.dtype) + arg(1, into.dtype), [total, part])])
        pieces = []
        for trip in trips("piece", size, longest, 1):
            loop = For(inner.variable, trip.count or longest) if inner.trips else inner
            sums = [*totals.start(), *self._along(loop, totals, read, trip.loop.index)]
            flush = [
                totals.array("parts"),
                *totals.store(Element("parts", into.dtype, Index())),
                Nest([channel], [added]),
            ]
            pieces.append(Nest([trip.loop], [*sums, *flush], scoped=True))
        return [Nest([channel], [Block([Assign(total, literal(0, into.dtype))])]), Nest(outer, pieces)]

    def _finish(self, tile: _Tile, pixel: Sequence[Index], channel: Index) -> list[Nest]:
        epilogue = arg(0, self.total_type) if self.epilogue is None else self.epilogue

        def places(index: Index, count: Count) -> list[Element]:
            others = [element(name, t, [*pixel, channel + index], count) for name, t in self.operands.items()][1:]
            return [Element("totals", self.total_type, index, count=count), *others]

        lanes = lanes_for(epilogue, self.target, places(Index(), None)) if tile.channels > 1 else 1
        elements = self.operands["y"].layout.size
        factor = unroll_factor([epilogue], tile.channels, elements, self.target, self.price) if lanes == 1 else 1
        if factor > 1 and tile.channels <= _MOST_TOTALS_IN_REGISTERS:
            factor = tile.channels  # any loop would put them on the stack
        nests = []
        for trip in trips("c", tile.channels, lanes, factor):
            each = [places(trip.loop.index + first, trip.count) for first in trip.offsets]
            nests.append(Nest([trip.loop], [Block([Assign(y, epilogue, reads) for *reads, y in each], lanes)]))
        return nests


_Reader = Callable[[Sequence[Index]], list[Element]]
"""Gives each accumulator's first element at a tap."""


@dataclass(frozen=True)
class _Accumulators:
    """Packed ones are calls of runtime_c, and the others are scalars or 32-bit vectors in blocks."""

    tile: _Tile
    kind: str
    dtype: DType

    @property
    def variables(self) -> list[Variable]:
        return [Variable(f"total{k}", self.dtype) for k in range(self.tile.count)]

    def array(self, name: str) -> StackArray:
        return StackArray(name, self.dtype, self.tile.channels)

    def start(self) -> list[Statement]:
        if packed := self.tile.packed:
            return [Invoke(f"{packed}_start", [], f"{packed} {total.name}") for total in self.variables]
        nothing = literal(neutral(self.kind, self.dtype), self.dtype)
        return [Block([Assign(total, nothing, declares=True) for total in self.variables], self.tile.width)]

    def first(self, elements: Sequence[Element]) -> list[Statement]:
        pairs = list(zip(self.variables, elements, strict=True))
        if packed := self.tile.packed:
            return [Invoke(f"{packed}_first", [x], f"{packed} {total.name}") for total, x in pairs]
        assigns = [Assign(total, arg(0, x.dtype).cast(self.dtype), [x], declares=True) for total, x in pairs]
        return [Block(assigns, self.tile.width)]

    def add(self, taps: Sequence[Sequence[Element]]) -> list[Statement]:
        pairs = [pair for elements in taps for pair in zip(self.variables, elements, strict=True)]
        if packed := self.tile.packed:
            return [Invoke(f"{packed}_next", [total.name, x], total.name) for total, x in pairs]
        return [Block([Assign(total, self._combined(x), [total, x]) for total, x in pairs], self.tile.width)]

    def _combined(self, x: Element) -> Expr:
        return call(self.kind, arg(0, self.dtype), arg(1, x.dtype).cast(self.dtype))

    def store(self, first: Element) -> list[Statement]:
        places = [replace(first, index=first.index + k * self.tile.width) for k in range(self.tile.count)]
        pairs = list(zip(places, self.variables, strict=True))
        if packed := self.tile.packed:
            return [Invoke(f"{packed}_store", [place, total.name]) for place, total in pairs]
        return [Block([move(place, total) for place, total in pairs], self.tile.width)]
