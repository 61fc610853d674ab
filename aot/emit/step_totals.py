"""The self-test adds up the magnitudes of each step's result, as later steps can hide damage from the outputs."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from aot.emit.expressions import c_type
from aot.emit.taps import Tap, taps_of
from aot.ir import Array, Graph, Value
from aot.ir.strided import Strided
from aot.ir.types import is_float, is_narrow
from aot.lowering.program import Call, Step
from aot.memory import Plan
from aot.memory.steps import Pace, Rolling, walk
from aot.reference.rounding import History, magnitude

HEADROOM = 3
"""A few runs with noise show only part of its range."""
_SPARE_STEPS = 16
_RELATIVE_SLACK = 2**-8
_FLOAT_ROUNDING = 2**-23
_LARGEST_TOTAL = 1e30
_TINY = 1e-30


class Summary:
    """What the self-test needs of one run of the reference."""

    def __init__(self, history: History) -> None:
        self.totals: dict[Value, float] = defaultdict(int)
        self.counts: Counter[Value] = Counter()
        self.integers_crc = 0
        for value, array in history:
            self.counts[value] += array.size
            if is_float(value.dtype):
                self.totals[value] += float(magnitude(array).sum())
            else:  # the C's sum wraps too
                sizes = np.abs(array.astype(np.int64)) if value.dtype.kind == "i" else array.astype(np.uint64)
                self.totals[value] += int(sizes.sum(dtype=np.uint64))
                self.integers_crc = zlib.crc32(array.tobytes(), self.integers_crc)


@dataclass(frozen=True)
class Total:
    """The result is `runs` stretches of `length` elements, which start `stride` elements apart."""

    type: str
    runs: int
    stride: int
    length: int
    is_float: bool
    index: int
    """Among the totals of floats, or those of integers."""


class StepTotals:
    def __init__(self, plan: Plan, exact: Summary, noisy: Sequence[Summary]) -> None:
        self.by_tap: dict[tuple[Call, str], Total] = {}
        self.integer_limits: list[tuple[int, int]] = []
        """The least total, and how much more it may be, modulo 2^32."""
        self.float_limits: list[tuple[float, float]] = []
        """The least total and the largest. They are equal for a total that cannot be known, such as NaN."""
        self.steps_in_doubt = any(run.integers_crc != exact.integers_crc for run in noisy)
        """Whether rounding can change any integer on the way."""
        repeats = Counter(value for node in plan.program.graph.all_nodes() for r in node.regions for value in _made(r))
        for call, tap in _taps(plan):
            value, walked = tap.value, _stretches(tap.layout)
            if not walked or value.static or is_narrow(value.dtype) or repeats[value] > 1 or call.demands.of(value):
                continue
            floats = is_float(value.dtype)
            index = len(self.float_limits if floats else self.integer_limits)
            self.by_tap[call, tap.operand] = Total(c_type(value.dtype), *walked, floats, index)
            total, count = exact.totals[value], exact.counts[value]
            slack = HEADROOM * np.max([0, *(abs(run.totals[value] - total) for run in noisy)])
            if floats:
                slack += total * (_RELATIVE_SLACK + count * _FLOAT_ROUNDING) + _TINY
                self.float_limits.append((total - slack, total + slack) if total + slack < _LARGEST_TOTAL else (0, 0))
            else:
                slack = int(slack) + (min(count, _SPARE_STEPS) if self.steps_in_doubt else 0)
                self.integer_limits.append(((int(total) - slack) % 2**32, min(2 * slack, 2**32 - 1)))

    @property
    def types(self) -> dict[str, bool]:
        """The C types that are added up, and whether each is a float."""
        return {total.type: total.is_float for total in self.by_tap.values()}

    @property
    def limits(self) -> tuple[Array, Array]:
        return np.array(self.integer_limits, np.uint32), np.array(self.float_limits, np.float32)


def _made(region: Graph) -> list[Value]:
    return [*region.inputs, *(value for node in region.nodes for value in node.outputs)]


def _taps(plan: Plan) -> Iterator[tuple[Call, Tap]]:
    """Those that show each element once."""
    paces: dict[Step, Pace] = {}
    for step in walk(plan.program.steps):
        if isinstance(step, Rolling):
            paces.update(zip(step.body, step.paces, strict=True))
        elif isinstance(step, Call):
            yield from ((step, tap) for tap in taps_of(step, paces.get(step)) if tap.rows or step not in paces)


def _stretches(layout: Strided) -> tuple[int, int, int] | None:
    """How many, how far apart and how long, if two loops can walk the elements."""
    forwards = Strided(layout.shape, tuple(map(abs, layout.strides)))
    merged = forwards.transposed(forwards.memory_order).merged()
    axes = list(zip(merged.shape, merged.strides, strict=True))
    length = axes.pop()[0] if axes and axes[-1][1] == 1 else 1
    if len(axes) > 1:
        return None
    runs, stride = axes[0] if axes else (1, 0)
    return runs, stride, length
