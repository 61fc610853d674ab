"""Reads a Thumb instruction as far as its timing depends on it."""

import re
from collections.abc import Hashable
from enum import IntEnum, auto
from functools import lru_cache
from typing import NamedTuple


class TimingClass(IntEnum):
    """Instructions that take the same time as each other on every core."""

    INTEGER = auto()
    MULTIPLY_ADD = auto()
    LONG_MULTIPLY = auto()
    LONG_MULTIPLY_ADD = auto()
    DIVIDE = auto()
    LOAD = auto()
    STORE = auto()
    INDEXED_STORE = auto()
    PAIR = auto()
    """A load or store of two words, such as ldrd."""
    MULTIPLE = auto()
    """A load or store of a list of registers."""
    BRANCH = auto()
    CALL = auto()
    REGISTER_BRANCH = auto()
    LOOP_END = auto()
    FLOAT_MOVE = auto()
    """Also a comparison, or a change of sign."""
    FLOAT_MOVE_PAIR = auto()
    FLOAT = auto()
    FLOAT_MULTIPLY_ADD = auto()
    FLOAT_DIVIDE = auto()
    VECTOR_MEMORY = auto()
    VECTOR_GATHER = auto()
    """Also a scatter."""
    VECTOR_INTEGER = auto()
    VECTOR_MULTIPLY = auto()
    """Also all float arithmetic on vectors."""


class DecodedInstruction(NamedTuple):
    """`parse` names registers r0 to r15 and s0 to s31. Vector registers are left out, as no rule asks for them."""

    kind: TimingClass
    results: frozenset[Hashable] = frozenset()
    operands: frozenset[Hashable] = frozenset()
    """The registers that it computes with, apart from an accumulator, or that make the address of a load or store."""
    transfers: int = 0
    """The words of a pair or a list, or the elements of a gather."""

    @staticmethod
    @lru_cache(maxsize=1 << 16)
    def parse(text: str) -> "DecodedInstruction":
        """From one instruction, without a label, as gas takes it or objdump prints it."""
        mnemonic, *rest = re.split("[@;<]", text.lower())[0].split(maxsplit=1)
        arguments = "".join(rest)
        if _VECTOR_REGISTER.search(arguments):
            return _vector(mnemonic, arguments)
        if _LIST_TRANSFER.match(mnemonic):
            return _list_transfer(mnemonic, arguments)
        if _SINGLE_TRANSFER.match(mnemonic):
            return _single_transfer(mnemonic, arguments)
        return _computation(mnemonic, arguments)


PC = "r15"
_SP = "r13"
_ALIASES = {"sb": "r9", "sl": "r10", "fp": "r11", "ip": "r12", "sp": _SP, "lr": "r14", "pc": PC}
_REGISTER = re.compile(rf"\b(?:([rsd])(\d+)(?:\s*-\s*[rsd](\d+))?|({'|'.join(_ALIASES)}))\b")
_VECTOR_REGISTER = re.compile(r"\bq\d\b")
_LIST_TRANSFER = re.compile(r"v?(ldm|stm|push|pop)")
_SINGLE_TRANSFER = re.compile(r"v?(ldr|str)|tb[bh]")
_VECTOR_MULTIPLY = re.compile(r"v(q?r?d?m(ul|la|ls)|fm)|.*\.f\d")
_NO_RESULT = re.compile(r"v?cmp|cmn|tst|teq|cbn?z|bl?x|vctp|v?msr")
_CONDITION = "(eq|ne|cs|hs|cc|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)?"
_COMPUTATIONS = {
    TimingClass.BRANCH: re.compile(rf"(b{_CONDITION}|cbn?z|wls(tp)?)(\.|$)"),
    TimingClass.CALL: re.compile(rf"bl{_CONDITION}(\.|$)"),
    TimingClass.REGISTER_BRANCH: re.compile(r"bl?x"),
    TimingClass.LOOP_END: re.compile(r"le(tp)?$"),
    TimingClass.MULTIPLY_ADD: re.compile(r"ml[as]"),
    TimingClass.LONG_MULTIPLY: re.compile(r"[su]mull"),
    TimingClass.LONG_MULTIPLY_ADD: re.compile(r"[su]mlal"),
    TimingClass.DIVIDE: re.compile(r"[su]div"),
    TimingClass.FLOAT_MULTIPLY_ADD: re.compile(r"v(n?ml|fn?m)[as]"),
    TimingClass.FLOAT_DIVIDE: re.compile(r"v(div|sqrt)"),
    TimingClass.FLOAT: re.compile(r"v(add|sub|n?mul|cvt)"),
    TimingClass.FLOAT_MOVE: re.compile(r"v"),
}


