"""The loops of a depthwise row in assembly, round the strip of any microkernel."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from aot.lowering.assembly import SCALAR_REACH, Assembler, Pointer, Register, tiles
from aot.lowering.microkernels.constants import ConstantLoader
from aot.lowering.microkernels.records import Depthwise, Strips
from aot.lowering.microkernels.routines import Routine
from aot.targets.timings import Timings

TapSources = Sequence[Sequence[int | None]]
"""As in `Strips`."""
Rows = Callable[[int], Pointer]
"""Gives the inputs of a row of taps, at the strip's start and the first channel in hand."""

_PARAMETERS = {"rows": "const uintptr_t *", "w": "const void *", "y": "void *", "channels": "ptrdiff_t"}
_MOST_ROWS_HELD = 4


class DepthwiseStrip(ABC):
    """Writes the instructions of one strip. `Strip.write` is then the `write` of a microkernel's record."""

    headway = 0
    """How far pointers may run ahead, for loads whose offsets reach as far back as forward."""

    def __init__(self, asm: Assembler, depthwise: Depthwise) -> None:
        self.asm = asm
        self.depthwise = depthwise
        self.microkernel = depthwise.microkernel
        self.constants = ConstantLoader(asm, depthwise.stage, depthwise.microkernel.channels)

    @abstractmethod
    def block(self, sources: TapSources, rows: Rows, w: Pointer, y: Pointer) -> None:
        """Computes and stores one block of channels."""

    @classmethod
    def write(cls, depthwise: Depthwise, timings: Timings) -> Routine:
        asm = Assembler(timings)
        table, w, y = (Pointer(asm, asm.argument(name)) for name in ("rows", "w", "y"))
        strip = cls(asm, depthwise)
        for strips in depthwise.strips:
            x_offset = asm.constant("x_offset", strips.x_start)
            with asm.repeat(strips.count, f"each strip of {len(strips.sources)} pixels"):
                _all_channels(strip, strips, table, x_offset, w, y)
                if strips.count > 1:
                    asm.advance(x_offset, strips.x_pitch)
                if strips.count > 1 or strips is not depthwise.strips[-1]:
                    y.move_origin(len(strips.sources) * depthwise.y_pitch)
        return Routine.of(depthwise.microkernel.name, _PARAMETERS, asm.finish(), **strip.constants.arguments)


def users(sources: TapSources, taps: range) -> dict[int | None, list[tuple[int, int]]]:
    """For each input that these taps reach, and for padding, the pixels and taps that it is multiplied for."""
    found = defaultdict(list)
    for pixel, own in enumerate(sources):
        for tap in taps:
            found[own[tap]].append((pixel, tap))
    return found


def _all_channels(
    strip: DepthwiseStrip, strips: Strips, table: Pointer, x_offset: Register, w: Pointer, y: Pointer
) -> None:
    asm, depthwise, kernel = strip.asm, strip.depthwise, strip.microkernel
    window = np.zeros((1, depthwise.rows, len(strips.sources[0]), kernel.channels), kernel.weights)
    block_bytes = strip.constants.size + kernel.pack(window).nbytes

    def row_at(row: int, offset: Register) -> Pointer:
        start = asm.new("row", "ldr", table.at(8 * row, SCALAR_REACH))
        moves = asm.new("moves", "ldr", table.at(8 * row + 4, SCALAR_REACH))
        return Pointer(asm, asm.new(f"row{row}", "mla", moves, offset, start))

    # A few rows keep a pointer each, and more are found again for each block.
    holds_rows = depthwise.rows <= _MOST_ROWS_HELD
    moving = [row_at(row, x_offset) for row in range(depthwise.rows)] if holds_rows else [Pointer(asm, x_offset).copy()]
    weights = w.copy()
    reach = max(source or 0 for pixel in strips.sources for source in pixel)
    for pointer, size in ((weights, block_bytes), *((row, reach) for row in moving if holds_rows)):
        if size > strip.headway:
            pointer.keep_ahead(strip.headway)
    pitches = {y: depthwise.stage.dtype.itemsize} | dict.fromkeys(moving, kernel.inputs.itemsize)
    counts = [depthwise.channels] if depthwise.channels else [kernel.channels, 2 * kernel.channels]
    with tiles(
        asm, "each block of channels", counts, kernel.channels, pitches, {weights: block_bytes}, "channels"
    ) as block:

        def rows(row: int) -> Pointer:
            return block[moving[row]] if holds_rows else row_at(row, block[moving[0]].register)

        strip.block(strips.sources, rows, block[weights], block[y])
        table.move_to(0)
