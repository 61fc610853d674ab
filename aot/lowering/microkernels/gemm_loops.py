"""The loops of a matrix product in assembly, round the tile of any microkernel."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from aot.lowering.assembly import Assembler, Cursor, Pointer, advancing, tiles
from aot.lowering.microkernels.constants import ConstantLoader
from aot.lowering.microkernels.records import Gemm
from aot.lowering.microkernels.routines import Routine
from aot.rounding import ceil_div
from aot.targets.timings import Timings

_PARAMETERS = {"x": "const void *", "w": "const void *", "y": "void *"} | dict.fromkeys(
    ("pixels", "rows", "x_pitch", "trips"), "ptrdiff_t"
)


class GemmTile(ABC):
    """Writes the instructions of one tile. `Tile.write` is then the `write` of a microkernel's record."""

    reach = 0
    """Pixels at most this many bytes apart share a pointer. The rest of an offset's range is left for the depth."""
    has_last_step = False
    """Whether `last_step` differs from the others, so that it must be kept out of the loop."""
    spares_link_register = False
    """Whether a core with loops that are free of overhead may use them."""

    def __init__(self, asm: Assembler, gemm: Gemm) -> None:
        self.asm = asm
        self.gemm = gemm
        self.microkernel = gemm.microkernel
        self.constants = ConstantLoader(asm, gemm.stage, gemm.microkernel.channels)

    def hold_inputs(self, x: Pointer) -> None:  # noqa: B027
        """May load inputs once for all blocks. There is then one pixel, and no loop over depth."""

    def hold(self, block: Pointer) -> None:  # noqa: B027
        """May load what all the tiles of a block need, if there are registers to keep it in."""

    @abstractmethod
    def start(self, block: Pointer) -> None:
        """Names the sums. This or the first step loads the biases."""

    @abstractmethod
    def step(self, inputs: Sequence[Cursor], weights: Cursor) -> None:
        """Takes the next inputs of each pixel, and their weights. The first step is never in a loop."""

    def last_step(self, inputs: Sequence[Cursor], weights: Cursor) -> None:
        self.step(inputs, weights)

    @abstractmethod
    def finish(self, block: Pointer, y: Pointer) -> None:
        """Takes the sums through the output stage, and stores them."""

    @classmethod
    def write(cls, gemm: Gemm, timings: Timings) -> Routine:
        asm = Assembler(timings)
        x, w, y = (Pointer(asm, asm.argument(name)) for name in ("x", "w", "y"))
        tile = cls(asm, gemm)
        if gemm.depth is None:
            _tile_of_any_depth(tile, x, w, y)
        else:
            _all_tiles(tile, gemm.depth, x, w, y)
        return Routine.of(gemm.microkernel.name, _PARAMETERS, asm.finish(), **tile.constants.arguments)


def _all_tiles(tile: GemmTile, depth: int, x: Pointer, w: Pointer, y: Pointer) -> None:
    """Channels are outermost, so that a block of weights serves all the pixels while it is in the flash's cache."""
    asm, gemm, kernel = tile.asm, tile.gemm, tile.microkernel
    block_bytes = gemm.constant_bytes + ceil_div(depth, kernel.depth) * kernel.step_bytes
    if gemm.pixels == gemm.rows == (1,) and gemm.channels > kernel.channels and depth <= gemm.unroll * kernel.depth:
        tile.hold_inputs(x)
    by_channel = {y: gemm.stage.dtype.itemsize, x: 0}
    with tiles(asm, "each block of channels", [gemm.channels], kernel.channels, by_channel, {w: block_bytes}) as block:
        x, w, y = block[x], block[w], block[y]
        tile.hold(w)
        w.move_to(0)
        by_row = {y: gemm.y_row_pitch, x: gemm.x_row_pitch}
        with tiles(asm, "each row", gemm.rows, 1, by_row, {w: gemm.w_row_pitch}, "rows") as row:
            x, w, y = row[x], row[w], row[y]
            by_pixel = {y: gemm.y_pitch, x: gemm.x_pitch}
            with tiles(asm, "each tile of pixels", gemm.pixels, kernel.pixels, by_pixel, {w: 0}, "pixels") as pixel:
                _tile_in_parts(tile, depth, pixel[x], w, pixel[y])


def _tile_in_parts(tile: GemmTile, depth: int, x: Pointer, w: Pointer, y: Pointer) -> None:
    gemm, kernel = tile.gemm, tile.microkernel
    pitches = {x: gemm.x_pitch * kernel.pixels_at_once, y: gemm.y_pitch * kernel.pixels_at_once}
    for _ in range(kernel.parts):  # each with the origins at its first pixel
        _tile(tile, depth, x, w, y)
        for pointer, pitch in pitches.items():
            pointer.shift_origin(pitch)
    for pointer, pitch in pitches.items():
        pointer.shift_origin(-pitch * kernel.parts)


