"""The ways to run a program, from whole tensors to ever more rolling."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

from aot.lowering.program import Program
from aot.memory.aliasing import bound
from aot.memory.chains import Chains
from aot.memory.lifting import lifted
from aot.memory.limits import half_size
from aot.memory.liveness import Liveness
from aot.memory.locality import depth_first
from aot.memory.memories import laid_out
from aot.memory.order import reordered
from aot.memory.plan import Plan
from aot.memory.streaming import streamed
from aot.options import Options

_SLACKS = (1.25, 1.12, 1.06, 1.0)
"""How far above its bound a program may be left by the moves that are added to it."""
_EFFORT = 0.1
"""The share of a full placement search that each of many alternatives gets."""


@dataclass(eq=False)
class Schedule:
    """One choice of which layers roll. Its program and plans are made only if they are asked for."""

    program: Callable[[], Program]
    options: Options
    bound: int
    """About the least scratch that it could need."""
    effort: float = _EFFORT

    @cached_property
    def _program(self) -> Program:
        return self.program()

    @cached_property
    def without_moves(self) -> Plan:
        return _plan(self._program, self.options, self.effort)

    @cached_property
    def plans(self) -> list[Plan]:
        """Without moves, then with more and more of them."""
        program, plans, tried = self._program, [self.without_moves], {0}
        liveness = Liveness(program, self.options.io_in_scratch)
        for limit in (int(bound(liveness) * slack) for slack in _SLACKS if self.options.debug_memory != "no-reuse"):
            if limit < plans[-1].scratch_size:
                with_moves, moved = lifted(program, liveness, limit)
                plans += [] if moved in tried else [_plan(with_moves, self.options, _EFFORT)]
                tried.add(moved)
        return plans


def fastest_plan(program: Program, options: Options) -> Plan:
    program, cache = _ordered(program, options), program.target.cache
    alone = options.threads == 1 and options.stream_weights is None and options.debug_memory != "no-reuse"
    if cache and alone and options.optimize == "speed" and not program.target.has_plain_vectors:
        program = depth_first(program, Liveness(program, options.io_in_scratch), cache)
    return _plan(program, options)


def schedules(program: Program, options: Options) -> list[Schedule]:
    """The fastest first."""
    program = _ordered(program, options)
    liveness = Liveness(program, options.io_in_scratch)
    whole = Schedule(lambda: program, options, bound(liveness), effort=1)
    if options.debug_memory == "no-reuse":
        return [whole]
    chains = Chains(program, liveness, half_size(options, program.target))
    return [whole, *(Schedule(partial(chains.rolled, choice), options, choice.bound) for choice in chains.choices())]


def _ordered(program: Program, options: Options) -> Program:
    """With its steps in the order that needs less."""
    if options.debug_memory == "no-reuse":
        return program
    liveness = Liveness(program, options.io_in_scratch)
    other = reordered(program, liveness.lives)
    return other if bound(Liveness(other, options.io_in_scratch)) < bound(liveness) else program


def _plan(program: Program, options: Options, effort: float = 1) -> Plan:
    half = half_size(options, program.target)
    return laid_out(streamed(program, half) if half else program, options, effort)
