"""Register allocation: a linear scan, after spilling the values that are used least."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from aot.ir import Array
from aot.lowering.assembly.instructions import CORE, FILE_SIZES, LOW, Instruction, Loop, Register, StackSlot

Lifetimes = dict[Register, range]
"""Instruction i reads at time 2i and writes at 2i + 1. Arguments are there from time 0."""

_USUAL_TRIPS = 8
_CLOSE = 8


class OutOfRegistersError(Exception):
    pass


def lifetimes(code: Sequence[Instruction], arguments: Iterable[Register]) -> Lifetimes:
    first = dict.fromkeys(arguments, 0)
    last = dict(first)
    loops: dict[Loop, range] = {}
    for position, instruction in enumerate(code):
        for register in instruction.reads:
            first.setdefault(register, 2 * position)
            last[register] = 2 * position
        for register in instruction.writes:
            first.setdefault(register, 2 * position + 1)
            last[register] = 2 * position + 1
        if loop := instruction.loop:
            loops[loop] = range(loops[loop].start if loop in loops else 2 * position, 2 * position + 2)
    for span in loops.values():
        # The next trip needs what came from before the loop.
        last |= {register: span[-1] for register in last if first[register] <= span.start <= last[register] < span[-1]}
    return {register: range(first[register], last[register] + 1) for register in first}


def spilled(code: Sequence[Instruction], arguments: Sequence[Register], spare: int) -> tuple[list[Instruction], int]:
    """Code that leaves `spare` core registers free at any time, and the words of stack that it takes."""
    lives = {register: life for register, life in lifetimes(code, arguments).items() if register.kind.file == CORE.file}
    pressure = np.full(2 * len(code), spare)
    for life in lives.values():
        pressure[life.start : life.stop] += 1
    uses: dict[Register, list[int]] = defaultdict(list)
    for position, instruction in enumerate(code):
        for register in instruction.registers:
            uses[register].append(position)
    runs = np.repeat([each.loop.executions(_USUAL_TRIPS) if each.loop else 1 for each in code], 2)

    victims: dict[Register, list[int]] = {}
    while (excess := runs * (pressure > FILE_SIZES[CORE.file])).any():
        worst = int(excess.argmax())
        idle = [r for r, life in lives.items() if worst in life and r not in victims and worst // 2 not in uses[r]]
        idle = [register for register in idle if register not in arguments]
        if not idle:
            raise OutOfRegistersError
        reliefs = [excess[lives[r].start : lives[r].stop].sum() / _spill_cost(r, code, uses[r]) for r in idle]
        victim = idle[int(np.argmax(reliefs))]
        victims[victim] = uses[victim]
        pressure[lives[victim].start : lives[victim].stop] -= 1
        for position in uses[victim]:
            pressure[2 * position - (victim in code[position].reads) + 1 : 2 * position + 2] += 1
    return _with_reloads(code, victims, pressure), len(victims)


def _spill_cost(register: Register, code: Sequence[Instruction], uses: Sequence[int]) -> float:
    """Uses that are close together may share a load. A temporary is in use for most of its life, so it frees little."""
    is_temporary = (
        uses and not any(each.is_label for each in code[uses[0] : uses[-1]]) and register in code[uses[0]].writes
    )
    cost = 1.0
    for previous, position in pairwise([-_CLOSE, *uses]):
        each = code[position]
        accesses = (register in each.writes) + (register in each.reads) / (1 if position - previous >= _CLOSE else 2)
        cost += accesses * (each.loop.executions(_USUAL_TRIPS) if each.loop else 1)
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
                if victim in instruction.writes:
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
    taken: dict[str, list[range]] = defaultdict(list)
    names: dict[Register, str] = {}
    for register in sorted(lives, key=lambda register: (len(choices[register]), lives[register].start)):
        life = lives[register]
        same = names.get(partners.get(register, register))  # which makes the move needless
        for name in sorted(choices[register], key=lambda name: name != same):
            if all(other.stop <= life.start or life.stop <= other.start for other in reversed(taken[name])):
                taken[name].append(life)
                names[register] = name
                break
        else:
            raise OutOfRegistersError
    return names
