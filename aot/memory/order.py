"""Orders steps for a low peak, with a beam search over the sets of steps that can be done first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from aot.lowering.program import Branch, Buffer, Program, Repeat, Step
from aot.memory.aliasing import in_place_pairs, overlap_distances
from aot.memory.placement import overlap
from aot.memory.steps import accesses

_STATES = 3000
"""About how many states a search keeps in all, so that long programs get a narrower beam."""
_WIDEST = 64
_CHOICES = 6
"""How many of the steps that are ready a state tries, earliest first."""


def reordered(program: Program, placed: Container[Buffer]) -> Program:
    """Only buffers that are `placed` count."""
    return replace(program, steps=_order(program.steps, placed))


def _order(steps: Sequence[Step], placed: Container[Buffer]) -> list[Step]:
    inner: list[Step] = []
    for step in steps:
        if isinstance(step, Repeat):
            step = replace(step, body=_order(step.body, placed))
        elif isinstance(step, Branch):
            step = replace(step, then=_order(step.then, placed), otherwise=_order(step.otherwise, placed))
        inner.append(step)
    return [inner[k] for k in _Search(inner, placed).best()]


@dataclass(frozen=True, slots=True)
class _State:
    peak: int
    live: int
    done: int
    """A bit for each step."""
    ready: tuple[int, ...]
    step: int = -1
    previous: _State | None = None


class _Search:
    def __init__(self, steps: Sequence[Step], placed: Container[Buffer]) -> None:
        self._needs = [0] * len(steps)
        self._followers: list[list[int]] = [[] for _ in steps]
        self._users: dict[Buffer, int] = defaultdict(int)
        self._touched: list[list[Buffer]] = []
        self._distances = [overlap_distances(step) | dict.fromkeys(in_place_pairs(step), 0) for step in steps]
        writer: dict[Buffer, int] = {}
        readers: dict[Buffer, list[int]] = defaultdict(list)
        for k, step in enumerate(steps):
            writes: dict[Buffer, bool] = defaultdict(bool)
            for tensor, written in accesses(step):
                writes[tensor.buffer] |= written
            earlier = {writer[buffer] for buffer in writes if buffer in writer}
            for buffer, written in writes.items():
                self._users[buffer] |= 1 << k
                if written:
                    earlier.update(readers.pop(buffer, ()))
                    writer[buffer] = k
                else:
                    readers[buffer].append(k)
            for before in earlier:
                self._needs[k] |= 1 << before
                self._followers[before].append(k)
            self._touched.append([buffer for buffer in writes if buffer in placed])
        self._given = sum(buffer.size for buffer in self._users if buffer.kind == "input" and buffer in placed)

    def best(self) -> list[int]:
        count = len(self._needs)
        start = as_given = _State(0, self._given, 0, tuple(k for k in range(count) if not self._needs[k]))
        for k in range(count):
            as_given = self._after(as_given, k)
        beam, width = [start], max(2, min(_WIDEST, _STATES // (count + 1)))
        for _ in range(count):
            reached: dict[int, _State] = {}
            for state in (self._after(last, k) for last in beam for k in last.ready[:_CHOICES]):
                if state.peak < min(as_given.peak, reached.get(state.done, as_given).peak):
                    reached[state.done] = state
            beam = sorted(reached.values(), key=lambda state: (state.live, state.peak))[:width]
        state, order = beam[0] if beam else as_given, []
        while state.previous:
            order.append(state.step)
            state = state.previous
        return order[::-1]

    def _after(self, state: _State, k: int) -> _State:
        done, users = state.done | 1 << k, self._users
        born = [b for b in self._touched[k] if b.kind != "input" and not users[b] & state.done]
        dead = [b for b in self._touched[k] if b.kind in ("scratch", "input") and users[b] & done == users[b]]
        live = state.live + sum(buffer.size for buffer in born)
        handed_over = [(y, x, distance) for (y, x), distance in self._distances[k].items() if y in born and x in dead]
        during = live - max((overlap(y.size, [(x.size, distance)]) for y, x, distance in handed_over), default=0)
        freed = [follower for follower in self._followers[k] if self._needs[follower] & done == self._needs[follower]]
        ready = tuple(sorted([*(step for step in state.ready if step != k), *freed]))
        return _State(max(state.peak, during), live - sum(buffer.size for buffer in dead), done, ready, k, state)
