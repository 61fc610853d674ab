"""Instructions as records, whose operands are named registers."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property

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
_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Register:
    """A value that lives in a register, from the first instruction that names it to the last."""

    name: str
    kind: RegisterClass = CORE
    serial: int = field(default_factory=lambda: next(_serials))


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


Operand = Register | Address | Lane | StackSlot | int | str
"""A number is an immediate. Text, such as `ror #8`, is written as it is."""

_WRITES_NOTHING = re.compile(r"v?str|v?cmp|b(eq|ne|ls)?$|it|vpt|vmrs|room")
_KEEPS_DESTINATION = re.compile(r"smlal$|vmladava|vfma|vqr?dmla|vq\w+n[bt]|movt|bfi|vdupt|\w+(ne|mi|gt)\b|le$")
_WRITES_TWO = re.compile(r"smlal$|smull$|ldrd|vidup")
_STAYS_IN_PLACE = re.compile(r"b(eq|ne|ls)?$|le$|dls|it|vpt|vdupt|vcmp|vmrs|\w+(ne|mi|gt)\b|\w+:$")
_RESIZES = re.compile(r"v(ldr|str)(b\.[su]?(16|32)|h\.[su]?32)")
_NUMBER = re.compile(r"#-?\d+")
_SETS_FLAGS = re.compile(r"cmp|subs")


@dataclass(frozen=True, eq=False)
class Instruction:
    mnemonic: str
    """Or a label, with its colon."""
    operands: tuple[Operand, ...] = ()
    loop: Loop | None = None
    """The innermost one that it is in."""
    comment: str = ""

    @cached_property
    def writes(self) -> tuple[Register, ...]:
        return _registers(self.operands[: _destinations(self.mnemonic)])

    @cached_property
    def reads(self) -> tuple[Register, ...]:
        keeps = _KEEPS_DESTINATION.match(self.mnemonic) or any(isinstance(operand, Lane) for operand in self.operands)
        return _registers(self.operands if keeps else self.operands[_destinations(self.mnemonic) :])

    @cached_property
    def registers(self) -> tuple[Register, ...]:
        return _registers(self.operands)

    @cached_property
    def effects(self) -> tuple[frozenset[object], frozenset[object]]:
        """All that it reads, and all that it writes. No routine loads what it has stored, but from the stack."""
        reads, writes = set[object](self.reads), set[object](self.writes)
        stores = "str" in self.mnemonic
        for operand in self.operands:
            if isinstance(operand, StackSlot):
                (writes if stores else reads).add(operand)
            elif isinstance(operand, Address):
                reads.add("stores" if stores else "loads")
        if _SETS_FLAGS.match(self.mnemonic):
            writes.add("flags")
        return frozenset(reads), frozenset(writes)

    @property
    def low_base(self) -> Register | None:
        """The register of its address, if that must be one of `LOW`."""
        address = self.operands[-1] if _RESIZES.match(self.mnemonic) else None
        return address.base if isinstance(address, Address) else None

    @property
    def is_move(self) -> bool:
        return self.mnemonic == "mov" and len(self.registers) == 2

    @property
    def is_label(self) -> bool:
        return self.mnemonic.endswith(":")

    @cached_property
    def is_barrier(self) -> bool:
        """Labels, branches and all that is conditional."""
        return bool(_STAYS_IN_PLACE.match(self.mnemonic))

    @cached_property
    def timing(self) -> timings.Instruction:
        """Instructions that differ only in their registers and numbers are parsed once."""
        names = {register: f"{register.kind.file}{number}" for number, register in enumerate(self.registers)}
        form = timings.Instruction.parse(_NUMBER.sub("#0", self.text(names.__getitem__)))
        serials = {name: f"v{register.serial}" for register, name in names.items()}
        results, operands = (
            frozenset(serials.get(name, name) for name in each) for each in (form.results, form.operands)
        )
        return timings.Instruction(form.kind, results, operands, form.transfers)

    def text(self, name: Callable[[Register], str]) -> str:
        return f"{self.mnemonic} {', '.join(_text(operand, name) for operand in self.operands)}".strip()

    def renamed(self, names: Mapping[Register, Register]) -> Instruction:
        def rename(operand: Operand) -> Operand:
            if isinstance(operand, Address):
                return replace(operand, base=names.get(operand.base, operand.base))
            return names.get(operand, operand) if isinstance(operand, Register) else operand

        return replace(self, operands=tuple(map(rename, self.operands)))


@dataclass(frozen=True, eq=False)
class Loop:
    trips: int | None
    """None if the caller decides."""
    outer: Loop | None

    def executions(self, open_trips: float) -> float:
        """Of its body, in one run of the routine."""
        trips = open_trips if self.trips is None else self.trips
        return trips * self.outer.executions(open_trips) if self.outer else trips


@cache
def _destinations(mnemonic: str) -> int:
    return 0 if _WRITES_NOTHING.match(mnemonic) else 2 if _WRITES_TWO.match(mnemonic) else 1


def _registers(operands: tuple[Operand, ...]) -> tuple[Register, ...]:
    found: dict[Register, None] = {}
    for operand in operands:
        if isinstance(operand, Register):
            found[operand] = None
        elif isinstance(operand, Address):
            found |= dict.fromkeys(filter(None, (operand.base, operand.index)))
        elif isinstance(operand, Lane):
            found[operand.vector] = None
    return tuple(found)


def _text(operand: Operand, name: Callable[[Register], str]) -> str:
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
