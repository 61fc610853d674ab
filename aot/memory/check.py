"""Checks a plan by replaying it: a read must find its buffer written, and no other buffer written over it since.

It shares nothing with the planner but the plan, and trusts only what kernels declare.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Generic, TypeVar

from aot.lowering.program import Branch, Buffer, Call, Counter, Repeat, Step, Tensor
from aot.memory.plan import Plan
from aot.memory.steps import Rolling, accesses

ByteRange = tuple[int, int]
_Mark = TypeVar("_Mark")


class PlanError(AssertionError):
    """A fault in the planner, and never in the model."""


def check_plan(plan: Plan) -> None:
    for buffer, slot in plan.slots.items():
        if slot.offset < 0 or slot.offset + buffer.size > plan.arenas[slot.arena].size or slot.offset % buffer.align:
            raise PlanError(f"{_name(buffer)} is misaligned or outside its arena")
    _Replay(plan).check()


class _Bytes(Generic[_Mark]):
    """The mark that each byte of an arena was last given."""

    def __init__(self) -> None:
        self._starts = [0]
        self._marks: list[_Mark | None] = [None]

    def marked(self, span: ByteRange) -> Iterator[tuple[ByteRange, _Mark]]:
        low, high = span
        first, stop = bisect_right(self._starts, low) - 1, bisect_left(self._starts, high)
        edges = [low, *self._starts[first + 1 : stop], high]
        for k, mark in enumerate(self._marks[first:stop]):
            if mark is not None:
                yield (edges[k], edges[k + 1]), mark

    def mark(self, span: ByteRange, mark: _Mark) -> None:
        first, stop = bisect_left(self._starts, span[0]), bisect_right(self._starts, span[1])
        self._starts[first:stop], self._marks[first:stop] = span, [mark, self._marks[stop - 1]]


class _Replay:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._owners = [_Bytes[Buffer]() for _ in plan.arenas]
        self._losses: dict[Buffer, _Bytes[str]] = {}
        """For each buffer that has been written, the bytes that others took from it, and how.

        Writing them again does not mend them, as a tensor with strides fills only some of its span.
        """
        self._trips: dict[Counter, int] = {}

    def check(self) -> None:
        program = self._plan.program
        for buffer in program.inputs:
            self._write(buffer, (0, buffer.size), "the caller")
        self._run(program.steps)
        for buffer in (*program.outputs, *program.extents):
            self._read(buffer, (0, buffer.size))

    def _may_overwrite(self, call: Call, operand: Buffer) -> bool:
        """Whether `y` lies where the kernel is done with the operand's bytes before it writes them."""
        y, slots = call.operands.get("y"), self._plan.slots
        if call.takes_rows or not y or y.buffer not in slots or operand not in slots:
            return False
        distances = {k: self._address(x) - self._address(y) for k, x in call.operands.items() if x.buffer is operand}
        return all(
            (name in call.in_place and distance == 0)
            or (name in call.overlap_distances and distance >= call.overlap_distances[name])
            for name, distance in distances.items()
        )

    def _address(self, tensor: Tensor) -> int:
        return self._plan.slots[tensor.buffer].offset + tensor.layout.offset * tensor.dtype.itemsize

    def _run(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Call):
                self._call(step, {name: [self._span(tensor)] for name, tensor in step.operands.items()})
            elif isinstance(step, Rolling):
                self._roll(step)
            elif isinstance(step, Branch):
                self._read(step.condition.buffer, self._span(step.condition))
                self._run([*step.then, *step.otherwise])
            else:
                self._repeat(step)

    def _repeat(self, loop: Repeat) -> None:
        """One trip stands for all. It starts with the rows that earlier ones wrote, and leaves what the next reads."""
        self._trips |= {loop.counter: loop.trips}
        touched = list(accesses(loop))
        from_before = [tensor.buffer for tensor, written in touched if not written and tensor.buffer in self._losses]
        if loop.go:
            self._read(loop.go.buffer, self._span(loop.go))
        for tensor, written in touched:
            if written and loop.counter in dict(tensor.moves):
                self._write(tensor.buffer, (0, tensor.buffer.size), "an earlier trip")
        self._run(loop.body)
        for buffer in from_before:
            self._read(buffer, (0, buffer.size))

    def _roll(self, chain: Rolling) -> None:
        stages = [(call, pace) for call, pace in zip(chain.body, chain.paces, strict=True) if isinstance(call, Call)]
        held: dict[Call, dict[int, int]] = {call: {} for call, _ in stages}  # the row in each place of its result
        writers = defaultdict(list)
        for call, _ in stages:
            writers[call.operands["y"].buffer].append(call)
        places = {call: self._places(call, reads) for (call, _), reads in zip(stages, chain.reads, strict=True)}
        turns = [(p.delay + k * p.period, n, k * p.batch) for n, (_, p) in enumerate(stages) for k in range(p.batches)]
        for turn, number, first in sorted(turns):
            (call, pace), windows = stages[number], chain.reads[number]
            if not 0 <= turn < chain.trips:
                raise PlanError(f"{call.label} never makes row {first}")
            rows = {"y": list(range(first, min(first + pace.batch, pace.rows)))}
            for name, window in windows.items():
                sources = {window.source(row, tap) for row in rows["y"] for tap in range(window.size)}
                rows[name] = sorted(row for row in sources if 0 <= row < call.operands[name].shape[1])
            for name, x in call.operands.items():
                for writer in writers[x.buffer] if name != "y" else ():
                    if name not in rows or any(held[writer].get(_place(x, row)) != row for row in rows[name]):
                        raise PlanError(f"{call.label} reads rows of {_name(x.buffer)} that are not there")
            held[call].update({_place(call.operands["y"], row): row for row in rows["y"]})
            self._call(call, {k: _spans(places[call][k], rows.get(k)) for k in places[call]})

    def _places(self, call: Call, reads: Container[str]) -> dict[str, list[ByteRange]]:
        """For each operand in scratch, where each of its rows is kept, or else where it is as a whole."""
        places = {}
        for name, x in call.operands.items():
            rows = range(min(x.ring or x.shape[1], x.shape[1])) if name == "y" or name in reads else [None]
            spans = [self._span(x, row) for row in rows]
            if x.buffer in self._plan.slots:
                places[name] = spans
        return places

    def _call(self, call: Call, spans: dict[str, list[ByteRange]]) -> None:
        """A kernel reads and writes in any order, so its operands are checked after its writes."""
        uses = [(name, call.operands[name].buffer, span) for name in spans for span in spans[name]]
        written, writer = (*call.writes, *call.temporaries), f"{call.label} ({', '.join(call.origin)})"
        for name, buffer, span in uses:
            if name in written and name != "y":
                self._write(buffer, span, writer)
        for name, buffer, span in uses:
            if name not in written:
                self._read(buffer, span)
        for name, buffer, span in uses:
            if name in written and name == "y":
                self._write(buffer, span, writer)
        for _, buffer, span in uses:
            if not self._may_overwrite(call, buffer):
                self._read(buffer, span)
        for name in call.temporaries:
            self._losses.pop(call.operands[name].buffer, None)

    def _span(self, tensor: Tensor, row: int | None = None) -> ByteRange:
        layout = tensor.layout if row is None else tensor.layout.sliced(1, _place(tensor, row), 1)
        low, high = layout.span
        if low == high:
            return 0, 0
        for counter, step in tensor.moves:
            reach = step * max(0, self._trips[counter] - 1)
            low, high = low + min(0, reach), high + max(0, reach)
        low, high = low * tensor.dtype.itemsize, high * tensor.dtype.itemsize
        if low < 0 or high > tensor.buffer.size:
            raise PlanError(f"a tensor reaches outside {_name(tensor.buffer)}")
        return low, high

    def _write(self, buffer: Buffer, span: ByteRange, writer: str) -> None:
        if (slot := self._plan.slots.get(buffer)) and span[0] < span[1]:
            owners, span = self._owners[slot.arena], (slot.offset + span[0], slot.offset + span[1])
            for taken, owner in owners.marked(span):
                if owner is not buffer and owner in self._losses:
                    self._losses[owner].mark(taken, f"{writer} writes {_name(buffer)}")
            owners.mark(span, buffer)
            self._losses.setdefault(buffer, _Bytes())

    def _read(self, buffer: Buffer, span: ByteRange) -> None:
        if (slot := self._plan.slots.get(buffer)) and span[0] < span[1]:
            if buffer not in self._losses:
                raise PlanError(f"{_name(buffer)} is read before it is written")
            for _, how in self._losses[buffer].marked((slot.offset + span[0], slot.offset + span[1])):
                raise PlanError(f"{how} over {_name(buffer)}")


def _spans(places: Sequence[ByteRange], rows: Sequence[int] | None) -> list[ByteRange]:
    """Rows that follow each other in memory are one span."""
    spans: list[ByteRange] = []
    for low, high in places if rows is None else sorted(places[row % len(places)] for row in rows):
        spans.append((spans.pop()[0], high) if spans and spans[-1][1] == low else (low, high))
    return spans


def _place(tensor: Tensor, row: int) -> int:
    return row % tensor.ring if tensor.ring else row


def _name(buffer: Buffer) -> str:
    return repr(buffer.name) if buffer.name else f"a {buffer.kind} buffer of {buffer.size} bytes"
