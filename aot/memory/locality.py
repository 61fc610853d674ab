"""Rolls layers for speed: on a big core, images that do not fit the cache go through it a few rows at a time."""

import math
from dataclasses import replace

from aot.lowering.program import Call, Program, Step
from aot.memory.liveness import Liveness
from aot.memory.rolling import Chain
from aot.memory.streaming import staged_size

_LARGE_RESULT = 0.5
"""The share of the cache above which a result is passed on in rows."""
_MOST_WEIGHTS = 0.5
"""The share of the cache that a chain's weights may take, as every batch reads them again."""
_FEWEST_PIXELS = 8
"""In a row. A register tile takes its pixels from one row, and a sequence's rows have only one."""
_BATCH = 2


def depth_first(program: Program, liveness: Liveness, cache: int) -> Program:
    steps: list[Step] = []
    start = 0
    while start < len(program.steps):
        chain = _chain(program.steps, start, cache)
        rings = set()
        if len(chain.calls) > 1:
            first, last = liveness.ticks[chain.calls[0]].first, liveness.ticks[chain.calls[-1]].last
            private = {b for b, life in liveness.lives.items() if first <= life.first and life.last <= last}
            rings = set(chain.rings(private))
        steps += chain.rolled(rings) if rings else [program.steps[start]]
        start += len(chain.calls) if rings else 1
    return replace(program, steps=steps)


def _chain(steps: list[Step], start: int, cache: int) -> Chain:
    """It ends with the first small result. Kernels that need working space do their own blocking."""
    chain = Chain(_BATCH)
    for call in (steps[k] for k in range(start, len(steps))):
        if not isinstance(call, Call) or call.temporaries or not call.row_wise:
            break
        if math.prod(call.operands["y"].shape[2:-1]) < _FEWEST_PIXELS:
            break
        if staged_size([*chain.calls, call]) > _MOST_WEIGHTS * cache or not chain.extend(call):
            break
        if call.operands["y"].buffer.size <= _LARGE_RESULT * cache:
            break
    return chain
