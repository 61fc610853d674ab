"""Checks a plan by replaying it: no write may land on bytes that another buffer has been given and still needs.

It shares nothing with the planner but the plan, and trusts only what kernels declare.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from aot.lowering.program import Branch, Buffer, Call, Counter, Repeat, Step, Tensor
from aot.memory.plan import Plan
from aot.memory.steps import Rolling, accesses

Span = tuple[int, int]


class PlanError(AssertionError):
    """A fault in the planner, and never in the model."""


@dataclass(frozen=True)
class _Use:
    buffer: Buffer
    span: Span
    """In bytes from the start of the arena."""
    since: int


def check_plan(plan: Plan) -> None:
    for buffer, slot in plan.slots.items():
        if slot.offset < 0 or slot.offset + buffer.size > plan.arenas[slot.arena].size or slot.offset % buffer.align:
            raise PlanError(f"{_name(buffer)} is misaligned or outside its arena")
    _Replay(plan).check()


class _Replay:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._calls: list[Call | None] = [None]
        """What happens at each moment."""
        self._written: dict[Buffer, dict[Span, int]] = defaultdict(dict)
        self._writes: dict[int, list[_Use]] = defaultdict(list)
        self._needed_until: dict[_Use, int] = {}
        self._trips: dict[Counter, int] = {}

        program = plan.program
        for buffer in program.inputs:
            self._write(buffer, (0, buffer.size))
        self._run(program.steps)
        self._calls.append(None)
        for buffer in (*program.outputs, *program.extents):
            self._read(buffer, (0, buffer.size))

    def check(self) -> None:
        starting = defaultdict(list)
        for use in self._needed_until:
            starting[use.since].append(use)
        needed: list[_Use] = []
        for now, call in enumerate(self._calls):
            needed = [use for use in needed if self._needed_until[use] >= now] + starting[now]
            for write in self._writes[now]:
                low, high = write.span
                for use in needed:
                    if use.span[0] < high and low < use.span[1] and self._harms(write, use, now):
                        culprit = f"{call.label} ({', '.join(call.origin)})" if call else "the caller"
                        raise PlanError(f"{culprit} writes {_name(write.buffer)} over {_name(use.buffer)}")

    def _harms(self, write: _Use, use: _Use, now: int) -> bool:
        slots, call = self._plan.slots, self._calls[now]
        if write.buffer is use.buffer or slots[write.buffer].arena != slots[use.buffer].arena:
            return False
        y = call and not call.takes_rows and call.operands.get("y")
        if not call or not y or y.buffer is not write.buffer or not use.since < now == self._needed_until[use]:
            return True
        distances = {k: self._address(x) - self._address(y) for k, x in call.operands.items() if x.buffer is use.buffer}
        return not all(
            (name in call.in_place and distance == 0) or (name in call.leads and distance >= call.leads[name])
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
                self._calls.append(None)
                self._read(step.condition.buffer, self._span(step.condition))
                self._run([*step.then, *step.otherwise])
            else:
                self._repeat(step)

    def _repeat(self, loop: Repeat) -> None:
        """One trip stands for all. It starts with the rows that earlier ones wrote, and leaves what the next reads."""
        self._trips |= {loop.counter: loop.trips}
        self._calls.append(None)
        touched = list(accesses(loop))
        from_before = [tensor.buffer for tensor, written in touched if not written and self._written.get(tensor.buffer)]
        for tensor, written in touched:
            if written and loop.counter in dict(tensor.moves):
                self._write(tensor.buffer, (0, tensor.buffer.size))
        self._run(loop.body)
        self._calls.append(None)
        for buffer in from_before:
            self._read(buffer, (0, buffer.size))

    def _roll(self, chain: Rolling) -> None:
        stages = [(call, pace) for call, pace in zip(chain.body, chain.paces, strict=True) if isinstance(call, Call)]
        held: dict[Call, dict[int, int]] = {call: {} for call, _ in stages}  # the row in each place of its result
        writers = defaultdict(list)
        for call, _ in stages:
            writers[call.operands["y"].buffer].append(call)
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
            spans = {k: [self._span(x, row) for row in rows.get(k, [None])] for k, x in call.operands.items()}
            self._call(call, spans)

    def _call(self, call: Call, spans: dict[str, list[Span]]) -> None:
        self._calls.append(call)
        written = (*call.writes, *call.temporaries)
        for name in sorted(spans, key=lambda name: name in written):
            for span in spans[name]:
                (self._write if name in written else self._read)(call.operands[name].buffer, span, name in call.writes)

    def _span(self, tensor: Tensor, row: int | None = None) -> Span:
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

    def _write(self, buffer: Buffer, span: Span, lasts: bool = True) -> None:
        if (slot := self._plan.slots.get(buffer)) and span[0] < span[1]:
            now, span = len(self._calls) - 1, (slot.offset + span[0], slot.offset + span[1])
            self._writes[now].append(_Use(buffer, span, now))
            self._needed_until[_Use(buffer, span, now)] = now
            if lasts:
                self._written[buffer].setdefault(span, now)

    def _read(self, buffer: Buffer, span: Span, _: bool = False) -> None:
        if slot := self._plan.slots.get(buffer):
            for (low, high), since in self._written[buffer].items():
                common = max(low, slot.offset + span[0]), min(high, slot.offset + span[1])
                if common[0] < common[1]:
                    self._needed_until[_Use(buffer, common, since)] = len(self._calls) - 1


def _place(tensor: Tensor, row: int) -> int:
    return row % tensor.ring if tensor.ring else row


def _name(buffer: Buffer) -> str:
    return repr(buffer.name) if buffer.name else f"a {buffer.kind} buffer of {buffer.size} bytes"
