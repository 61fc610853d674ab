"""Which bytes a step shows to `MODEL_STEP_TAP`, and how its results lie in them."""

from dataclasses import dataclass, replace

from aot.ir import Value
from aot.ir.strided import Strided
from aot.lowering.program import Call
from aot.memory.steps import Pace


@dataclass(frozen=True)
class Tap:
    """A result is shown as the bytes that it spans: all at once, or in a rolling chain row by row."""

    operand: str
    value: Value
    layout: Strided
    """Of the elements in the bytes that are shown."""
    rows: int | None = None

    @property
    def size(self) -> int:
        return self.layout.span[1] * self.value.dtype.itemsize

    @property
    def bytes_before(self) -> int:
        """The bytes before element 0, where strides are negative."""
        return self.layout.offset * self.value.dtype.itemsize


def taps_of(call: Call, pace: Pace | None) -> list[Tap]:
    taps = []
    for operand, value in call.values.items():
        layout = replace(call.operands[operand].layout, offset=0)
        rows = pace.rows if pace and layout.shape[:2] == (1, pace.rows) else None
        if rows:
            layout = layout.sliced(1, 0, 1)
        taps.append(Tap(operand, value, replace(layout, offset=-layout.span[0]), rows))
    return taps
