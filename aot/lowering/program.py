"""The program: kernel calls on buffers, inside loops and branches."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar, Literal

from aot.ir import Array, DType, Graph, Model, Node, Shape, Value
from aot.ir.strided import Strided
from aot.ir.window import Window
from aot.lowering.demands import Demands
from aot.targets import Target


@dataclass(eq=False)
class Buffer:
    size: int
    """In bytes."""
    kind: Literal["scratch", "constant", "input", "output", "state", "extent"] = "scratch"
    align: int = 1
    position: int = 0
    """Which of the model's inputs, outputs, states or extents it is."""
    data: Array | None = None
    """A constant's elements, flat."""
    name: str = ""


@dataclass(eq=False)
class Counter:
    """A loop's trip number."""


@dataclass(frozen=True)
class Limit:
    """How many entries of an axis a kernel has to visit: a parameter that it takes at run time, times `factor`."""

    name: str
    source: Tensor
    """An int64 scalar, from 0 to the size of the axis."""
    factor: int = 1

    def __str__(self) -> str:
        return self.name if self.factor == 1 else f"({self.name} * {self.factor})"


@dataclass(frozen=True)
class Tensor:
    """Elements of a buffer. A kernel is passed a pointer to element 0, and has the strides compiled in."""

    buffer: Buffer
    dtype: DType
    layout: Strided
    moves: tuple[tuple[Counter, int], ...] = ()
    """Elements added to the offset for each trip of an enclosing loop."""
    ring: int | None = None
    """The buffer holds only this many rows: row r of axis 1 is kept where row r % ring would be."""
    limits: Mapping[int, Limit] = field(default_factory=dict, compare=False)
    """By axis, for the kernel in hand."""

    @property
    def shape(self) -> Shape:
        return self.layout.shape

    @property
    def strides(self) -> Shape:
        return self.layout.strides

    def seen_as(self, layout: Strided) -> Tensor:
        return replace(self, layout=layout, limits={})

    def limit(self, axis: int) -> Limit | None:
        return self.limits.get(axis % len(self.shape))

    def broadcast(self, shape: Shape) -> Tensor:
        return self.seen_as(self.layout.broadcast(shape))

    def densely(self) -> Tensor:
        """A contiguous tensor, with the usual strides also on its axes of size 1."""
        return self.seen_as(replace(Strided.dense(self.shape), offset=self.layout.offset))

    @property
    def has_dense_rows(self) -> bool:
        return not self.shape or self.shape[-1] == 1 or self.strides[-1] == 1

    def walks_like(self, other: Tensor) -> bool:
        steps = zip(self.shape, self.strides, other.strides, strict=False)
        return self.shape == other.shape and all(size == 1 or mine == theirs for size, mine, theirs in steps)

    def coincides_with(self, other: Tensor) -> bool:
        same_start = (self.buffer, self.layout.offset, self.moves) == (other.buffer, other.layout.offset, other.moves)
        return same_start and self.walks_like(other)


@dataclass(frozen=True)
class RowWise:
    """How a call on [1, rows, ...] tensors can make its output `y` a few rows at a time."""

    rows: int
    reads: Mapping[str, Window]
    """For each operand that is read row by row, the rows that one output row needs. Others are read whole."""
    call: Callable[[Mapping[str, int]], Call]
    """Given the `ring` of some of those operands or of `y`, a call that takes a range of output rows."""


@dataclass(frozen=True)
class Accumulation:
    """Three calls that do the work of one which sums over rows. `add` is `row_wise` in the rows that it reads."""

    start: Call
    add: Call
    finish: Call


