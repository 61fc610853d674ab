"""Instructions as records, whose operands are named registers."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

from aot.targets import timings


@dataclass(frozen=True)
class RegisterClass:
    file: str
    choices: tuple[str, ...]
    """The machine's registers that will do, the best first."""


RESERVED = ("r7", "r9", "r11")
"""A compiler may keep these for a frame pointer or a static base, so a routine saves them for itself."""

CORE = RegisterClass("r", (*(f"r{number}" for number in range(13)), "lr"))
ACCUMULATOR = RegisterClass("r", CORE.choices[::-1])
"""Leaves the low registers to loads, which then have short encodings."""
EVEN = RegisterClass("r", ("lr", *CORE.choices[12::-2]))
ARGUMENT = RegisterClass("r", tuple(name for name in CORE.choices[:13] if name not in RESERVED))
LOW = ("r1", "r3", "r5", "r7", "r0", "r2", "r4", "r6")
"""The only bases of a vector load that widens, or of a store that narrows."""
LOOP_COUNT = RegisterClass("r", ("lr",))
FLOAT = RegisterClass("s", tuple(f"s{number}" for number in range(32)))
VECTOR = RegisterClass("q", tuple(f"q{number}" for number in range(8)))

FILE_SIZES = {each.file: len(each.choices) for each in (CORE, FLOAT, VECTOR)}


@dataclass(eq=False, slots=True)
class Register:
    """A value that lives in a register, from the first instruction that names it to the last."""

    name: str
    kind: RegisterClass = CORE


@dataclass(frozen=True)
class Address:
    base: Register
    offset: int = 0
    index: Register | None = None
    """In place of the offset."""


@dataclass(frozen=True)
class Lane:
    vector: Register
    index: int


@dataclass(frozen=True)
class StackSlot:
    index: int


InstructionOperand = Register | Address | Lane | StackSlot | int | str
"""A number is an immediate. Text, such as `ror #8`, is written as it is."""

_WRITES_NOTHING = re.compile(r"v?str|v?cmp|b(eq|ne|ls)?$|it|vpt|vmrs|placeholder")
_KEEPS_DESTINATION = re.compile(r"smlal$|vmladava|vfma|vqr?dmla|vq\w+n[bt]|movt|bfi|vdupt|\w+(ne|mi|gt)\b|le$")
_WRITES_TWO = re.compile(r"smlal$|smull$|ldrd|vidup")
_STAYS_IN_PLACE = re.compile(r"b(eq|ne|ls)?$|le$|dls|it|vpt|vdupt|vcmp|vmrs|\w+(ne|mi|gt)\b|\w+:$")
_RESIZES = re.compile(r"v(ldr|str)(b\.[su]?(16|32)|h\.[su]?32)")
_SETS_FLAGS = re.compile(r"cmp|subs")


class _Traits(NamedTuple):
    """What a mnemonic says about its instructions."""

    destinations: int
    keeps_destination: bool
    is_barrier: bool
    sets_flags: bool
    resizes: bool


@cache
def _traits(mnemonic: str) -> _Traits:
    return _Traits(
        destinations=0 if _WRITES_NOTHING.match(mnemonic) else 2 if _WRITES_TWO.match(mnemonic) else 1,
        keeps_destination=bool(_KEEPS_DESTINATION.match(mnemonic)),
        is_barrier=bool(_STAYS_IN_PLACE.match(mnemonic)),
        sets_flags=bool(_SETS_FLAGS.match(mnemonic)),
        resizes=bool(_RESIZES.match(mnemonic)),
    )