def _registers(text: str) -> list[str]:
    """In order, with ranges spelled out, and a double-precision register as its two halves."""
    names: list[str] = []
    for bank, first, last, alias in _REGISTER.findall(text):
        if alias:
            names.append(_ALIASES[alias])
        elif bank == "d":
            names += [f"s{number}" for number in range(2 * int(first), 2 * int(last or first) + 2)]
        else:
            names += [f"{bank}{number}" for number in range(int(first), int(last or first) + 1)]
    return names


def _vector(mnemonic: str, arguments: str) -> DecodedInstruction:
    if not mnemonic.startswith(("vld", "vst")):
        return DecodedInstruction(
            TimingClass.VECTOR_MULTIPLY if _VECTOR_MULTIPLY.match(mnemonic) else TimingClass.VECTOR_INTEGER
        )
    address = arguments.partition("[")[2]
    bases = frozenset(_registers(address))
    if not _VECTOR_REGISTER.search(address):
        return DecodedInstruction(TimingClass.VECTOR_MEMORY, operands=bases)
    element_bits = int(re.findall(r"\d+", mnemonic)[-1])
    return DecodedInstruction(TimingClass.VECTOR_GATHER, operands=bases, transfers=128 // element_bits)


def _list_transfer(mnemonic: str, arguments: str) -> DecodedInstruction:
    base, _, listed = arguments.partition("{")
    registers = _registers(listed)
    loaded = registers if "ldm" in mnemonic or "pop" in mnemonic else []
    return DecodedInstruction(
        TimingClass.MULTIPLE, frozenset(loaded), frozenset(_registers(base) or [_SP]), len(registers)
    )


def _single_transfer(mnemonic: str, arguments: str) -> DecodedInstruction:
    data, _, address = arguments.partition("[")
    registers = [PC] if mnemonic.startswith("tb") else _registers(data)
    bases = _registers(address)
    stores = "str" in mnemonic
    loaded = frozenset([] if stores else registers)
    if len(registers) == 2 or mnemonic.startswith(("ldrd", "strd")):
        return DecodedInstruction(TimingClass.PAIR, loaded, frozenset(bases), transfers=2)
    if not stores:
        return DecodedInstruction(TimingClass.LOAD, loaded, frozenset(bases))
    return DecodedInstruction(
        TimingClass.INDEXED_STORE if len(bases) == 2 else TimingClass.STORE, operands=frozenset(bases)
    )


def _computation(mnemonic: str, arguments: str) -> DecodedInstruction:
    kind = next((kind for kind, pattern in _COMPUTATIONS.items() if pattern.match(mnemonic)), TimingClass.INTEGER)
    if kind in (TimingClass.BRANCH, TimingClass.CALL, TimingClass.LOOP_END):
        return DecodedInstruction(kind)  # its target may read like a register, as in `b d0`
    first, _, rest = arguments.partition(",")
    results = _registers(first)
    operands = _registers(rest)
    if _NO_RESULT.match(mnemonic):
        return DecodedInstruction(kind, operands=frozenset(results + operands))
    if kind in (TimingClass.LONG_MULTIPLY, TimingClass.LONG_MULTIPLY_ADD):
        results.append(operands.pop(0))
    elif mnemonic.startswith("vmov") and sum(name[0] == "r" for name in results + operands) == 2:
        kind = TimingClass.FLOAT_MOVE_PAIR
        registers = results + operands
        results, operands = registers[:2], registers[2:]
    elif results == [PC]:
        kind = TimingClass.REGISTER_BRANCH
    return DecodedInstruction(kind, frozenset(results), frozenset(operands))
