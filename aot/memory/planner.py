"""Tries plans from the fastest to the smallest, and checks the one that it takes."""

from collections.abc import Sequence
from dataclasses import replace

from aot.lowering import lower
from aot.lowering.program import Program, calls
from aot.memory import limits
from aot.memory.candidates import Candidate, candidates, fastest_plan
from aot.memory.check import check_plan
from aot.memory.plan import Plan
from aot.memory.steps import CopyStart, constants
from aot.options import Options

_WORTH_SLOWING = 0.98
"""A slower plan must need less than this share of a faster one's RAM."""


def plan_memory(program: Program, options: Options) -> Plan:
    """Where a limit or streaming calls for other kernels, the model is lowered again."""
    limits.check_limits(options, program.target)
    if options.optimize == "speed" and options.max_flash is not None and _weights(program) > options.max_flash:
        options = replace(options, optimize="flash")
        program = lower(program.model, options, program.target)
    plan = _smallest(program, options) if options.optimize == "ram" else _fastest(program, options)
    check_plan(plan)
    return replace(plan, notes=_notes(plan, options))


def _fastest(program: Program, options: Options) -> Plan:
    fastest = fastest_plan(program, options)
    if limits.fits(fastest, options):
        return fastest
    options = replace(options, optimize="ram")
    slower = candidates(lower(program.model, options, program.target), options)
    for plan in (plan for each in slower if each.bound <= limits.most_scratch(options) for plan in each.plans):
        if limits.fits(plan, options):
            return plan
    least = min([fastest, *_small_plans(slower)], key=limits.ram)
    if not limits.fits(least, options):  # a bound is only an estimate, and can be a little high
        raise limits.refusal(least, options)
    return least


def _smallest(program: Program, options: Options) -> Plan:
    plans = _small_plans(candidates(program, options))
    if not (fitting := [plan for plan in plans if limits.fits(plan, options)]):
        raise limits.refusal(min(plans, key=limits.ram), options)
    least = min(map(limits.ram, fitting))
    return next(plan for plan in fitting if limits.ram(plan) * _WORTH_SLOWING <= least)


def _small_plans(offered: Sequence[Candidate]) -> list[Plan]:
    """Those that might be the smallest or nearly so, in the order given."""
    tried: list[Candidate] = []
    for candidate in sorted(offered, key=lambda candidate: candidate.bound):
        if all(candidate.bound * _WORTH_SLOWING <= plan.scratch_size for other in tried for plan in other.plans):
            tried.append(candidate)
    return [plan for candidate in offered if candidate in tried for plan in candidate.plans]


def _weights(program: Program) -> int:
    return sum(buffer.size for buffer in constants(program.steps))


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