class Instruction:
    """Its `mnemonic` may be a label, with its colon. `loop` is the innermost one that it is in."""

    def __init__(
        self,
        mnemonic: str,
        operands: tuple[InstructionOperand, ...] = (),
        loop: LoopNest | None = None,
        comment: str = "",
    ) -> None:
        self.mnemonic = mnemonic
        self.operands = operands
        self.loop = loop
        self.comment = comment
        traits = _traits(mnemonic)
        self.is_label = mnemonic.endswith(":")
        self.is_barrier = traits.is_barrier
        """Labels, branches and all that is conditional."""
        self.writes = _registers(operands[: traits.destinations])
        sources = _registers(operands[traits.destinations :])
        self.registers = tuple(dict.fromkeys(self.writes + sources))
        """Each once."""
        self.reads = list(self.registers) if traits.keeps_destination or Lane in map(type, operands) else sources

    def effects(self) -> tuple[list[object], list[object]]:
        """The registers, stack slots and flags that it reads, and those that it writes."""
        reads, writes = list[object](self.reads), list[object](self.writes)
        if self.operands and isinstance(slot := self.operands[-1], StackSlot):
            (writes if self.is_store else reads).append(slot)
        if _traits(self.mnemonic).sets_flags:
            writes.append("flags")
        return reads, writes

    @property
    def is_store(self) -> bool:
        return "str" in self.mnemonic

    @property
    def low_base(self) -> Register | None:
        """The register of its address, if that must be one of `LOW`."""
        address = self.operands[-1] if _traits(self.mnemonic).resizes else None
        return address.base if isinstance(address, Address) else None

    @property
    def is_move(self) -> bool:
        return self.mnemonic == "mov" and len(self.registers) == 2

    @cached_property
    def timing(self) -> timings.DecodedInstruction:
        form, results, operands = _parsed(self.mnemonic, *[_form(operand) for operand in self.operands])
        registers = _registers(self.operands)
        return timings.DecodedInstruction(
            form.kind,
            frozenset([registers[position] for position in results]),
            frozenset([registers[position] for position in operands]),
            form.transfers,
        )

    def text(self, name: Callable[[Register], str]) -> str:
        return f"{self.mnemonic} {', '.join([_text(operand, name) for operand in self.operands])}".strip()

    def renamed(self, names: Mapping[Register, Register]) -> Instruction:
        def rename(operand: InstructionOperand) -> InstructionOperand:
            if isinstance(operand, Address):
                index = operand.index and names.get(operand.index, operand.index)
                return replace(operand, base=names.get(operand.base, operand.base), index=index)
            return names.get(operand, operand) if isinstance(operand, Register) else operand

        return Instruction(self.mnemonic, tuple(map(rename, self.operands)), self.loop, self.comment)


@dataclass(frozen=True, eq=False)
class LoopNest:
    trips: int | None
    """None if the caller decides."""
    outer: LoopNest | None

    def executions(self, open_trips: float) -> float:
        """Of its body, in one run of the routine."""
        trips = open_trips if self.trips is None else self.trips
        return trips * self.outer.executions(open_trips) if self.outer else trips


def _registers(operands: tuple[InstructionOperand, ...]) -> list[Register]:
    """In the order of the text, with repeats."""
    found = []
    for operand in operands:
        if isinstance(operand, Register):
            found.append(operand)
        elif isinstance(operand, Address):
            found += [operand.base, operand.index] if operand.index else [operand.base]
        elif isinstance(operand, Lane):
            found.append(operand.vector)
    return found


def _form(operand: InstructionOperand) -> str:
    """Its text as far as timing depends on it, with `{}` for the number of each register."""
    if isinstance(operand, Register):
        return operand.kind.file + "{}"
    if isinstance(operand, Address):
        return f"[{_form(operand.base)}, {_form(operand.index or 0)}]"
    if isinstance(operand, Lane):
        return f"{_form(operand.vector)}[0]"
    if isinstance(operand, StackSlot):
        return "[sp]"
    return operand if isinstance(operand, str) else "#0"


@cache
def _parsed(mnemonic: str, *forms: str) -> tuple[timings.DecodedInstruction, list[int], list[int]]:
    """The timing of any instruction of one form, and which of its registers are the results and the operands."""
    text = ", ".join(forms)
    count = text.count("{}")
    timing = timings.DecodedInstruction.parse(f"{mnemonic} {text.format(*range(count))}")
    results = [k for k in range(count) if not timing.results.isdisjoint((f"r{k}", f"s{k}"))]
    operands = [k for k in range(count) if not timing.operands.isdisjoint((f"r{k}", f"s{k}"))]
    return timing, results, operands


def _text(operand: InstructionOperand, name: Callable[[Register], str]) -> str:
    match operand:
        case Register():
            return name(operand)
        case Address(base, _, Register() as index):
            return f"[{name(base)}, {name(index)}]"
        case Address(base, offset):
            return f"[{name(base)}, #{offset}]" if offset else f"[{name(base)}]"
        case Lane(vector, index):
            return f"{name(vector)}[{index}]"
        case StackSlot(index):
            return f"[sp, #{4 * index}]"
        case int():
            return f"#{operand}"
    return operand
