"""The result of planning."""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from aot.lowering.program import Buffer, Call, Program, calls
from aot.memory.steps import Rolling
from aot.rounding import round_up


@dataclass(frozen=True)
class Arena:
    """The scratch buffer in one memory."""

    name: str
    size: int
    section: str | None = None


@dataclass(frozen=True)
class Slot:
    """Where a buffer is, and the numbers of the first and last steps that need it there."""

    arena: int
    offset: int
    first: int
    last: int
    outlives: bool = False
    """Whether it is needed after its last step: by the next trip of a loop, or by the caller."""


@dataclass(frozen=True)
class Plan:
    program: Program
    arenas: list[Arena]
    align: int
    slots: dict[Buffer, Slot]
    notes: tuple[str, ...] = ()
    marks_start: bool = False
    """Whether the state ends in a byte that is zero until a run has copied the first state from the weights."""

    @cached_property
    def calls(self) -> list[Call]:
        """A step's number is its place in this list."""
        return list(calls(self.program.steps))

    @cached_property
    def rolled(self) -> set[Call]:
        """The calls that run a few rows at a time."""
        return set(calls([step for step in self.program.steps if isinstance(step, Rolling)]))

    @property
    def scratch_size(self) -> int:
        return sum(arena.size for arena in self.arenas)

    @cached_property
    def state_offsets(self) -> list[int]:
        sizes = [round_up(buffer.size, self.align) for buffer in self.program.states]
        return list(accumulate(sizes, initial=0))[:-1]

    @property
    def state_size(self) -> int:
        states = self.program.states
        return max(1, self.state_offsets[-1] + states[-1].size + self.marks_start) if states else 0

    @cached_property
    def live(self) -> list[list[Buffer]]:
        """The buffers in scratch that each step needs kept."""
        live: list[list[Buffer]] = [[] for _ in range(max(1, len(self.calls)))]
        for buffer, slot in self.slots.items():
            for buffers in live[slot.first : slot.last + 1]:
                buffers.append(buffer)
        return live

    @cached_property
    def live_bytes(self) -> list[int]:
        """How much of scratch each step needs. Bytes that two buffers share count once."""
        bases = list(accumulate((arena.size for arena in self.arenas), initial=0))
        starts = np.array([bases[slot.arena] + slot.offset for slot in self.slots.values()], np.int64)
        ends = starts + np.array([buffer.size for buffer in self.slots], np.int64)
        edges = np.union1d(starts, ends)
        changes: list[list[tuple[slice, int]]] = [[] for _ in range(max(1, len(self.calls)) + 1)]
        for slot, low, high in zip(self.slots.values(), *np.searchsorted(edges, [starts, ends]), strict=True):
            changes[slot.first].append((slice(low, high), 1))
            changes[slot.last + 1].append((slice(low, high), -1))
        widths, totals = np.diff(edges), []
        users = np.zeros_like(widths)
        for changed in changes[:-1]:
            for stretches, change in changed:
                users[stretches] += change
            totals.append(int(widths @ (users > 0)))
        return totals

    def kept_after(self, step: int) -> list[Buffer]:
        return [buffer for buffer in self.live[step] if self.slots[buffer].last > step or self.slots[buffer].outlives]

    def gaps(self, buffers: list[Buffer]) -> list[tuple[int, int, int]]:
        """The arena, offset and size of each stretch of scratch that holds none of `buffers`."""
        taken = [(self.slots[buffer].arena, self.slots[buffer].offset, buffer.size) for buffer in buffers]
        ends = [(index, arena.size, 0) for index, arena in enumerate(self.arenas)]
        gaps, reached = [], [0] * len(self.arenas)
        for arena, offset, size in sorted(taken + ends):
            if offset > reached[arena]:
                gaps.append((arena, reached[arena], offset - reached[arena]))
            reached[arena] = max(reached[arena], offset + size)
        return gaps
