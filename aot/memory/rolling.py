"""Times a chain of layers so that each makes its rows as soon as it can, and sizes the rings between them.

Each layer runs at a steady pace, slower than its producer by its stride and later by its window's reach. Nothing is
computed twice, and a ring holds only the rows between its fastest writer and its slowest reader.
"""

import math
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass, replace

import numpy as np

from aot.ir import Array
from aot.ir.window import Window
from aot.lowering.program import Accumulation, Buffer, Call, Counter, Step, Tensor
from aot.memory.steps import Pace, Rolling


@dataclass(frozen=True)
class _Rows:
    """A tensor whose row r lies in the r-th `pitch` bytes of its buffer."""

    count: int
    pitch: int


def _rows_of(tensor: Tensor) -> _Rows | None:
    if len(tensor.shape) < 2 or not tensor.layout.size:
        return None
    low, high = tensor.layout.sliced(1, 0, 1).span
    fits = low >= 0 and high <= tensor.strides[1]
    return _Rows(tensor.shape[1], tensor.strides[1] * tensor.dtype.itemsize) if fits else None


@dataclass(frozen=True)
class _Access:
    """How one stage goes through the rows of a buffer. The arrays have an element for each batch."""

    rows: _Rows
    pace: Pace
    turns: Array
    lowest: Array

    def made_by(self, turns: Array) -> Array:
        batches = np.maximum((turns - self.pace.delay) // self.pace.period + 1, 0)
        return np.asarray(np.minimum(batches * self.pace.batch, self.rows.count))


class Chain:
    """Grows by a call at a time."""

    def __init__(self, batch: int) -> None:
        self.batch = batch
        self.calls: list[Call] = []
        self.accumulation: Accumulation | None = None
        self._paces: list[Pace] = []
        self._periods: dict[Buffer, int] = {}
        self._writers: dict[Buffer, list[_Access]] = defaultdict(list)
        self._readers: dict[Buffer, list[_Access]] = defaultdict(list)
        self._irregular: set[Buffer] = set()
        """Buffers that some stage does not go through row by row."""
        self._held: dict[Buffer, int] = {}

    def extend(self, call: Step) -> bool:
        """Adds a step if it can take its turn with the others. One that sums over rows can only be the last."""
        if not isinstance(call, Call) or self.accumulation:
            return False
        if call.accumulation and not call.row_wise:
            return self._end_with(call.accumulation)
        if not call.row_wise or call.fails or call.writes != ("y",):
            return False
        y, windows = call.operands["y"], {**call.row_wise.reads, "y": Window()}
        operands = {name: x for name, x in call.operands.items() if name not in call.temporaries}
        rows = {name: _rows_of(x) if name in windows else None for name, x in operands.items()}
        if self._readers.get(y.buffer) or sum(x.buffer is y.buffer for x in operands.values()) > 1:
            return False
        written = {call.operands["y"].buffer for call in self.calls}
        if y.buffer in self._irregular or any(x.buffer in written & self._irregular for x in operands.values()):
            return False
        sources = [(name, writer) for name, x in operands.items() for writer in self._writers.get(x.buffer, ())]
        if any(writer.rows != rows[name] for name, writer in sources):
            return False

        pace = self._pace(call, windows, sources)
        batches = np.arange(pace.batches)
        turns = pace.delay + batches * pace.period
        for name, x in operands.items():
            if not (regular := rows[name]):
                self._irregular.add(x.buffer)
                continue
            access = _Access(
                regular,
                pace,
                turns,
                np.maximum(windows[name].source(0, 0) + batches * self.batch * windows[name].stride, 0),
            )
            (self._writers if name == "y" else self._readers)[x.buffer].append(access)
            self._periods.setdefault(x.buffer, max(1, pace.period // windows[name].stride))
            for writer in self._writers.get(x.buffer, ()):
                ahead = int((writer.made_by(turns) - access.lowest).max())
                self._held[x.buffer] = max(self._held.get(x.buffer, 0), ahead, windows[name].reach)
        self.calls.append(call)
        self._paces.append(pace)
        return True

    def _end_with(self, accumulation: Accumulation) -> bool:
        written = {call.operands["y"].buffer for call in self.calls}
        read_whole = {x.buffer for call in (accumulation.start, accumulation.finish) for x in call.operands.values()}
        reads_from_chain = accumulation.add.operands["x"].buffer in written
        if not reads_from_chain or written & read_whole or not self.extend(accumulation.add):
            return False
        self.accumulation = accumulation
        return True

    def _pace(self, call: Call, windows: dict[str, Window], sources: list[tuple[str, _Access]]) -> Pace:
        assert call.row_wise
        periods = [self._periods.get(call.operands[name].buffer, 1) * window.stride for name, window in windows.items()]
        pace = Pace(call.row_wise.rows, self.batch, max(periods), 0)
        batches = np.arange(pace.batches)
        last_rows = np.minimum((batches + 1) * self.batch, pace.rows) - 1
        delay = 0
        for name, writer in sources:
            window = windows[name]
            highest = np.clip(last_rows * window.stride + window.source(0, window.size - 1), 0, writer.rows.count - 1)
            delay = max(delay, int((writer.turns[highest // self.batch] - batches * pace.period).max()))
        return replace(pace, delay=delay)

    def rings(self, private: Container[Buffer]) -> dict[Buffer, int]:
        """How many rows to keep of each buffer that no step outside the chain uses, where that is not all of them."""
        return {b: held for b, held in self._held.items() if b in private and held < self._writers[b][0].rows.count}

    def ring_size(self, buffer: Buffer, ring: int) -> int:
        return ring * self._writers[buffer][0].rows.pitch

    def overlap_distance(self, result: Buffer, operand: Buffer) -> int | None:
        """How far below an operand from outside a result must start, to overwrite only rows that are done with."""
        if not self._writers.get(result) or self._writers.get(operand) or not self._readers.get(operand):
            return None
        if result in self._irregular or operand in self._irregular:
            return None
        return max(
            int((writer.made_by(reader.turns) * writer.rows.pitch - reader.lowest * reader.rows.pitch).max())
            for writer in self._writers[result]
            for reader in self._readers[operand]
        )

    def rolled(self, private: Container[Buffer]) -> list[Step]:
        rolling = self._rolling(private)
        return [self.accumulation.start, rolling, self.accumulation.finish] if self.accumulation else [rolling]

    def _rolling(self, private: Container[Buffer]) -> Rolling:
        rings = self.rings(private)
        shorter = {buffer: replace(buffer, size=self.ring_size(buffer, ring)) for buffer, ring in rings.items()}
        body: list[Step] = []
        reads = []
        for call in self.calls:
            assert call.row_wise
            names = {name: x.buffer for name, x in call.operands.items() if x.buffer in rings}
            stage = call.row_wise.call({name: rings[buffer] for name, buffer in names.items()})
            ringed = {k: replace(stage.operands[k], buffer=shorter[b], ring=rings[b]) for k, b in names.items()}
            body.append(
                replace(stage, operands=stage.operands | ringed, origin=call.origin, in_place=(), overlap_distances={})
            )
            reads.append(call.row_wise.reads)
        unit = math.gcd(*(number for pace in self._paces for number in (pace.period, pace.delay)))
        paces = [replace(pace, period=pace.period // unit, delay=pace.delay // unit) for pace in self._paces]
        pairs = [(y, x) for y in self._writers if y not in rings for x in self._readers]
        distances = {pair: distance for pair in pairs if (distance := self.overlap_distance(*pair)) is not None}
        trips = 1 + max(pace.last_trip for pace in paces)
        return Rolling(Counter(), trips, body, paces=paces, reads=reads, overlap_distances=distances)
