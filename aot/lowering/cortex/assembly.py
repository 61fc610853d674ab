"""Thumb-2 routines, as templates/kernels/assembly.j2 lays them out."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from aot.ir import Array

REGISTERS = (*(f"r{number}" for number in range(13)), "lr")
FRAME_POINTER = "r7"
"""A compiler may refuse to give it up, so a routine saves it for itself."""


@dataclass
class Routine:
    arguments: dict[str, str]
    """The C expression that each of these registers starts with."""
    vectors: int = 0
    """How many vector registers it changes."""
    lines: list[str] = field(default_factory=list)

    def __call__(self, mnemonic: str, *operands: str | int) -> None:
        text = ", ".join(f"#{operand}" if isinstance(operand, int) else operand for operand in operands)
        self.lines.append(f"{mnemonic} {text}".strip())

    @property
    def clobbers(self) -> list[str]:
        words = {word.strip("[]{},!") for line in self.lines for word in line.split()}
        changed = [name for name in REGISTERS if name in words and name not in (*self.arguments, FRAME_POINTER)]
        return [*changed, *(f"q{number}" for number in range(self.vectors)), "cc", "memory"]

    def set(self, register: str, value: int) -> None:
        bits = value & 0xFFFFFFFF
        if _is_immediate(bits):
            self("mov", register, bits)
        elif _is_immediate(bits ^ 0xFFFFFFFF):
            self("mvn", register, bits ^ 0xFFFFFFFF)
        else:
            self("movw", register, bits & 0xFFFF)
            if bits >> 16:
                self("movt", register, bits >> 16)

    def advance(self, register: str, amount: int) -> None:
        rest = abs(amount)
        while rest:
            spare = rest.bit_length() - 8 if rest > 4095 else 0
            part = rest >> spare << spare
            self("add" if amount > 0 else "sub", register, register, part)
            rest -= part

    def load(self, pointer: str, registers: Sequence[str]) -> None:
        """Aligned words, which the pointer moves past. The registers are in rising order."""
        if len(registers) > 1:
            self("ldm", f"{pointer}!", listed(registers))
        elif registers:
            self("ldr", registers[0], f"[{pointer}]", 4)

    def save(self, registers: Sequence[str]) -> None:
        """Over the top of the stack."""
        if len(registers) > 1:
            self("stm", "sp", listed(registers))
        else:
            self("str", registers[0], "[sp]")

    def repeat(self, steps: int, most: int, counter: str, step: Callable[[int], None]) -> None:
        """At most about `most` steps are written out. Step 0 is never in the loop, as it starts the sums."""
        if steps <= most:
            body = trips = 0
        else:
            sizes = range(max(most // 3, 1), most // 2 + 1)
            body = min(sizes, key=lambda size: ((steps - 1) % size, -size))
            trips = (steps - 1) // body
        for number in range(steps - body * trips):
            step(number)
        if trips:
            self.set(counter, trips)
            self("2:")
            for number in range(steps - body, steps):
                step(number)
            self("subs", counter, counter, 1)
            self("bne", "2b")


@dataclass
class Cursor:
    """A pointer that is moved whenever an offset is beyond what an instruction can hold."""

    routine: Routine
    register: str
    reach: range
    position: int = 0

    def at(self, offset: int) -> str:
        if offset - self.position not in self.reach:
            self.routine.advance(self.register, offset - self.reach.start - self.position)
            self.position = offset - self.reach.start
        return f"[{self.register}, #{offset - self.position}]"


def listed(registers: Iterable[str]) -> str:
    return "{" + ", ".join(registers) + "}"


def stream(parts: Sequence[Array]) -> Array:
    """Arrays of [blocks, ...] as bytes, with each block's parts together."""
    flat = [np.ascontiguousarray(part, part.dtype.newbyteorder("<")).reshape(len(part), -1) for part in parts]
    return np.concatenate([part.view(np.int8) for part in flat], axis=1).reshape(-1)


def in_steps(weights: Array, step: int) -> Array:
    """[depth, channels] as [steps, step, channels].

    No step reads past the inputs: the first takes what is left over, and zeros cover its overlap with the second.
    """
    rest = len(weights) % step
    zeros = np.zeros((-rest % step, weights.shape[1]), weights.dtype)
    return np.concatenate([weights[:rest], zeros, weights[rest:]]).reshape(-1, step, weights.shape[1])


def blocks_from_last(channels: int, block: int) -> Array:
    """The channels of each block, in the order of `next_block`. The final block may overlap the one before it."""
    return np.maximum(np.arange(channels - block, -block, -block), 0)[:, np.newaxis] + np.arange(block)


def next_block(code: Routine, channel: str, block: int, channels: int | None) -> None:
    """Goes back to label 1 until the block at channel 0 is done."""
    code("subs", channel, channel, block)
    code("bpl", "1b")
    if block > 1 and (not channels or channels % block):
        code("cmn", channel, block)
        code("mov", channel, 0)
        code("bne", "1b")


def _is_immediate(bits: int) -> bool:
    repeated = (bits & 0xFF) * 0x10001, (bits & 0xFF00) * 0x10001, (bits & 0xFF) * 0x1010101
    return bits in repeated or bits // (bits & -bits) < 256
