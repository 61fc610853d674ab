"""What the first calls of a stream do differently. They are counted, and the count stops once it no longer matters."""

from aot import ops
from aot.ir import Value, constant, placeholder
from aot.ir.expr import call, clamp, where
from aot.ir.types import I32
from aot.passes.layouts import reshaped
from aot.rounding import ceil_div
from aot.state import StateVariable


class Start:
    """Frames are numbered here from the start of the signal, as they are at the first call."""

    def __init__(self) -> None:
        self._calls = placeholder(I32, (1,), "calls so far")
        self._last_counted = 0

    def variables(self) -> list[StateVariable]:
        if not self._last_counted:
            return []
        with ops.standing_for(["the count of calls"]):
            counted = ops.compute(lambda calls: call("min", calls, self._last_counted - 1) + 1, self._calls)
        return [StateVariable.of(self._calls, counted)]

    def positions(self, frames: range, step: int, until: int) -> Value:
        """Where the frames are at the present call. They stop once all have reached `until`."""
        self._last_counted = max(self._last_counted, ceil_div(until - frames.start, step), 1)
        return ops.compute(lambda calls, first: first + calls * step, self._calls, constant(frames, I32))

    def until(self, position: int, early: Value, later: Value, axis: int, frames: range, step: int) -> Value:
        """`early` for the frames that are before a position, and `later` for the others."""
        if frames.start >= position:
            return later
        positions = reshaped(self.positions(frames, step, position), (len(frames), *[1] * (later.rank - axis - 1)))
        return ops.compute(lambda at, x, y: where(at < position, x, y), positions, early, later)

    def padded(self, x: Value, axis: int, frames: range, step: int, fill: Value) -> Value:
        return self.until(0, fill, x, axis, frames, step)

    def table_frames(self, table: Value, axis: int, frames: range, step: int) -> Value:
        """The table's frame at each position, or the nearest that it has."""
        last = table.shape[axis] - 1
        index = ops.compute(lambda position: clamp(position, 0, last), self.positions(frames, step, last))
        return ops.gather(table, index, axis)

    def copied(self, sources: Value, x: Value, axis: int, frames: range, step: int) -> Value:
        """The frames at the positions `sources`, of an `x` that has `frames`."""
        first = self.positions(frames[:1], step, frames.start)
        index = ops.compute(lambda source, start: clamp(source - start, 0, len(frames) - 1), sources, first)
        return ops.gather(x, index, axis)

    def from_call(self, first: int, before: Value, after: Value) -> Value:
        if first <= 0:
            return after
        calls = reshaped(self.positions(range(1), 1, first), ())
        return ops.compute(lambda count, x, y: where(count < first, x, y), calls, before, after)
