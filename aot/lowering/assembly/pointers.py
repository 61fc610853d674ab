"""Memory that is read or written in order, through offsets from a pointer that seldom moves.

Loads with offsets pipeline on an M4, which those that write their address back do not.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from aot.lowering.assembly.assembler import Assembler
from aot.lowering.assembly.instructions import Address, Register

SCALAR_REACH = range(4096)
"""The offsets that `ldr` and `str` can hold."""
WORD_REACH = range(-508, 509, 4)
"""Those of `ldrd`, `vldr` and `vldrw`."""
BYTE_VECTOR_REACH = range(-124, 125)


@dataclass(eq=False)
class Pointer:
    """Offsets count from an origin, and the register is `position` bytes past that."""

    asm: Assembler
    register: Register
    position: int = 0
    rest: int = 0
    """Its position between the trips of a loop."""

    def at(self, offset: int, reach: range) -> Address:
        if offset - self.position not in reach:
            self.move_to(offset - reach.start)
        return Address(self.register, offset - self.position)

    def move_to(self, position: int) -> None:
        self.asm.advance(self.register, position - self.position)
        self.position = position

    def move_origin(self, distance: int) -> None:
        """Leaves the register at rest."""
        self.move_to(distance + self.rest)
        self.position = self.rest

    def shift_origin(self, distance: int) -> None:
        """Costs no instruction, as the register stays where it is."""
        self.position -= distance

    def keep_ahead(self, distance: int) -> None:
        self.rest = distance
        self.move_to(distance)

    def copy(self, offset: int = 0) -> "Pointer":
        """In a register of its own, with its origin at that offset."""
        register = self.asm.offset(self.register.name, self.register, offset + self.rest - self.position)
        return Pointer(self.asm, register, self.rest, self.rest)


@dataclass(eq=False)
class Cursor:
    """Several can share a pointer, if they move together."""

    pointer: Pointer
    offset: int = 0

    def next(self, size: int, reach: range) -> Address:
        """Of the next so many bytes."""
        self.offset += size
        return self.pointer.at(self.offset - size, reach)


@contextmanager
def advancing(cursors: Sequence[Cursor], trips: int) -> Iterator[None]:
    """Wraps the body of a loop of so many trips. After each, the pointers move as far as their cursors have gone."""
    offsets = {cursor: cursor.offset for cursor in cursors}
    positions = {cursor.pointer: cursor.pointer.position for cursor in cursors}
    yield
    distances = {cursor.pointer: cursor.offset - offset for cursor, offset in offsets.items()}
    for pointer, distance in distances.items():
        pointer.move_to(positions[pointer] + distance)
        pointer.position += distance * (trips - 1)
    for cursor in cursors:
        cursor.offset += distances[cursor.pointer] * (trips - 1)


@contextmanager
def tiles(
    asm: Assembler,
    comment: str,
    counts: Sequence[int],
    size: int,
    pitches: Mapping[Pointer, int],
    packed: Mapping[Pointer, int],
    argument: str = "",
) -> Iterator[dict[Pointer, Pointer]]:
    """A loop over items, `size` at a time. A last tile that would not be full steps back over the one before it.

    There are one of `counts` items, and if need be the C `argument` says which. `pitches` has the bytes for each item,
    and `packed` those for each tile. The body gets a pointer for each of these, at its tile.
    """
    if set(counts) == {size}:
        yield {pointer: pointer for pointer in (*pitches, *packed)}
        return
    steps = {pointer: pitch * size for pointer, pitch in pitches.items()} | dict(packed)
    for pointer in steps:
        pointer.move_origin(0)
    moving = {pointer: pointer.copy() if step else pointer for pointer, step in steps.items()}
    counted, pitch = next(iter(pitches.items()))
    is_fixed = len(set(counts)) == 1
    span = (counts[0] - size) * pitch if is_fixed else asm.argument("span", f"({argument} - {size}) * {pitch}")
    last = asm.offset("last", counted.register, span)
    with asm.loop(None, comment) as top:
        yield moving
        for pointer, step in steps.items():
            moving[pointer].move_origin(step)
        asm("cmp", moving[counted].register, last)
        asm("bls", top)
        if missing := max(-count % size for count in counts):
            end = asm.offset("end", last, (size - missing) * pitch)
            for pointer, bytes_each in pitches.items():
                asm.advance(moving[pointer].register, -missing * bytes_each)
            asm("cmp", moving[counted].register, end)
            asm("bne", top)
