"""Chooses which runs of layers to roll. Rolling costs time, so each choice does the least that meets some limit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from aot.lowering.program import Buffer, Call, Program, Step
from aot.memory.aliasing import blocks_for
from aot.memory.liveness import Liveness
from aot.memory.placement import live_sizes, overlap
from aot.memory.rolling import Chain
from aot.memory.steps import accesses
from aot.memory.streaming import staged_size

_LONGEST = 32
_EXTENSIONS = 2500
"""About how many chains of one batch size are weighed, so that long programs get shorter chains."""
_BATCHES = (4, 2, 1)
_PLAIN_COST = 3
"""What a multiply-add in plain C costs beyond one in a tuned kernel."""


@dataclass(frozen=True)
class _Run:
    """Steps `start` up to `stop`: one as it is, or several rolled."""

    start: int
    stop: int
    batch: int
    least: int
    """The bytes that it needs if results overlap operands as far as they may."""
    most: int
    """And if they do not overlap. Overlaps slide each result lower, so a placement cannot always have them all."""
    cost: float = 0
    """A guess at the time that rolling adds, in multiply-adds. Kernels lose less on taller batches."""


@dataclass(frozen=True)
class Choice:
    runs: tuple[_Run, ...]

    @property
    def bound(self) -> int:
        return max(run.least for run in self.runs)

    @property
    def cost(self) -> float:
        return sum(run.cost for run in self.runs)


class Chains:
    def __init__(self, program: Program, liveness: Liveness, most_weights: int | None) -> None:
        self._program, self._most_weights = program, most_weights
        steps = program.steps
        self._first: dict[Buffer, int] = {buffer: -1 for buffer in program.inputs if buffer in liveness.lives}
        self._last: dict[Buffer, int] = {}
        self._born: list[list[Buffer]] = [[] for _ in steps]
        for k, step in enumerate(steps):
            for buffer in (tensor.buffer for tensor, _ in accesses(step) if tensor.buffer in liveness.lives):
                self._last[buffer] = k if buffer.kind in ("scratch", "input") else len(steps)
                if buffer not in self._first:
                    self._first[buffer] = k
                    self._born[k].append(buffer)
        changes = [0] * (len(steps) + 2)
        for buffer, last in self._last.items():
            changes[self._first[buffer] + 1] += buffer.size
            changes[last + 1] -= buffer.size
        self._entering = list(accumulate(changes))

        blocks = list(dict.fromkeys(blocks_for(liveness).values()))
        least, most = live_sizes(blocks), live_sizes([replace(block, leads={}) for block in blocks])
        self._peak = max(most)
        self._longest = max(4, min(_LONGEST, _EXTENSIONS // (len(steps) + 1)))
        self._runs: list[_Run] = []
        for k, step in enumerate(steps):
            ticks = slice(liveness.ticks[step].first, liveness.ticks[step].last + 1)
            self._runs.append(_Run(k, k + 1, 0, max(least[ticks], default=0), max(most[ticks], default=0)))
            self._runs += [run for batch in _BATCHES for run in self._rolled_from(k, batch)]

    def choices(self) -> list[Choice]:
        """The cheapest first. Limits go up in steps from the least that is possible, until nothing needs rolling."""
        found: dict[Choice, None] = {}
        for measure in ("least", "most"):
            lowest = [0] + [2**63] * len(self._program.steps)
            for run in self._runs:
                lowest[run.stop] = min(lowest[run.stop], max(lowest[run.start], getattr(run, measure)))
            whole = max((getattr(run, measure) for run in self._runs if not run.batch), default=0)
            limit, growth = lowest[-1], 0.02
            while limit < whole:
                found[self._cheapest([run for run in self._runs if getattr(run, measure) <= limit])] = None
                limit, growth = int(limit * (1 + growth)) + 1, min(2 * growth, 0.1)
        return sorted(found, key=lambda choice: choice.cost)

    def rolled(self, choice: Choice) -> Program:
        steps: list[Step] = []
        for run in choice.runs:
            part, chain = self._program.steps[run.start : run.stop], Chain(run.batch)
            rolls = run.batch and all(map(chain.extend, part))
            steps += chain.rolled(self._private(run.start, run.stop)) if rolls else part
        return replace(self._program, steps=steps)

    def _cheapest(self, runs: Sequence[_Run]) -> Choice:
        best: dict[int, tuple[float, _Run | None]] = {0: (0, None)}
        for run in runs:
            if run.start in best and (run.stop not in best or best[run.start][0] + run.cost < best[run.stop][0]):
                best[run.stop] = best[run.start][0] + run.cost, run
        path, stop = [], len(self._program.steps)
        while last := best[stop][1]:
            path.append(last)
            stop = last.start
        return Choice(tuple(reversed(path)))

    def _private(self, start: int, stop: int) -> set[Buffer]:
        return {buffer for born in self._born[start:stop] for buffer in born if self._last[buffer] < stop}

    def _rolled_from(self, start: int, batch: int) -> Iterator[_Run]:
        chain, steps = Chain(batch), self._program.steps
        temporaries: dict[Buffer, None] = {}
        operands: dict[Buffer, None] = {}
        most_temporary, cost = 0, 0.0
        for stop, call in enumerate(steps[start : start + self._longest], start + 1):
            if not isinstance(call, Call) or not chain.extend(call):
                return
            if self._most_weights is not None and staged_size(chain.calls) > self._most_weights:
                return
            if chain.ending:  # plain C, with neither the working space nor the speed of the whole kernel
                temporaries |= {call.operands[name].buffer: None for name in call.temporaries}
                call = chain.ending.add
                cost += _PLAIN_COST * call.macs
            own = [call.operands[name].buffer for name in call.temporaries]
            temporaries |= dict.fromkeys(own)
            operands |= {x.buffer: None for x in call.operands.values() if self._first.get(x.buffer, start) < start}
            most_temporary = max(most_temporary, sum(buffer.size for buffer in own))
            cost += (call.macs + call.operands["y"].layout.size) / (4 * batch)
            if not (rings := chain.rings(self._private(start, stop))):
                continue
            whole = [b for born in self._born[start:stop] for b in born if b not in rings and b not in temporaries]
            size = self._entering[start] + most_temporary + sum(chain.ring_size(*ring) for ring in rings.items())
            if size >= self._peak:  # and a longer chain needs more still
                return
            size += sum(buffer.size for buffer in whole) + (call.operands["y"].buffer.size if chain.ending else 0)
            leads = [(y, x, chain.lead(y, x)) for y in whole for x in operands if self._last[x] < stop]
            saving = max((overlap(y.size, [(x.size, lead)]) for y, x, lead in leads if lead is not None), default=0)
            yield _Run(start, stop, batch, size - saving, size, cost)