def _tile(tile: GemmTile, depth: int, x: Pointer, w: Pointer, y: Pointer) -> None:
    gemm, kernel = tile.gemm, tile.microkernel
    inputs, origin, pointer = [], 0, x
    for start in (pixel * gemm.x_pitch for pixel in range(kernel.pixels_at_once)):
        if start - origin > tile.reach:
            origin, pointer = start, x.copy(start)
        inputs.append(Cursor(pointer, start - origin))
    weights = Cursor(w, gemm.constant_bytes)
    steps = ceil_div(depth, kernel.depth)
    ends_apart = tile.has_last_step and steps > 1
    loop = DepthLoop.of(steps - 1 - ends_apart, gemm.unroll)

    tile.start(w)
    (tile.step if steps > 1 else tile.last_step)(inputs, weights)
    for cursor in inputs:
        cursor.offset -= -depth % kernel.depth * kernel.panel_type.itemsize
    for _ in range(loop.before):
        tile.step(inputs, weights)
    if loop.trips:
        _loop_over_depth(tile, loop, inputs, weights)
    if ends_apart:
        tile.last_step(inputs, weights)
    tile.finish(w, y)


@dataclass(frozen=True)
class DepthLoop:
    """Some steps `before` the loop, and then its trips, of which the first leaves out the `skipped` steps."""

    before: int
    trips: int = 0
    unrolled: int = 0
    skipped: int = 0

    @staticmethod
    @cache
    def of(steps: int, most: int) -> "DepthLoop":
        """With few trips, and at most so many steps written out."""
        if steps <= most:
            return DepthLoop(steps)
        unrolled = next(size for size in range(most, 0, -1) if size + steps % size <= most)
        trips = ceil_div(steps, most)
        if steps // unrolled <= trips + 1:
            return DepthLoop(steps % unrolled, steps // unrolled, unrolled)
        unrolled = ceil_div(steps, trips)
        return DepthLoop(0, trips, unrolled, -steps % unrolled)


def _loop_over_depth(tile: GemmTile, loop: DepthLoop, inputs: Sequence[Cursor], weights: Cursor) -> None:
    asm, kernel = tile.asm, tile.microkernel
    step_bytes = dict.fromkeys(inputs, kernel.depth * kernel.panel_type.itemsize) | {weights: kernel.step_bytes}
    if loop.skipped:
        for cursor, size in step_bytes.items():
            cursor.offset -= loop.skipped * size
        for pointer, cursor in {cursor.pointer: cursor for cursor in reversed(step_bytes)}.items():
            pointer.move_to(min(cursor.offset // 4 * 4, pointer.position))
    positions = {cursor.pointer: cursor.pointer.position for cursor in step_bytes}

    comment, entry = f"{loop.unrolled * kernel.depth} inputs a trip", asm.label() if loop.skipped else None
    if tile.spares_link_register and asm.has_free_loops:
        trips = asm.repeat_innermost(loop.trips, comment, entry)
    else:
        end = asm.offset("end", weights.pointer.register, loop.trips * loop.unrolled * kernel.step_bytes)
        trips = asm.loop_until(weights.pointer.register, end, loop.trips, comment, entry)
    with trips, advancing(list(step_bytes), loop.trips):
        for step in range(loop.unrolled):
            if entry and step == loop.skipped:
                for pointer, position in positions.items():
                    pointer.move_to(position)
                asm(f"{entry}:")
            tile.step(inputs, weights)


def _tile_of_any_depth(tile: GemmTile, x: Pointer, w: Pointer, y: Pointer) -> None:
    asm, gemm = tile.asm, tile.gemm
    inputs = [Cursor(x)]
    if tile.microkernel.pixels > 1:
        pitch = asm.argument("x_pitch")
        for _ in range(1, tile.microkernel.pixels):
            inputs.append(Cursor(Pointer(asm, asm.offset("x", inputs[-1].pointer.register, pitch))))
    weights = Cursor(w.copy(), gemm.constant_bytes)
    tile.hold(w)
    tile.start(w)
    tile.step(inputs, weights)
    comment = f"{gemm.unroll * tile.microkernel.depth} inputs a trip"
    with asm.repeat_if_any("trips", comment), advancing([*inputs, weights], 1):
        for _ in range(gemm.unroll):
            tile.step(inputs, weights)
    tile.finish(w, y)
