"""The ways to run a program, from whole tensors to ever more rolling."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from aot.lowering import lower
from aot.lowering.program import Program
from aot.memory.aliasing import bound
from aot.memory.chains import Chains
from aot.memory.lifting import lifted
from aot.memory.limits import half_size
from aot.memory.liveness import Liveness
from aot.memory.memories import laid_out
from aot.memory.order import reordered
from aot.memory.plan import Plan
from aot.memory.streaming import streamed
from aot.memory.tiling import tiled
from aot.options import Options

_SLACKS = (1.25, 1.12, 1.06, 1.0)
"""How far above its bound a program may be left by the moves that are added to it."""


@dataclass(eq=False)
class Candidate:
    program: Program
    options: Options
    bound: int
    """The least scratch that it could need."""
    cost: float = 0
    """About how much time it adds, in multiply-adds."""

    @cached_property
    def plan(self) -> Plan:
        room = half_size(self.options, self.program.target)
        return laid_out(streamed(self.program, room) if room else self.program, self.options)


def whole_tensors(program: Program, options: Options) -> Candidate:
    """With layers split to fit the double buffer, and steps in the order that needs less."""
    if room := half_size(options, program.target):
        program = lower(tiled(program.model, options, program.target, room), options, program.target)
    liveness = Liveness(program, options.io_in_scratch)
    as_given = Candidate(program, options, bound(liveness))
    if options.debug_memory == "no-reuse":
        return as_given
    other = reordered(program, liveness.lives)
    least = bound(Liveness(other, options.io_in_scratch))
    return Candidate(other, options, least) if least < as_given.bound else as_given


def candidates(program: Program, options: Options) -> list[Candidate]:
    """The fastest first."""
    whole = whole_tensors(program, options)
    if options.debug_memory == "no-reuse":
        return [whole]
    chains = Chains(whole.program, Liveness(whole.program, options.io_in_scratch), half_size(options, program.target))
    found = [whole, *(Candidate(chains.rolled(c), options, c.bound, c.cost) for c in chains.choices())]
    return sorted([*found, *(more for each in found for more in _with_moves(each))], key=lambda each: each.cost)


def _with_moves(candidate: Candidate) -> Iterator[Candidate]:
    liveness, seen = Liveness(candidate.program, candidate.options.io_in_scratch), {0}
    for slack in _SLACKS:
        program, moved = lifted(candidate.program, liveness, int(bound(liveness) * slack))
        if moved not in seen:
            seen.add(moved)
            yield Candidate(program, candidate.options, candidate.bound, candidate.cost + moved)