@dataclass(frozen=True)
class Template:
    """A kernel's template with its parameters. Each file of templates/kernels has a subclass.

    The file sees the subclass's fields by name, and the call's operands.
    """

    file: ClassVar[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class Candidate:
    """One way to compute a layer, with estimates of what it takes."""

    name: str
    cycles: float
    stalls: float = 0
    """Further cycles if the flash has wait states."""
    code: int = 0
    """Bytes, as are the rest."""
    shared_code: int = 0
    """Besides `code`, once for all the layers that take a kernel of this name."""
    weights: int = 0
    temporaries: tuple[int, ...] = ()
    overlap_distance: int | None = None
    """For `x`, at most. None if the result may not overlap it."""
    build: Callable[[], Call]

    @cached_property
    def call(self) -> Call:
        """Built once, as the planner tries a candidate in several plans."""
        return self.build()

    @property
    def scratch(self) -> int:
        return sum(self.temporaries)

    @property
    def flash(self) -> int:
        return self.code + self.weights

    def cost(self, cycles_for_a_byte: float) -> float:
        """Half of the stalls count, so that a kernel suits chips with slow flash and chips without.

        Less than half of the code counts, since layers share routines.
        """
        return self.cycles + self.stalls / 2 + cycles_for_a_byte * (self.weights + 0.4 * self.code)


@dataclass(frozen=True)
class Refusal:
    """Why a kernel is not legal for a layer."""

    name: str
    reason: str
    cycles: float
    """About what it would have taken."""


@dataclass(frozen=True, eq=False)
class Selection:
    chosen: Candidate
    candidates: Sequence[Candidate]
    refusals: Sequence[Refusal]
    is_tuned: bool = True
    """Whether a kernel that is written for the target was legal."""


@dataclass(eq=False)
class Call:
    """One call of a kernel. Calls whose kernels come out as the same text share one C function."""

    template: Template | None
    """None for a step that has no kernel, such as the planner's moves."""
    operands: dict[str, Tensor]
    """The kernel's pointer parameters, by name."""
    writes: tuple[str, ...] = ("y",)
    temporaries: tuple[str, ...] = ()
    """Operands that are written too, but mean nothing before or after the call."""
    in_place: tuple[str, ...] = ()
    """Operands whose element 0 may be at the very address of that of `y`, if nothing reads them later."""
    overlap_distances: dict[str, int] = field(default_factory=dict)
    """Operands that `y` may overwrite, if nothing reads them later and `y` starts at least this many bytes lower."""
    fails: bool = False
    """Whether the kernel returns a status."""
    row_wise: RowWise | None = None
    accumulation: Accumulation | None = None
    takes_rows: bool = False
    """Whether the kernel has two more parameters: its first output row, and one past its last."""
    limits: tuple[str, ...] = ()
    """Operands that are passed by value: see `Limit`."""
    demands: Demands = field(default_factory=Demands)
    """Those of its graph. They say which part of each of its `values` it makes."""
    label: str = ""
    """A C identifier that says what the kernel does, as in `conv3x3_f32`."""
    origin: tuple[str, ...] = ()
    macs: int = 0
    selection: Selection | None = None
    """For a layer: the kernel that it has, and those that it could have."""
    values: dict[str, Value] = field(default_factory=dict)
    """For each written operand whose elements, in row-major order, are then those of a graph's value: that value."""

    def with_kernel(self, candidate: Candidate) -> Call:
        """The same step, by another candidate of its selection."""
        assert self.selection
        call = candidate.call
        # Planning may have moved the operands that every kernel has.
        placed = {
            name: tensor
            for name, tensor in self.operands.items()
            if name in call.operands and name not in self.temporaries and tensor.buffer.kind != "constant"
        }
        selection = replace(self.selection, chosen=candidate)
        operands = call.operands | placed | {name: self.operands[name] for name in self.limits}
        call = replace(call, limits=self.limits, demands=self.demands)
        return replace(
            call, operands=operands, selection=selection, row_wise=self.row_wise, origin=self.origin, values=self.values
        )


@dataclass(eq=False)
class Repeat:
    """Runs `body` `trips` times, or until the bool `go` is false before a trip. An integer `go` counts the trips."""

    counter: Counter
    trips: int
    body: list[Step]
    go: Tensor | None = None
    must_stop: bool = False
    """Whether it is an error for `go` to hold after the last trip."""
    origin: tuple[str, ...] = ()
    node: Node | None = None
    """The graph's `loop`."""


@dataclass(eq=False)
class Branch:
    condition: Tensor
    then: list[Step]
    otherwise: list[Step]
    origin: tuple[str, ...] = ()
    node: Node | None = None
    """The graph's `if`."""


Step = Call | Repeat | Branch


@dataclass
class Program:
    """Steps are in a valid order. A buffer may be written in parts, or more than once, and inputs never are.

    A state buffer is read for the old state and written with the new. An extent buffer holds int64.
    """

    model: Model
    target: Target
    steps: list[Step]
    inputs: list[Buffer]
    outputs: list[Buffer]
    states: list[Buffer]
    extents: list[Buffer]
    graph: Graph = field(default_factory=lambda: Graph((), ()))
    """The graph that was lowered, whose values the calls name."""


def calls(steps: Sequence[Step]) -> Iterator[Call]:
    for step in steps:
        if isinstance(step, Call):
            yield step
        else:
            yield from calls(step.body if isinstance(step, Repeat) else [*step.then, *step.otherwise])
