"""Fills panels, and brings weights into RAM."""

from functools import partial

from aot.ir.types import I16
from aot.lowering.assembly import SCALAR_REACH, Assembler, Cursor
from aot.lowering.microkernels.copy_loops import SCALAR_MOVES, CopyLoops, Transfer
from aot.lowering.microkernels.records import Copier


def _widen_four(asm: Assembler, source: Cursor, destination: Cursor) -> None:
    four = asm.new("four", "ldr", source.next(4, SCALAR_REACH))
    even = asm.new("even", "sxtb16", four)
    odd = asm.new("odd", "sxtb16", four, "ror #8")
    asm("str", even, destination.next(4, SCALAR_REACH))
    asm("str", odd, destination.next(4, SCALAR_REACH))


def _widen_one(asm: Assembler, source: Cursor, destination: Cursor) -> None:
    value = asm.new("value", "ldrsb", source.next(1, SCALAR_REACH))
    asm("strh", value, destination.next(2, SCALAR_REACH))


def _widened_order(count: int) -> list[int]:
    whole = count - count % 4
    return [*(first + each for first in range(0, whole, 4) for each in (0, 2, 1, 3)), *range(whole, count)]


def _unpackers(subtract: str, asm: Assembler) -> dict[int, Transfer]:
    eights = asm.constant("eights", 0x08080808)

    def unpack(asm: Assembler, source: Cursor, destination: Cursor) -> None:
        eight = asm.new("nibbles", "ldr", source.next(4, SCALAR_REACH))
        low = asm.new("low", "and", eight, 0x0F0F0F0F)
        high = asm.new("high", "eor", eight, low)
        asm("lsr", high, high, 4)
        for half in (low, high):
            asm(subtract, half, half, eights)
            asm("str", half, destination.next(4, SCALAR_REACH))

    return {4: unpack}


WIDENER = Copier(
    write=CopyLoops("widen_i8", {4: _widen_four, 1: _widen_one}).write, widens_to=I16, order=_widened_order
)
COPIER = Copier(write=CopyLoops("copy", SCALAR_MOVES, partial(_unpackers, "ssub8")).write, nibble_group=4)
BLENDING_COPIER = Copier(write=CopyLoops("copy", SCALAR_MOVES, partial(_unpackers, "ssub16")).write, nibble_group=4)
"""Subtracting in halves lets each even weight borrow from the odd one, which blends them."""
