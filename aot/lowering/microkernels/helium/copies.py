"""Fills panels, and brings weights into RAM."""

from aot.lowering.assembly import BYTE_VECTOR_REACH, VECTOR, Assembler, Cursor
from aot.lowering.microkernels.copy_loops import SCALAR_MOVES, CopyLoops, Transfer
from aot.lowering.microkernels.records import Copier


def _vector_move(size: int, load: str, store: str) -> Transfer:
    def move(asm: Assembler, source: Cursor, destination: Cursor) -> None:
        values = asm.new("values", load, source.next(size, BYTE_VECTOR_REACH), kind=VECTOR)
        asm(store, values, destination.next(size, BYTE_VECTOR_REACH))

    return move


def _unpackers(asm: Assembler) -> dict[int, Transfer]:
    mask = asm.new("mask", "vmov.i8", 15, kind=VECTOR)
    eight = asm.constant("eight", 8)

    def unpack(asm: Assembler, source: Cursor, destination: Cursor) -> None:
        nibbles = asm.new("nibbles", "vldrb.8", source.next(16, BYTE_VECTOR_REACH), kind=VECTOR)
        low = asm.new("low", "vand", nibbles, mask, kind=VECTOR)
        high = asm.new("high", "vshr.u8", nibbles, 4, kind=VECTOR)
        for half in (low, high):
            asm("vsub.i8", half, half, eight)
            asm("vstrb.8", half, destination.next(16, BYTE_VECTOR_REACH))

    return {16: unpack}


_MOVES = {16: _vector_move(16, "vldrb.8", "vstrb.8"), 8: _vector_move(8, "vldrb.u16", "vstrb.16"), **SCALAR_MOVES}
COPIER = Copier(write=CopyLoops("copy", _MOVES, _unpackers).write, nibble_group=16)
