"""Gives offsets to blocks, so that no two are in the same place at the same time.

An order of the blocks decides their offsets, by one of two rules. The search changes the order, by promoting blocks
that stick out. It is bounded by work and not by time, so that its result is reproducible.
"""

from __future__ import annotations

import heapq
import math
import random
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

_WORK = 6_000_000
"""How many neighbours a search may look at in all. It gets that many if it is `_FAR` or more above the bound."""
_FAR = 0.1
_ROUNDS_PER_BLOCK = 12
_MOST_PAIRS = 1_000_000
"""Of blocks that are live together. A search takes time and memory for each."""


@dataclass(eq=False)
class MemoryBlock:
    size: int
    first: int
    last: int
    overlap_distances: dict[MemoryBlock, int] = field(default_factory=dict)
    """Blocks that this one may overlap, if it starts at least this much lower."""


def live_sizes(blocks: Sequence[MemoryBlock]) -> list[int]:
    """The bytes that each tick needs, which bound any placement from below. Ticks must be small numbers."""
    changes = [0] * (max((block.last for block in blocks), default=0) + 2)
    for block in blocks:
        changes[block.first] += block.size
        changes[block.last + 1] -= block.size
        if block.overlap_distances:
            operands = [(other.size, distance) for other, distance in block.overlap_distances.items()]
            shared = overlap(block.size, operands)
            changes[block.first] -= shared
            changes[min(other.last for other in block.overlap_distances) + 1] += shared
    return list(accumulate(changes))[:-1]


def overlap(size: int, operands: Sequence[tuple[int, int]]) -> int:
    """The most bytes that a result can share with operands, given the size of each and the overlap distance to it."""
    return max(0, min(size, size - min(distance for _, distance in operands), sum(other for other, _ in operands)))


def place(blocks: Sequence[MemoryBlock], effort: float = 1) -> dict[MemoryBlock, int]:
    if _pairs(blocks) > _MOST_PAIRS:
        return _place_by_size(blocks)
    problem = _Problem([block for block in blocks if block.size])
    return dict.fromkeys(blocks, 0) | dict(zip(problem.blocks, problem.search(int(_WORK * effort)), strict=True))


def place_in_order(blocks: Sequence[MemoryBlock], capacity: int) -> dict[MemoryBlock, int]:
    """Takes the blocks as they come, and leaves out those that no longer fit."""
    offsets = _Problem(blocks).first_fit(range(len(blocks)), capacity)
    return {block: offset for block, offset in zip(blocks, offsets, strict=True) if offset >= 0}


def _pairs(blocks: Sequence[MemoryBlock]) -> int:
    lasts = sorted(block.last for block in blocks)
    return math.comb(len(blocks), 2) - sum(bisect_left(lasts, block.first) for block in blocks)


def _place_by_size(blocks: Sequence[MemoryBlock]) -> dict[MemoryBlock, int]:
    """As its life begins, a block takes the place of a dead one of its size, or else a new place on top."""
    places: dict[int, list[tuple[int, int]]] = defaultdict(list)  # for each size, a heap of (last tick, offset)
    offsets, top = {}, 0
    for block in sorted(blocks, key=lambda block: block.first):
        heap = places[block.size]
        if heap and heap[0][0] < block.first:
            offsets[block] = heapq.heappop(heap)[1]
        else:
            offsets[block], top = top, top + block.size
        heapq.heappush(heap, (block.last, offsets[block]))
    return offsets


_Rule = Callable[[Sequence[int]], list[int]]
_FIRST_WEIGHTS: tuple[Callable[[MemoryBlock], float], ...] = (
    lambda block: block.size + 1 - 1 / (block.last + 2),  # of equals the later, so that results lie below operands
    lambda block: (block.last - block.first + 1) * math.sqrt(block.size),
    lambda block: block.size * (block.last - block.first + 1),
    lambda block: block.last + 1,
)


