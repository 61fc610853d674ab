"""Tries plans from the fastest to the smallest, and checks the one that it takes."""

from collections.abc import Sequence
from dataclasses import replace

from aot.lowering.program import Program, calls
from aot.memory import limits
from aot.memory.check import check_plan
from aot.memory.plan import Plan
from aot.memory.schedules import Schedule, fastest_plan, schedules
from aot.memory.steps import CopyStart, constants
from aot.memory.streaming import streamed
from aot.memory.tradeoff import best_tradeoff
from aot.memory.upgrades import upgraded
from aot.options import Options

_WORTH_SLOWING = 0.98
"""A slower plan must need less than this share of a faster one's RAM."""


def plan_memory(program: Program, options: Options) -> Plan:
    """The smallest plan for `--optimize ram`, and else the fastest. It need not be within the limits."""
    if options.optimize == "ram":
        return _checked(_smallest(program, options), options)
    plan = fastest_plan(program, options)
    # A limit on RAM says how much is free to use.
    is_open = options.max_ram is None and not options.memories and options.stream_weights is None
    if is_open and options.optimize == "speed" and program.target.is_microcontroller:
        plan = best_tradeoff(plan, program, options)
    return _checked(plan, options)


def finished(plan: Plan, options: Options) -> Plan:
    """With the best kernels for the RAM that it leaves free."""
    final = upgraded(plan, options)
    return plan if final is plan else _checked(final, options)


def plan_to_fit(program: Program, options: Options) -> Plan:
    """The fastest plan within the limits, or the smallest if there is none."""
    offered = schedules(program, options)
    for plan in (plan for each in offered if each.bound <= limits.most_scratch(options) for plan in each.plans):
        if limits.fits(plan, options):
            return _checked(plan, options)
    # A bound is only an estimate and can be a little high, so this one may yet fit.
    return _checked(min(_small_plans(offered), key=limits.ram), options)


def weight_size(program: Program, options: Options) -> int:
    """The bytes of constants, as they are stored for streaming if there is any."""
    if half := limits.half_size(options, program.target):
        program = streamed(program, half)
    return sum(buffer.size for buffer in constants(program.steps))


def _checked(plan: Plan, options: Options) -> Plan:
    check_plan(plan)
    return replace(plan, notes=_notes(plan, options))


def _smallest(program: Program, options: Options) -> Plan:
    plans = _small_plans(schedules(program, options))
    if not (fitting := [plan for plan in plans if limits.fits(plan, options)]):
        return min(plans, key=limits.ram)
    least = min(map(limits.ram, fitting))
    return next(plan for plan in fitting if limits.ram(plan) * _WORTH_SLOWING <= least)


def _small_plans(offered: Sequence[Schedule]) -> list[Plan]:
    """Those that might be the smallest or nearly so, in the order given."""
    tried: list[Schedule] = []
    for schedule in sorted(offered, key=lambda schedule: schedule.bound):
        if all(schedule.bound * _WORTH_SLOWING <= plan.scratch_size for other in tried for plan in other.plans):
            tried.append(schedule)
    return [plan for schedule in offered if schedule in tried for plan in schedule.plans]


def _notes(plan: Plan, options: Options) -> tuple[str, ...]:
    if options.stream_weights is None:
        return ()
    direct = [call for call in calls(plan.program.steps) if not isinstance(call, CopyStart)]
    if not (size := sum(buffer.size for buffer in constants(direct))):
        return ()
    worst = max(direct, key=lambda call: sum(buffer.size for buffer in constants([call])))
    where = ", ".join(worst.origin) or worst.label
    return (
        f"{size:,} bytes of weights cannot be split to fit --stream-weights and are read in place, as in {where!r}",
    )
