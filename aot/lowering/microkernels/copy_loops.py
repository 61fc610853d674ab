"""The loops of a copy in assembly, round the moves of any instruction set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from aot.lowering.assembly import SCALAR_REACH, Assembler, Cursor, Pointer, advancing
from aot.lowering.microkernels.records import Copy
from aot.lowering.microkernels.routines import Routine
from aot.targets.timings import Timings

Transfer = Callable[[Assembler, Cursor, Cursor], None]
"""Takes the next bytes of a source to a destination."""

_PARAMETERS = {"to": "void *", "from": "const void *", "count": "ptrdiff_t", "from_pitch": "ptrdiff_t"}
_MOVES_A_TRIP = 8


def scalar_move(size: int, suffix: str) -> Transfer:
    def move(asm: Assembler, source: Cursor, destination: Cursor) -> None:
        value = asm.new("value", f"ldr{suffix}", source.next(size, SCALAR_REACH))
        asm(f"str{suffix}", value, destination.next(size, SCALAR_REACH))

    return move


SCALAR_MOVES = {4: scalar_move(4, ""), 2: scalar_move(2, "h"), 1: scalar_move(1, "b")}


@dataclass(frozen=True, eq=False)
class CopyLoops:
    label: str
    moves: Mapping[int, Transfer]
    """By the bytes that each reads, the most first."""
    unpackers: Callable[[Assembler], Mapping[int, Transfer]] = field(default=lambda asm: {})
    """The same for 4-bit weights. It may first set constants."""

    def write(self, copy: Copy, timings: Timings) -> Routine:
        asm = Assembler(timings)
        to, source = Pointer(asm, asm.argument("to")), Pointer(asm, asm.argument("from"))
        from_pitch = asm.argument("from_pitch") if copy.from_pitch is None else None
        unpackers = self.unpackers(asm) if copy.nibbles else {}
        with asm.repeat_innermost(copy.count or "count", "each run"):
            cursors = Cursor(source), Cursor(to)
            _run(asm, self.moves, copy.elements * copy.dtype.itemsize, *cursors)
            _run(asm, unpackers, copy.nibbles // 2, *cursors)
            if copy.count != 1:
                to.move_origin(copy.to_pitch)
                source.move_origin(copy.from_pitch or 0)
            if from_pitch:
                asm.advance(source.register, from_pitch)
        return Routine.of(self.label, _PARAMETERS, asm.finish())


def _run(asm: Assembler, moves: Mapping[int, Transfer], size: int, source: Cursor, destination: Cursor) -> None:
    for each, move in moves.items():
        count, size = divmod(size, each)
        if count >= 2 * _MOVES_A_TRIP:
            trips, count = divmod(count, _MOVES_A_TRIP)
            with asm.repeat(trips, f"{_MOVES_A_TRIP * each} bytes a trip"), advancing([source, destination], trips):
                for _ in range(_MOVES_A_TRIP):
                    move(asm, source, destination)
        for _ in range(count):
            move(asm, source, destination)
