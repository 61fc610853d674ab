"""Brings instructions within reach of Thumb's 16-bit encodings, most of which need low registers and set the flags."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations

from aot.lowering.assembly.instructions import ACCUMULATOR, CORE, LOW, Address, Instruction, Register, StackSlot

_LARGEST_OFFSET = {"ldr": 124, "str": 124, "ldrb": 31, "strb": 31, "ldrh": 62, "strh": 62}
_ARITHMETIC = ("add", "sub", "mov", "lsl", "lsr", "asr")


def shortened(
    code: Sequence[Instruction], names: Mapping[Register, str]
) -> tuple[list[Instruction], dict[Register, str]]:
    """The same instructions in the same order, with the same registers among them."""
    flags_matter = _flags_matter(code)
    may_shrink = [
        _has_short_transfer(each) or (_has_short_arithmetic(each) and not matter)
        for each, matter in zip(code, flags_matter, strict=True)
    ]
    names = _with_low_registers(code, [each for each, may in zip(code, may_shrink, strict=True) if may], names)

    def short(each: Instruction) -> Instruction:
        is_low = all(names[register] in LOW for register in each.registers)
        if not is_low or each.mnemonic not in _ARITHMETIC:
            return each
        return Instruction(f"{each.mnemonic}s", each.operands, each.loop, each.comment)

    return [short(each) if may else each for each, may in zip(code, may_shrink, strict=True)], names


def most_bytes(instruction: Instruction, names: Mapping[Register, str]) -> int:
    """Counts only words that are loaded or stored as short."""
    is_short = instruction.mnemonic in ("ldr", "str") and _has_short_transfer(instruction)
    return 2 if is_short and all(names[register] in LOW for register in instruction.registers) else 4


def _flags_matter(code: Sequence[Instruction]) -> list[bool]:
    """After each instruction. Every branch and all that is conditional is taken to read them."""
    matter, found = False, []
    for each in reversed(code):
        found.append(matter)
        matter = (each.is_barrier and not each.is_label) or (matter and "flags" not in each.effects()[1])
    return found[::-1]


def _has_short_transfer(instruction: Instruction) -> bool:
    if instruction.mnemonic not in _LARGEST_OFFSET:
        return False
    place, largest = instruction.operands[-1], _LARGEST_OFFSET[instruction.mnemonic]
    if isinstance(place, Address):
        return place.offset in range(0, largest + 1, largest // 31)
    return isinstance(place, StackSlot)


def _has_short_arithmetic(instruction: Instruction) -> bool:
    match instruction.mnemonic, instruction.operands:
        case "add" | "sub", (Register(), Register(), Register()):
            return True
        case "add" | "sub", (result, source, int(amount)):
            return 0 <= amount < (256 if result is source else 8)
        case "lsl" | "lsr" | "asr", (_, _, int(amount)):
            return 0 < amount < 32
        case "mov", (_, int(value)):
            return 0 <= value < 256
    return False


def _with_low_registers(
    code: Sequence[Instruction], shrinkable: Sequence[Instruction], names: Mapping[Register, str]
) -> dict[Register, str]:
    """Exchanges whole registers of the machine, among those whose values could lie in any."""
    bases = {each.low_base for each in code}
    fixed = {name for value, name in names.items() if value.kind not in (CORE, ACCUMULATOR) or value in bases}
    free = [name for name in CORE.choices if name in names.values() and name not in fixed]
    lows = [name for name in free if name in LOW]
    needs = Counter(frozenset(names[value] for value in each.registers) for each in shrinkable)

    def count(chosen: Sequence[str]) -> int:
        low = {*chosen, *fixed.intersection(LOW)}
        return sum(times for needed, times in needs.items() if needed <= low)

    best = max(combinations(free, len(lows)), key=count)
    down, up = [name for name in best if name not in lows], [name for name in lows if name not in best]
    swaps = dict(zip([*down, *up], [*up, *down], strict=True))
    return {value: swaps.get(name, name) for value, name in names.items()}
