"""Rolls layers and moves tensors in a build for speed on a microcontroller, where much RAM costs hardly any time."""

from aot.lowering.program import Program, calls
from aot.memory.plan import Plan
from aot.memory.schedules import schedules
from aot.memory.steps import Move, Rolling, walk
from aot.memory.upgrades import layer_cycles, total_ram, upgraded
from aot.options import Options

_WEIGHT_OF_RAM = 0.1
"""A percent of the model's RAM is worth so many percent of its time."""
_MOST_SLOWDOWN = 1.015
_LEAST_SAVING = 0.95
"""A plan is tried only if it may need less than this share of the RAM of the last one that was."""
_CYCLES_FOR_A_TURN = 30
_CYCLES_TO_MOVE = 6
"""For a byte, on a core whose timings are unknown. Small C libraries move one at a time."""
_CYCLES_IN_PLAIN_C = 6
"""For a multiply-add."""


def best_tradeoff(whole: Plan, program: Program, options: Options) -> Plan:
    """Of the fastest plan and those that roll. Each is judged with the kernels that it would be upgraded to."""
    best, fastest = whole, upgraded(whole, options)
    cycles, ram = estimated_cycles(fastest), total_ram(fastest, options)
    if not cycles:
        return whole
    besides_scratch, tried, lowest_cost = ram - fastest.scratch_size, ram, 1.0
    for schedule in schedules(program, options):
        if schedule.bound + besides_scratch > tried * _LEAST_SAVING:
            continue
        tried = schedule.bound + besides_scratch
        if estimated_cycles(upgraded(schedule.without_moves, options)) > _MOST_SLOWDOWN * cycles:
            break  # later schedules roll more still
        for plan in schedule.plans:
            final = upgraded(plan, options)
            slowdown, share = estimated_cycles(final) / cycles, total_ram(final, options) / ram
            cost = slowdown * share**_WEIGHT_OF_RAM
            if slowdown <= _MOST_SLOWDOWN and share <= _LEAST_SAVING and cost < lowest_cost:
                best, lowest_cost = plan, cost
    return best


def estimated_cycles(plan: Plan) -> float:
    """Those of the layers, and what rolling and moves add."""
    chains = [step for step in walk(plan.program.steps) if isinstance(step, Rolling)]
    turns = sum(chain.trips * len(chain.body) for chain in chains)
    plain = sum(call.macs for call in calls(chains) if not call.selection)
    moved = sum(call.operands["y"].buffer.size for call in plan.calls if isinstance(call, Move))
    moved *= 1 if plan.program.target.timings else _CYCLES_TO_MOVE
    return layer_cycles(plan) + moved + _CYCLES_FOR_A_TURN * turns + _CYCLES_IN_PLAIN_C * plain
