"""Prepares, lowers and plans a model, with ever leaner kernels until it is within the limits."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from aot import ops
from aot.compiler.journal import Journal
from aot.ir import Graph, Model, Port, Value, placeholder
from aot.lowering import lower
from aot.lowering.program import Program, calls
from aot.memory import Plan, finished, limits, plan_memory, plan_to_fit, weight_size
from aot.memory.streaming import staged_size
from aot.memory.tradeoff import estimated_cycles
from aot.options import LeanestOptions, Options
from aot.passes import prepare
from aot.targets import Target


def best_plan(choices: Iterable[Model], target: Target, journal: Journal) -> Plan:
    """That of the first model that fits the limits, or for `--optimize ram` the smallest."""
    options, plans = journal.options, list[Plan]()
    for model in choices:
        state_size = sum(x.nbytes for x in model.graph.inputs[len(model.inputs) :])
        if options.optimize == "ram" and any(limits.ram(plan) <= state_size for plan in plans):
            continue
        plans.append(_plan(model, target, journal))
        if options.optimize != "ram" and limits.fits(plans[-1], options):
            return plans[-1]
    best = min(plans, key=lambda plan: (not limits.fits(plan, options), limits.ram(plan)))
    if not limits.fits(best, options):
        raise limits.refusal(best, options)
    return best


def _plan(model: Model, target: Target, journal: Journal) -> Plan:
    """The best of the first attempt that is within the limits, or else the smallest."""
    options = journal.options
    limits.check_limits(options, target)
    rivals = []
    if options.optimize == "ram" and target.is_microcontroller:
        # Kernels are chosen a layer at a time, and those for speed may happen to fit together better.
        usual = replace(options, optimize="speed", max_ram=None)
        rivals = [finished(plan, usual) for plan in next(_attempts(model, usual, target, journal))]
    too_large: list[Plan] = []
    for plans in _attempts(model, options, target, journal):
        fitting = [finished(plan, options) for plan in plans if limits.fits(plan, options)]
        if fitting := fitting + [plan for plan in rivals if limits.fits(plan, options)]:
            return min(fitting, key=limits.ram if options.optimize == "ram" else estimated_cycles)
        too_large += plans
    return min(too_large + rivals, key=limits.ram)


def _attempts(model: Model, options: Options, target: Target, journal: Journal) -> Iterator[list[Plan]]:
    """With the kernels that were asked for, unless their weights pass the limit, and then with those that save RAM."""

    def planned(planner: Callable[[Program, Options], Plan], program: Program) -> list[Plan]:
        with journal.stage("plan", "planning memory"):
            return [planner(program, options)]

    program = _lowered(model, options, target, journal)
    if (
        options.optimize == "speed"
        and options.max_flash is not None
        and weight_size(program, options) > options.max_flash
    ):
        options = replace(options, optimize="flash")
        program = _lowered(model, options, target, journal)
    yield planned(plan_memory, program)
    if options.optimize == "flash":
        yield planned(plan_to_fit, program)
    if options.optimize != "ram":
        # Rolling the fast kernels often costs less than lean ones do.
        fast = planned(plan_to_fit, program) if options.optimize == "speed" and target.is_microcontroller else []
        options = replace(options, optimize="ram")
        program = _lowered(model, options, target, journal)
        yield planned(plan_to_fit, program) + fast
    if target.is_microcontroller:
        yield planned(plan_to_fit, _lowered(model, LeanestOptions.of(options), target, journal))


def _lowered(model: Model, options: Options, target: Target, journal: Journal) -> Program:
    journal.begin_attempt()
    half = limits.half_size(options, target)
    fits = partial(_fits, options, target, half) if half else None
    graph = prepare(model.graph, options, target, fits, journal.graph_after)
    with journal.stage("lower", "choosing kernels and packing weights"):
        program = lower(replace(model, graph=graph), options, target)
    return replace(program, model=model)


def _fits(options: Options, target: Target, capacity: int, value: Value) -> bool:
    """Lowers the layer that makes a value alone, to see whether its packed weights fit in `capacity` bytes."""
    assert value.node
    inputs = [x if x.static else placeholder(x.dtype, x.shape) for x in value.node.inputs]
    alone = Graph(tuple(x for x in inputs if not x.static), ops.rebuild(value.node, inputs).outputs)
    ports = tuple(Port("", x.type) for x in alone.inputs)
    program = lower(Model(prepare(alone, options, target), ports, (Port("", value.type),)), options, target)
    return all(staged_size([call]) <= capacity for call in calls(program.steps))
