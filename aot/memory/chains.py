"""Chooses which runs of layers to roll. Rolling costs time, so each choice does the least that meets some limit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from operator import attrgetter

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
class _Segment:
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
class Partition:
    segments: tuple[_Segment, ...]

    @property
    def bound(self) -> int:
        return max(segment.least for segment in self.segments)

    @property
    def cost(self) -> float:
        return sum(segment.cost for segment in self.segments)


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
        least, most = live_sizes(blocks), live_sizes([replace(block, overlap_distances={}) for block in blocks])
        self._peak = max(most)
        self._longest = max(4, min(_LONGEST, _EXTENSIONS // (len(steps) + 1)))
        self._segments: list[_Segment] = []
        for k, step in enumerate(steps):
            ticks = slice(liveness.ticks[step].first, liveness.ticks[step].last + 1)
            self._segments.append(_Segment(k, k + 1, 0, max(least[ticks], default=0), max(most[ticks], default=0)))
            self._segments += [segment for batch in _BATCHES for segment in self._rolled_from(k, batch)]

    def choices(self) -> list[Partition]:
        """The cheapest first. Limits go up in steps from the least that is possible, until nothing needs rolling."""
        found: dict[Partition, None] = {}
        for ram in (attrgetter("least"), attrgetter("most")):
            peaks = [0] + [2**63] * len(self._program.steps)  # the lowest with which each step can be reached
            for segment in self._segments:
                peaks[segment.stop] = min(peaks[segment.stop], max(peaks[segment.start], ram(segment)))
            whole_peak = max((ram(segment) for segment in self._segments if not segment.batch), default=0)
            limit, growth = peaks[-1], 0.02
            while limit < whole_peak:
                fitting = [segment for segment in self._segments if ram(segment) <= limit]
                found[self._cheapest(fitting)] = None
                limit = int(limit * (1 + growth)) + 1
                growth = min(2 * growth, 0.1)
        return sorted(found, key=lambda choice: choice.cost)

    def rolled(self, choice: Partition) -> Program:
        steps: list[Step] = []
        for segment in choice.segments:
            part, chain = self._program.steps[segment.start : segment.stop], Chain(segment.batch)
            rolls = segment.batch and all(map(chain.extend, part))
            steps += chain.rolled(self._private(segment.start, segment.stop)) if rolls else part
        return replace(self._program, steps=steps)

    def _cheapest(self, segments: Sequence[_Segment]) -> Partition:
        best: dict[int, tuple[float, _Segment | None]] = {0: (0, None)}
        for segment in segments:
            if segment.start not in best:
                continue
            cost = best[segment.start][0] + segment.cost
            if segment.stop not in best or cost < best[segment.stop][0]:
                best[segment.stop] = cost, segment
        path, stop = [], len(self._program.steps)
        while last := best[stop][1]:
            path.append(last)
            stop = last.start
        return Partition(tuple(reversed(path)))

    def _private(self, start: int, stop: int) -> set[Buffer]:
        return {buffer for born in self._born[start:stop] for buffer in born if self._last[buffer] < stop}

    def _rolled_from(self, start: int, batch: int) -> Iterator[_Segment]:
        chain, steps = Chain(batch), self._program.steps
        temporaries: dict[Buffer, None] = {}
        operands: dict[Buffer, None] = {}
        most_temporary, cost = 0, 0.0
        for stop, call in enumerate(steps[start : start + self._longest], start + 1):
            if not isinstance(call, Call) or not chain.extend(call):
                return
            if self._most_weights is not None and staged_size(chain.calls) > self._most_weights:
                return
            if chain.accumulation:  # plain C, with neither the working space nor the speed of the whole kernel
                temporaries |= {call.operands[name].buffer: None for name in call.temporaries}
                call = chain.accumulation.add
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
            size += sum(buffer.size for buffer in whole) + (call.operands["y"].buffer.size if chain.accumulation else 0)
            pairs = [(y, x) for y in whole for x in operands if self._last[x] < stop]
            saving = max((_shared_bytes(chain, *pair) for pair in pairs), default=0)
            yield _Segment(start, stop, batch, size - saving, size, cost)


def _shared_bytes(chain: Chain, result: Buffer, operand: Buffer) -> int:
    distance = chain.overlap_distance(result, operand)
    return 0 if distance is None else overlap(result.size, [(operand.size, distance)])
