"""What a kernel's template is given to lay out: loops, and blocks of assignments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from aot.ir import DType
from aot.ir.expr import Expr, arg
from aot.lowering.program import Limit, Template, Tensor


@dataclass(frozen=True, slots=True)
class Index:
    """A sum of C variables, each times a number, plus a constant."""

    constant: int = 0
    terms: tuple[tuple[str, int], ...] = ()

    @staticmethod
    def of(variable: str) -> Index:
        return Index(0, ((variable, 1),))

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, Index):
            return Index(self.constant + other.constant, self.terms + other.terms)
        return Index(self.constant + other, self.terms)

    def __sub__(self, other: int) -> Index:
        return self + -other

    def __mul__(self, factor: int) -> Index:
        return Index(self.constant * factor, tuple((name, n * factor) for name, n in self.terms if factor))

    def __mod__(self, divisor: int) -> Index:
        """Of an index that is not negative."""
        if not self.terms or divisor == 1:
            return Index(self.constant % divisor)
        return Index.of(f"AOT_MOD({self}, {divisor})")

    def __str__(self) -> str:
        parts = [(n, name if abs(n) == 1 else f"{name} * {abs(n)}") for name, n in self.terms]
        if self.constant or not parts:
            parts.append((self.constant, str(abs(self.constant))))
        text = "".join(f" {'-' if n < 0 else '+'} {part}" for n, part in parts)
        return text[3:] if parts[0][0] >= 0 else f"-{text[3:]}"


@dataclass(frozen=True)
class For:
    """Counts from `start` to before `stop`. A loop of one trip is not written out."""

    variable: str
    stop: int | str
    start: int | str = 0
    step: int = 1
    pragma: str = ""

    @property
    def trips(self) -> int | None:
        if isinstance(self.start, str) or isinstance(self.stop, str):
            return None
        return len(range(self.start, self.stop, self.step))

    @property
    def index(self) -> Index:
        return Index(int(self.start)) if self.trips == 1 else Index.of(self.variable)

    def until(self, limit: Limit | str | None) -> For:
        """Without the trips that start at the limit or past it."""
        return self if limit is None else replace(self, stop=f"aot_least({limit}, {self.stop})")


def loop_over(variable: str, tensor: Tensor, axis: int) -> For:
    limit = tensor.limit(axis)
    return For(variable, str(limit) if limit else tensor.shape[axis])


ROWS = For("row", "last_row", "first_row")
"""The loop of a call that takes a range of rows."""


Count = int | str | None
"""The lanes in use, if not all. Text is C, for a number that is known only at run time."""


@dataclass(frozen=True, slots=True)
class Element:
    """`pointer[index]`, or in a block of vectors the elements from there on."""

    pointer: str
    dtype: DType
    index: Index
    step: int = 1
    """From one lane's element to the next one's."""
    count: Count = None
    depth: int = 1
    """Consecutive elements that each lane takes, for a dot product."""

    @property
    def is_scattered(self) -> bool:
        return self.step not in (0, 1) and self.count != 1


@dataclass(frozen=True, slots=True)
class Variable:
    name: str
    dtype: DType
    uniform: bool = False
    """Whether it is one scalar, also in a block of vectors."""


Place = Element | Variable


@dataclass(frozen=True, slots=True)
class Assign:
    target: Place
    expr: Expr
    arguments: Sequence[Place] = ()
    declares: bool = False


@dataclass(frozen=True)
class Block:
    """Assignments in order. What they have in common is computed once, so none may read what another has stored."""

    assigns: Sequence[Assign]
    lanes: int = 1
    loads_first: bool = False
    """Whether all loads come before any store. C compilers cannot move them there, as the pointers may be equal."""
    inlines: bool = False
    """Whether it runs often enough for `exp` and the like to be written out in it."""


@dataclass(frozen=True)
class Invoke:
    """A call of a function of runtime_c. An element is passed by its address."""

    function: str
    arguments: Sequence[Element | Index | int | str]
    result: Variable | str = ""
    """A variable to declare, or the C that stands left of the `=`."""


@dataclass(frozen=True)
class StackArray:
    """Declares an array on the stack."""

    name: str
    dtype: DType
    length: int


@dataclass(frozen=True)
class Cursor:
    """Declares a pointer for reading an operand."""

    name: str
    dtype: DType
    start: str


@dataclass(frozen=True)
class Nest:
    """Statements inside loops. Text is C as it stands."""

    loops: Sequence[For]
    body: Sequence[Block | Invoke | StackArray | Cursor | Nest | str]
    scoped: bool = False
    """Whether its variables are its own even if no loop is written."""


Statement = Block | Invoke | StackArray | Cursor | Nest | str


@dataclass(frozen=True)
class LoopNest(Template):
    """A kernel that is nothing but statements."""

    file = "nest.c.j2"
    body: Sequence[Statement]


@dataclass(frozen=True)
class Span:
    """A stretch of an axis, taken a vector at a time."""

    loop: For
    count: int | None = None
    """The lanes in use, if not all."""


def spans(variable: str, size: int, lanes: int, limit: Limit | None = None) -> list[Span]:
    """The whole vectors of an axis, then what is left. The last vector may pass the limit."""
    whole = size - size % lanes
    both = [Span(For(variable, whole, 0, lanes)), Span(For(variable, size, whole, lanes), size - whole)]
    return [replace(span, loop=span.loop.until(limit)) for span in both if span.loop.trips]


def offset(tensor: Tensor, indices: Sequence[Index]) -> Index:
    total = Index()
    for axis, (index, stride) in enumerate(zip(indices, tensor.strides, strict=False)):
        total += (index % tensor.ring if tensor.ring and axis == 1 else index) * stride
    return total


def element(name: str, tensor: Tensor, indices: Sequence[Index], count: Count = None, axis: int = -1) -> Element:
    """An operand's element, with lanes along `axis`."""
    return Element(name, tensor.dtype, offset(tensor, indices), tensor.strides[axis] if tensor.shape else 0, count)


def move(target: Place, source: Place, *, declares: bool = False) -> Assign:
    return Assign(target, arg(0, source.dtype), [source], declares)


def divides_evenly(trips: int, threads: int) -> bool:
    """Whether so many trips keep all threads about equally busy."""
    return trips % threads == 0 or trips >= 3 * threads


def parallelized(loops: Sequence[For], threads: int) -> list[For]:
    """The same nest, with its trips divided among threads."""
    written = [loop for loop in loops if loop.trips != 1]
    if threads == 1 or not written:
        return list(loops)
    collapse = f" collapse({len(written)})" if len(written) > 1 else ""
    pragma = f"#pragma omp parallel for{collapse} schedule(static) num_threads({threads})"
    return [replace(loop, pragma=pragma) if loop is written[0] else loop for loop in loops]