class _Problem:
    def __init__(self, blocks: Sequence[MemoryBlock]) -> None:
        self.blocks = blocks
        self.sizes = [block.size for block in blocks]
        self.neighbours: list[list[tuple[int, int, int]]] = [[] for _ in blocks]
        """For each block, those that are live with it: which, how far above it must start, and how far below."""
        live: list[int] = []
        for i in sorted(range(len(blocks)), key=lambda i: blocks[i].first):
            block = blocks[i]
            live = [j for j in live if blocks[j].last >= block.first]
            for j in live:
                above = block.overlap_distances.get(blocks[j], block.size)
                below = blocks[j].overlap_distances.get(block, blocks[j].size)
                self.neighbours[i].append((j, above, below))
                self.neighbours[j].append((i, below, above))
            live.append(i)

    def first_fit(self, order: Sequence[int], capacity: float = math.inf) -> list[int]:
        """Each block in turn goes to the lowest place that is free. One that passes `capacity` gets -1."""
        offsets = [-1] * len(self.blocks)
        for i in order:
            offset = 0
            barred = [(at - above, at + below) for j, above, below in self.neighbours[i] if (at := offsets[j]) >= 0]
            for low, high in sorted(barred):
                if offset <= low:
                    break
                if offset < high:
                    offset = high
            offsets[i] = offset if offset + self.sizes[i] <= capacity else -1
        return offsets

    def lowest_first(self, order: Sequence[int]) -> list[int]:
        """Builds from the bottom up: of the blocks that could lie lowest, the first in the order goes next."""
        floors, done = [0] * len(self.blocks), [False] * len(self.blocks)
        queue = [(0, rank, i) for rank, i in enumerate(order)]
        while queue:
            floor, rank, i = queue[0]
            if floor < floors[i]:
                heapq.heapreplace(queue, (floors[i], rank, i))
                continue
            heapq.heappop(queue)
            done[i] = True
            for j, above, _ in self.neighbours[i]:
                if not done[j] and floors[j] < floor + above:
                    floors[j] = floor + above
        return floors

    def search(self, work: int) -> list[int]:
        """Races a walk for each rule and first order, and drops the worse half of them again and again."""
        bound, walks = max(live_sizes(self.blocks)), []
        for weight in _FIRST_WEIGHTS:
            for rule in (self.first_fit, self.lowest_first):
                walks.append(_Walk(rule, [weight(block) for block in self.blocks], self.sizes, bound))
                if walks[-1].least_height <= bound:
                    return walks[-1].best

        work_a_round = sum(map(len, self.neighbours)) + 30 * len(self.blocks)
        rounds = min(work // work_a_round, _ROUNDS_PER_BLOCK * len(self.blocks))
        for spent in range(rounds):
            if spent % len(walks) == 0:
                walks.sort(key=lambda walk: walk.least_height)
                if spent >= rounds * (walks[0].least_height - bound) / (bound * _FAR):
                    break
            racing = max(2, len(walks) >> (6 * spent // rounds))
            walks[spent % racing].advance()
        return min(walks, key=lambda walk: walk.least_height).best


class _Walk:
    """Heavier blocks go first, and a block gets heavier each time that it ends above the bound."""

    def __init__(self, rule: _Rule, weights: list[float], sizes: Sequence[int], bound: int) -> None:
        self._rule, self._weights, self._sizes, self._bound = rule, weights, sizes, bound
        self._chance = random.Random(0).random
        self.best: list[int] = []
        self.least_height = math.inf
        self.advance()

    def advance(self) -> None:
        offsets = self._rule(sorted(range(len(self._sizes)), key=self._weights.__getitem__, reverse=True))
        tops = [offset + size for offset, size in zip(offsets, self._sizes, strict=True)]
        if max(tops, default=0) < self.least_height:
            self.best, self.least_height = offsets, max(tops, default=0)
        for i, top in enumerate(tops):
            self._weights[i] *= 1 + 1.5 * self._chance() * (top > self._bound)
