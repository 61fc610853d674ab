"""Register allocation: a linear scan, after spilling the values that are used least."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import pairwise

import numpy as np

from aot.ir import Array
from aot.lowering.assembly.instructions import CORE, FILE_SIZES, LOW, Instruction, LoopNest, Register, StackSlot

Lifetimes = dict[Register, range]
"""Instruction i reads at time 2i and writes at 2i + 1. Arguments are there from time 0."""

_USUAL_TRIPS = 8
_CLOSE = 8


class OutOfRegistersError(Exception):
    pass


def lifetimes(code: Sequence[Instruction], arguments: Iterable[Register]) -> Lifetimes:
    first = dict.fromkeys(arguments, 0)
    last = dict(first)
    loop_starts: dict[LoopNest, int] = {}
    loop_ends: dict[LoopNest, int] = {}
    for position, instruction in enumerate(code):
        time = 2 * position
        for register in instruction.reads:
            first.setdefault(register, time)
            last[register] = time
        for register in instruction.writes:
            first.setdefault(register, time + 1)
            last[register] = time + 1
        if loop := instruction.loop:
            loop_starts.setdefault(loop, time)
            loop_ends[loop] = time + 1
    for loop, start in loop_starts.items():
        # The next trip needs what came from before the loop.
        end = loop_ends[loop]
        last |= {register: end for register, time in last.items() if start <= time < end and first[register] <= start}
    return {register: range(time, last[register] + 1) for register, time in first.items()}


def pressure_on(file: str, lives: Lifetimes, code: Sequence[Instruction]) -> Array:
    """How many registers of a file are in use at each time."""
    changes = [0] * (2 * len(code) + 1)
    for register, life in lives.items():
        if register.kind.file == file:
            changes[life.start] += 1
            changes[life.stop] -= 1
    return np.cumsum(changes[:-1], dtype=np.int64)


def spilled(code: Sequence[Instruction], arguments: Sequence[Register], spare: int) -> tuple[list[Instruction], int]:
    """Code that leaves `spare` core registers free at any time, and the words of stack that it takes."""
    lives = lifetimes(code, arguments)
    pressure = pressure_on(CORE.file, lives, code) + spare
    if (pressure <= FILE_SIZES[CORE.file]).all():
        return list(code), 0
    uses: dict[Register, list[int]] = defaultdict(list)
    for position, instruction in enumerate(code):
        for register in instruction.registers:
            uses[register].append(position)
    runs = np.repeat([_executions(each.loop) for each in code], 2)
    spillable = [register for register in lives if register.kind.file == CORE.file and register not in arguments]
    starts = np.array([lives[register].start for register in spillable])
    stops = np.array([lives[register].stop for register in spillable])
    cost = cache(lambda register: _spill_cost(register, code, uses[register]))

    victims: dict[Register, list[int]] = {}
    while (excess := runs * (pressure > FILE_SIZES[CORE.file])).any():
        worst = int(excess.argmax())
        live = [spillable[k] for k in np.flatnonzero((starts <= worst) & (worst < stops))]
        idle = [register for register in live if register not in victims and register not in code[worst // 2].registers]
        if not idle:
            raise OutOfRegistersError
        victim = max(idle, key=lambda each: excess[lives[each].start : lives[each].stop].sum() / cost(each))
        victims[victim] = uses[victim]
        pressure[lives[victim].start : lives[victim].stop] -= 1
        for position in uses[victim]:
            pressure[2 * position - (victim in code[position].reads) + 1 : 2 * position + 2] += 1
    return _with_reloads(code, victims, pressure), len(victims)


def _executions(loop: LoopNest | None) -> float:
    return loop.executions(_USUAL_TRIPS) if loop else 1


def _spill_cost(register: Register, code: Sequence[Instruction], uses: Sequence[int]) -> float:
    """Uses that are close together may share a load. A temporary is in use for most of its life, so it frees little."""
    is_temporary = (
        uses and not any(each.is_label for each in code[uses[0] : uses[-1]]) and register in code[uses[0]].writes
    )
    cost = 1.0
    for previous, position in pairwise([-_CLOSE, *uses]):
        each = code[position]
        accesses = (register in each.writes) + (register in each.reads) / (1 if position - previous >= _CLOSE else 2)
        cost += accesses * _executions(each.loop)
    return cost * (_USUAL_TRIPS if is_temporary and code[uses[0]].loop is code[uses[-1]].loop else 1)


def _with_reloads(
    code: Sequence[Instruction], victims: dict[Register, list[int]], pressure: Array
) -> list[Instruction]:
    """A spilled value is stored after each change. It stays in its register between two uses if there is room."""
    before: dict[int, list[Instruction]] = defaultdict(list)
    after: dict[int, list[Instruction]] = defaultdict(list)
    copies: dict[int, dict[Register, Register]] = defaultdict(dict)
    for index, (victim, uses) in reversed(list(enumerate(victims.items()))):
        slot = StackSlot(index)
        for previous, position in pairwise([-1, *uses]):
            instruction = code[position]
            gap = slice(2 * previous + 2, 2 * position)
            is_straight = previous >= 0 and not any(other.is_label for other in code[previous:position])
            if is_straight and victim in instruction.reads and (pressure[gap] < FILE_SIZES[CORE.file]).all():
                pressure[gap] += 1
                copy = copies[previous][victim]
                # The earlier store is needless, unless a branch may leave before the next.
                if victim in instruction.writes and not any(other.is_barrier for other in code[previous:position]):
                    after[previous] = [store for store in after[previous] if slot not in store.operands]
            else:
                copy = Register(victim.name, victim.kind)
                if victim in instruction.reads:
                    start = position - 1 if code[position - 1].mnemonic == "it" else position
                    before[start].append(Instruction("ldr", (copy, slot), instruction.loop))
            copies[position][victim] = copy
            if victim in instruction.writes:
                after[position].append(Instruction("str", (copy, slot), instruction.loop))
    rewritten = []
    for position, instruction in enumerate(code):
        renamed = instruction.renamed(copies[position]) if position in copies else instruction
        rewritten += [*before[position], renamed, *after[position]]
    return rewritten


def allocate(code: Sequence[Instruction], arguments: Sequence[Register]) -> dict[Register, str]:
    """Those with the fewest choices choose first."""
    lives = lifetimes(code, arguments)
    choices = {register: register.kind.choices for register in lives}
    for base in filter(None, (instruction.low_base for instruction in code)):
        choices[base] = tuple(name for name in LOW if name in base.kind.choices)
    partners = {a: b for each in code if each.is_move for a, b in (each.registers, each.registers[::-1])}
    taken: dict[str, int] = defaultdict(int)  # for each of the machine's registers, a bit for each time
    names: dict[Register, str] = {}
    for register in sorted(lives, key=lambda register: (len(choices[register]), lives[register].start)):
        times = (1 << lives[register].stop) - (1 << lives[register].start)
        same = names.get(partners.get(register, register))  # which makes the move needless
        for name in (same, *choices[register]) if same in choices[register] else choices[register]:
            if not taken[name] & times:
                taken[name] |= times
                names[register] = name
                break
        else:
            raise OutOfRegistersError
    return names
