"""Holds each step of the C to the numpy meaning of its node, on the operands that the C itself gave it.

No error is carried from one step to the next. So integers must be equal, each float has only the tolerance that the
rounding of its own terms needs, and nothing that happens later can hide a wrong step.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aot.compiler import Compilation
from aot.emit.taps import Tap, taps_of
from aot.harness.devices import Answer, Shown
from aot.harness.verify.answers import agree, answer_of, in_numpy, is_rounding
from aot.harness.verify.metrics import EXACT, OwnSize, Tolerance
from aot.ir import Array, Graph, Node, Value
from aot.ir.graph import producers
from aot.lowering.demands import Demand
from aot.lowering.program import Call, Step
from aot.memory.steps import Pace, Rolling, bodies
from aot.reference import RunError, check_sizes, evaluate_expr, run_node
from aot.reference.control import run_regions
from aot.reference.rounding import Accuracy, bounds, is_exact

_ACCURACY = Accuracy(margin=16)
"""Winograd's method and vector maths trade a few bits for speed."""


@dataclass
class WrongStepError(Exception):
    step: int | None
    """None if every step is right, and yet the call's result is not what they made."""
    problem: str


class Steps:
    """Checks one call after another, and remembers which steps they have put to the test."""

    def __init__(self, compilation: Compilation, tolerance: Tolerance) -> None:
        self._plan = compilation.plan
        self._tolerance = tolerance
        self._numbers = {call: number for number, call in enumerate(self._plan.calls)}
        self._shown: Shown = {}
        self._first_elements: dict[int, bytes] = {}
        self._varied: set[int] = set()
        self.all_equal = True
        """Whether every result so far has had the reference's very value."""

    @property
    def checked(self) -> int:
        return len(self._first_elements)

    @property
    def idle(self) -> list[int]:
        """The steps that have not run, or have filled a tensor with one number that other inputs might change."""
        return [
            number
            for call, number in self._numbers.items()
            if number not in self._varied and any(not value.static for value in call.values.values())
        ]

    def check(self, arguments: Sequence[Array], answer: Answer, shown: Shown) -> None:
        """Raises WrongStepError."""
        program, self._shown = self._plan.program, shown
        values = _Values(program.graph, arguments)
        try:
            check_sizes(program.model, arguments)
            self._run(program.steps, values)
            made = answer_of(program.model, values.read_all(program.graph.outputs))
        except RunError as error:
            made = Answer(status=error.status)
        if made.status != answer.status:
            raise WrongStepError(None, f"the C returned {answer.status}, and should have returned {made.status}")
        tolerance = EXACT if values.are_exact(program.graph.outputs) else self._tolerance
        ports = (*program.model.outputs, *program.model.states)
        for port, got, wanted in zip(ports, answer.arrays, made.arrays, strict=False):
            if not tolerance.agree([got], [wanted]):
                raise WrongStepError(None, f"after the call, {port.name!r} does not hold what its steps made")

    def ends_right(self, arguments: Sequence[Array], answer: Answer) -> bool:
        """For a call whose steps were not seen."""
        expected = in_numpy(self._plan.program.model, self._plan.program.graph, arguments)
        self.all_equal = self.all_equal and agree(answer, expected, EXACT)
        return agree(answer, expected, OwnSize())

    def _run(self, steps: Sequence[Step], values: "_Values") -> None:
        for step in steps:
            if isinstance(step, Call):
                self._call(step, None, values)
            elif isinstance(step, Rolling):
                for call, pace in zip(step.body, step.paces, strict=True):
                    assert isinstance(call, Call)
                    self._call(call, pace, values)
            elif step.node:
                self._control(step.node, bodies(step), values)

    def _control(self, node: Node, steps: Sequence[Sequence[Step]], values: "_Values") -> None:
        operands = values.read_all(node.inputs)
        exact = values.are_exact(node.inputs)

        def run_region(index: int, inputs: Sequence[Array]) -> list[Array]:
            nonlocal exact
            region = node.regions[index]
            inner = _Values(region, inputs, exact=exact, outer=values)
            self._run(steps[index], inner)
            results = inner.read_all(region.outputs)
            exact = exact and inner.are_exact(region.outputs)
            return results

        results = run_regions(node, operands, run_region)
        values.put(node.outputs, results, exact=exact)

    def _call(self, call: Call, pace: Pace | None, values: "_Values") -> None:
        number = self._numbers[call]
        for tap in taps_of(call, pace):
            expected = values.read(tap.value)  # it may end the run, as the C's did before the tap
            pieces = self._shown.get(number, ())
            count = tap.rows or (pace.batches if pace else 1)
            if len(pieces) < count:
                raise WrongStepError(number, "the C should have run this step, and did not finish it")
            actual = _unpacked(tap, [self._shown[number].popleft() for _ in range(count)])
            if demand := call.demands.of(tap.value):
                actual = _completed(actual, expected, demand, values)
            if not EXACT.agree([actual], [expected]):
                self.all_equal = False
                self._check_rounding(number, tap.value, actual, values)
            values.put([tap.value], [actual], exact=True)
            self._note_variety(number, actual)

    def _check_rounding(self, number: int, value: Value, actual: Array, values: "_Values") -> None:
        expected, node = values.read(value), value.node
        if values.are_exact([value]):
            wrong = EXACT.wrong(actual, expected)
        elif node and not node.regions and values.are_exact(node.inputs):
            found = bounds(node, values.read_all(node.inputs), _ACCURACY)[node.outputs.index(value)]
            wrong = ~found.hold(actual)
        else:  # no step showed an operand, so its rounding is not known
            wrong = Tolerance().wrong(actual, expected)
            if wrong.any() and is_rounding([actual], [expected], [value], values.starting_points(), Tolerance()):
                return
        if self._tolerance.is_given and actual.dtype.kind == "f":
            wrong = wrong & self._tolerance.wrong(actual, expected)
        if wrong.any():
            first = tuple(np.argwhere(wrong)[0].tolist())
            count = f"{int(wrong.sum()):,} of its {wrong.size:,} values are wrong"
            raise WrongStepError(
                number, f"{count}: at {list(first)} it gives {actual[first]!s} for {expected[first]!s}"
            )

    def _note_variety(self, number: int, result: Array) -> None:
        if number not in self._varied:
            data = result.tobytes()
            first = self._first_elements.setdefault(number, data[: result.itemsize])
            if data != first * result.size or (result.size == 1 and any(data)):
                self._varied.add(number)


