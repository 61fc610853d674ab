"""The steps that planning adds to a program, and what any step touches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from aot.ir.window import Window
from aot.lowering.program import Branch, Buffer, Call, Repeat, Step, Tensor
from aot.rounding import ceil_div


@dataclass(frozen=True)
class Pace:
    """A stage makes its rows in batches: the first on trip `delay`, then one every `period` trips."""

    rows: int
    batch: int
    period: int
    delay: int

    @property
    def batches(self) -> int:
        return ceil_div(self.rows, self.batch)

    @property
    def last_trip(self) -> int:
        return self.delay + (self.batches - 1) * self.period


@dataclass(eq=False, kw_only=True)
class Rolling(Repeat):
    """A chain of calls that take turns to make a few rows each."""

    paces: list[Pace]
    reads: list[Mapping[str, Window]]
    """For each call, the operands that it reads row by row."""
    overlap_distances: dict[tuple[Buffer, Buffer], int]
    """For a result and an operand, how many bytes lower the result must start if it is to overwrite the operand."""


@dataclass(eq=False, kw_only=True)
class StreamedWeights(Buffer):
    """Where one step's weights are copied to: one half of the double buffer, for a while."""

    half: int


class Move(Call):
    """Copies `x` to `y`, which may overlap it anywhere."""


class CopyStart(Call):
    """Starts to copy the constant `x` to `y`."""


class CopyWait(Call):
    """Waits until the copy to `y` has arrived."""


def bodies(step: Repeat | Branch) -> list[list[Step]]:
    return [step.body] if isinstance(step, Repeat) else [step.then, step.otherwise]


def condition(step: Repeat | Branch) -> Tensor | None:
    return step.go if isinstance(step, Repeat) else step.condition


def walk(steps: Sequence[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        if not isinstance(step, Call):
            for body in bodies(step):
                yield from walk(body)


def repetitions(step: Repeat) -> int:
    """The most times that the work of its body is done. A rolling chain shares one run's work among its trips."""
    return 1 if isinstance(step, Rolling) else step.trips


def call_counts(steps: Sequence[Step], times: int = 1) -> Iterator[tuple[Call, int]]:
    """Each call, with the most times that its work is done."""
    for step in steps:
        if isinstance(step, Call):
            yield step, times
        elif isinstance(step, Branch):
            yield from call_counts([*step.then, *step.otherwise], times)
        else:
            yield from call_counts(step.body, times * repetitions(step))


def accesses(step: Step) -> Iterator[tuple[Tensor, bool]]:
    """Each tensor that a step or its bodies touch, and whether it is written."""
    for inner in walk([step]):
        if isinstance(inner, Call):
            for name, tensor in inner.operands.items():
                yield tensor, name in inner.writes or name in inner.temporaries
        elif tested := condition(inner):
            yield tested, False


def with_tensors(step: Step, change: Callable[[Tensor], Tensor]) -> Step:
    """A copy of a step that uses other tensors."""

    def each(steps: Sequence[Step]) -> list[Step]:
        return [with_tensors(inner, change) for inner in steps]

    if isinstance(step, Call):
        return replace(step, operands={name: change(tensor) for name, tensor in step.operands.items()})
    if isinstance(step, Repeat):
        return replace(step, body=each(step.body), go=step.go and change(step.go))
    return replace(step, condition=change(step.condition), then=each(step.then), otherwise=each(step.otherwise))


def constants(steps: Sequence[Step]) -> list[Buffer]:
    touched = (tensor.buffer for step in steps for tensor, _ in accesses(step))
    return list(dict.fromkeys(buffer for buffer in touched if buffer.kind == "constant"))


def start(tensor: Tensor) -> int:
    """The byte of its buffer where element 0 is, on the first trip of any loop."""
    return tensor.layout.offset * tensor.dtype.itemsize
