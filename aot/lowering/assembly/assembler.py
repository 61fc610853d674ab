"""What a microkernel writes its instructions with."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager

from aot.lowering.assembly.instructions import (
    ARGUMENT,
    CORE,
    LOOP_COUNT,
    Instruction,
    InstructionOperand,
    LoopNest,
    Register,
    RegisterClass,
)
from aot.lowering.assembly.registers import OutOfRegistersError, allocate, lifetimes, spilled
from aot.lowering.assembly.routine import Assembly
from aot.lowering.assembly.schedule import scheduled
from aot.targets.timings import TimingClass, Timings

Count = int | str
"""A number, or the C expression that gives it at run time."""
_MOST_SPARE = 3
_PLACEHOLDER = "placeholder"


class Assembler:
    def __init__(self, timings: Timings) -> None:
        self.timings = timings
        self._code: list[Instruction] = []
        self._arguments: dict[Register, str] = {}
        self._labels = itertools.count(1)
        self._loop: LoopNest | None = None

    @property
    def has_free_loops(self) -> bool:
        return TimingClass.LOOP_END in self.timings.rules

    def __call__(self, mnemonic: str, *operands: InstructionOperand) -> None:
        self._code.append(Instruction(mnemonic, operands, self._loop))

    def new(self, name: str, mnemonic: str, *operands: InstructionOperand, kind: RegisterClass = CORE) -> Register:
        """A register that an instruction fills, as in `asm.new("bias", "ldr", address)`."""
        register = Register(name, kind)
        self(mnemonic, register, *operands)
        return register

    def registers(self, name: str, rows: int, columns: int, kind: RegisterClass = CORE) -> list[list[Register]]:
        return [[Register(f"{name}{row}_{column}", kind) for column in range(columns)] for row in range(rows)]

    def keep_free(self, count: int) -> None:
        """Has values spilled until so many core registers are free here, for the scheduler to load ahead into."""
        free = [Register("free") for _ in range(count)]
        self._code.append(Instruction(_PLACEHOLDER, tuple(free), self._loop))

    def argument(self, name: str, expression: str | None = None) -> Register:
        """Starts with the value of a C expression, by default the variable of its name."""
        given, register = Register(name, ARGUMENT), Register(name)
        self._code.insert(len(self._arguments), Instruction("mov", (register, given)))
        self._arguments[given] = expression or name
        return register

    def constant(self, name: str, value: Count) -> Register:
        if isinstance(value, str):
            return self.argument(name, value)
        bits = value & 0xFFFFFFFF
        if _is_immediate(bits):
            return self.new(name, "mov", bits)
        if _is_immediate(bits ^ 0xFFFFFFFF):
            return self.new(name, "mvn", bits ^ 0xFFFFFFFF)
        register = self.new(name, "movw", bits & 0xFFFF)
        if bits >> 16:
            self("movt", register, bits >> 16)
        return register

    def add(self, result: Register, source: Register, amount: int | Register) -> Register:
        if isinstance(amount, Register):
            self("add", result, source, amount)
            return result
        if not amount and result is not source:
            self("mov", result, source)
        rest = abs(amount)
        while rest:
            low_bits = rest.bit_length() - 8 if rest > 4095 else 0
            part = rest >> low_bits << low_bits
            self("add" if amount > 0 else "sub", result, source, part)
            source = result
            rest -= part
        return result

    def advance(self, pointer: Register, amount: int | Register) -> None:
        self.add(pointer, pointer, amount)

    def offset(self, name: str, source: Register, amount: int | Register = 0) -> Register:
        return self.add(Register(name), source, amount)

    def label(self) -> int:
        return next(self._labels)

    @contextmanager
    def loop(self, trips: int | None, comment: str, entry: int | None = None) -> Iterator[str]:
        """Gives the label for the body to branch back to.

        `trips` is for the cost, and None if the caller decides. The first starts at the label `entry`, if there is one.
        """
        label = self.label()
        if entry:
            self("b", f"{entry}f")
        self._loop = LoopNest(trips, self._loop)
        self._code.append(Instruction(f"{label}:", loop=self._loop, comment=comment))
        yield f"{label}b"
        self._loop = self._loop.outer

    @contextmanager
    def loop_until(
        self, pointer: Register, end: Register, trips: int, comment: str, entry: int | None
    ) -> Iterator[None]:
        """Repeats the body, which moves `pointer`, until that is at `end`."""
        with self.loop(trips, comment, entry) as top:
            yield
            self("cmp", pointer, end)
            self("bne", top)

    @contextmanager
    def repeat(self, trips: Count, comment: str) -> Iterator[None]:
        """A loop that counts, for a body that can spare a register. There is at least one trip."""
        if trips == 1:
            yield
            return
        count = self.constant("trips", trips)
        with self.loop(trips if isinstance(trips, int) else None, comment) as top:
            yield
            self("subs", count, count, 1)
            self("bne", top)

    @contextmanager
    def repeat_if_any(self, trips: str, comment: str) -> Iterator[None]:
        count, after = self.argument("trips", trips), self.label()
        self("cmp", count, 0)
        self("beq", f"{after}f")
        with self.loop(None, comment) as top:
            yield
            self("subs", count, count, 1)
            self("bne", top)
        self(f"{after}:")

    @contextmanager
    def repeat_innermost(self, trips: Count, comment: str, entry: int | None = None) -> Iterator[None]:
        """Like `repeat`, and free of overhead on a core that has such loops."""
        if trips == 1 or not self.has_free_loops:
            with self.repeat(trips, comment):
                yield
            return
        count = self.new("trips", "dls", self.constant("trips", trips), kind=LOOP_COUNT)
        with self.loop(trips if isinstance(trips, int) else None, comment, entry) as top:
            yield
            self("le", count, top)

    def finish(self, spare: int = 0) -> Assembly:
        arguments = list(self._arguments)
        code, stack_words = spilled(_without_dead_loads(self._code), arguments, spare)
        code = [each for each in code if each.mnemonic != _PLACEHOLDER]
        code = scheduled(code, lifetimes(code, arguments), self.timings, spare)
        try:
            names = allocate(code, arguments)
        except OutOfRegistersError:
            # There are enough of them, but not of the right class at the right time.
            if spare == _MOST_SPARE:
                raise
            return self.finish(spare + 1)
        code = [each for each in code if not each.is_move or names[each.writes[0]] != names[each.reads[0]]]
        return Assembly(code, self._arguments, names, stack_words, self.timings)


def _without_dead_loads(code: list[Instruction]) -> list[Instruction]:
    """Such as of weights that meet only padding."""
    read = {register for each in code for register in each.reads}
    return [each for each in code if each.mnemonic != "ldr" or each.writes[0] in read]


def _is_immediate(bits: int) -> bool:
    repeated = (bits & 0xFF) * 0x10001, (bits & 0xFF00) * 0x10001, (bits & 0xFF) * 0x1010101
    return bits in repeated or bits // (bits & -bits) < 256