class _Values:
    """Those of one run of a graph. The reference makes any that no step has shown."""

    def __init__(
        self, graph: Graph, inputs: Sequence[Array], *, exact: bool = True, outer: "_Values | None" = None
    ) -> None:
        self._graph, self._inputs, self._outer = graph, graph.inputs, outer
        self._arrays: dict[Value, Array] = {}
        self._estimated: set[Value] = set()
        """Those that the C may have rounded another way."""
        self.put(graph.inputs, inputs, exact=exact)

    def put(self, values: Sequence[Value], arrays: Sequence[Array], *, exact: bool) -> None:
        self._arrays.update(zip(values, arrays, strict=True))
        if exact:
            self._estimated.difference_update(values)
        else:
            self._estimated.update(values)

    def read(self, value: Value) -> Array:
        if value.data is not None:
            return value.data
        for node in producers([value], self._arrays):
            results = run_node(node, self.read_all(node.inputs))
            self.put(node.outputs, results, exact=is_exact(node) and self.are_exact(node.inputs))
        return self._arrays[value]

    def extent(self, value: Value) -> Array:
        """It may be one of a graph around this one."""
        return self._outer.extent(value) if self._outer and value not in self._graph.uses else self.read(value)

    def read_all(self, values: Sequence[Value]) -> list[Array]:
        return list(map(self.read, values))

    def are_exact(self, values: Sequence[Value]) -> bool:
        return self._estimated.isdisjoint(values)

    def starting_points(self) -> dict[Value, Array]:
        return {v: array for v, array in self._arrays.items() if v not in self._estimated or v in self._inputs}


def _completed(actual: Array, expected: Array, demand: Demand, values: _Values) -> Array:
    """With the reference's elements where the step need not have made any."""
    box = [slice(None)] * actual.ndim
    for axis, reach in demand.items():
        box[axis] = slice(
            int(evaluate_expr(reach.formula(actual.shape[axis]), list(map(values.extent, reach.extents))))
        )
    completed = expected.copy()
    completed[tuple(box)] = actual[tuple(box)]
    return completed


def _unpacked(tap: Tap, pieces: Sequence[memoryview]) -> Array:
    """Of a result that a rolling chain shows whole on every turn, the last showing counts."""
    dtype, layout = tap.value.dtype, tap.layout
    strides = [stride * dtype.itemsize for stride in layout.strides]
    kept = pieces if tap.rows else pieces[-1:]
    parts = [np.ndarray(layout.shape, f"u{dtype.itemsize}", piece, tap.bytes_before, strides).ravel() for piece in kept]
    return np.concatenate(parts).view(dtype).reshape(tap.value.shape)
