"""The table of ONNX operators, and what an operator's builder is given."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from shlex import quote
from typing import TYPE_CHECKING, Any, TypeVar

from aot.errors import CompileError
from aot.frontend import limits
from aot.frontend.intervals import interval
from aot.frontend.regions import inputs_behind
from aot.frontend.tensors import element_type
from aot.frontend.values import Item
from aot.ir import Array, DType, Value
from aot.options import Options
from aot.reference import known

if TYPE_CHECKING:
    from aot.frontend.scope import Scope

Builder = TypeVar("Builder", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    build: Callable[..., Any]
    limits: str
    """What it does not take, for `aotc ops`."""
    structured: bool = False
    """Whether `build` also takes the bounded tensors, sequences and optionals of `aot.frontend.values`."""


OPERATORS: dict[tuple[str, str], Operator] = {}
"""By domain and name."""

CUSTOM: dict[str, Operator] = {}
"""Under "operator", what builds the nodes that `Options.custom_ops` names."""


def operator(*names: str, domain: str = "", limits: str = "", structured: bool = False) -> Callable[[Builder], Builder]:
    """Registers `build(node, *inputs)`, which gives a value or a sequence of them. A skipped input is None."""

    def register(build: Builder) -> Builder:
        OPERATORS.update({(domain, name): Operator(build, limits, structured) for name in names})
        return build

    return register


class NotConstantError(CompileError):
    """A value that decides a shape is only known at run time."""

    def __init__(self, message: str, value: Value) -> None:
        super().__init__(message)
        self.value = value


def how_to_fix(value: Value) -> str:
    """The end of a message about a value that ought to be a constant."""
    names = inputs_behind(value)
    if not names:
        return ""
    example = quote(f"{names[-1]}=VALUE")
    return f"; it depends on the input {' and '.join(map(repr, names))}, which can be fixed as in --const {example}"


@dataclass
class OnnxNode:
    op_type: str
    label: str
    opset: int
    attrs: Mapping[str, Any]
    """Decoded to numbers, text, lists and arrays, with the schema's defaults filled in."""
    output_names: Sequence[str]
    options: Options
    domain: str
    scope: Scope

    def __getitem__(self, attribute: str) -> Any:
        if attribute not in self.attrs:
            raise self.error(f"the attribute {attribute!r} is missing")
        return self.attrs[attribute]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attrs.get(attribute, default)

    def error(self, problem: str) -> CompileError:
        return CompileError(f"{self.label}: {problem}")

    def axis(self, axis: int, rank: int) -> int:
        if not -rank <= axis < rank:
            raise self.error(f"axis {axis} is out of range for rank {rank}")
        return axis % rank

    def axes(self, axes: Sequence[int], rank: int) -> list[int]:
        result = [self.axis(axis, rank) for axis in axes]
        if len(set(result)) < len(result):
            raise self.error(f"the axes {list(axes)} repeat")
        return result

    def choice(self, attribute: str, choices: Sequence[str], default: str | None = None) -> str:
        chosen: str = self.get(attribute, default)
        if chosen not in choices:
            raise self.error(f"{attribute} is {chosen!r}, and must be one of {', '.join(choices)}")
        return chosen

    def rows(self, what: str, *columns: Collection[Any]) -> list[tuple[Any, ...]]:
        """`zip` for lists from the model, which have to be of one length."""
        if len(set(map(len, columns))) > 1:
            raise self.error(f"{what} differ in length")
        return list(zip(*columns, strict=True))

    def dtype(self, attribute: str) -> DType:
        return element_type(self[attribute], self.label)

    def build(self, op_type: str, inputs: Sequence[Item | None]) -> Sequence[Item]:
        """What another operator makes of these inputs, with this node's attributes."""
        return self.scope.build(OPERATORS["", op_type], replace(self, op_type=op_type), inputs)

    def wants(self, output: int) -> bool:
        return output < len(self.output_names) and bool(self.output_names[output])

    def known(self, value: Value) -> Array | None:
        """The elements of a value, if they do not depend on the model's inputs."""
        if value.static:
            return known(value) if limits.is_foldable(value) else None
        bounds = interval(value)
        return bounds[0].astype(value.dtype) if bounds and (bounds[0] == bounds[1]).all() else None

    def constant(self, value: Value, what: str) -> Array:
        """The elements of an input that has to be known at compile time."""
        data = self.known(value)
        if data is None:
            raise self.not_constant(value, what)
        return data

    def not_constant(self, value: Value, what: str) -> CompileError:
        if value.static and not limits.is_foldable(value):
            problem = f"computing {what} takes more than the limit of {limits.FOLDED_ELEMENTS:,} folded elements"
            return limits.LimitError(f"{self.label}: {problem}")
        return NotConstantError(f"{self.label}: {what} must be known at compile time{how_to_fix(value)}", value)

    def integers(self, value: Value, what: str) -> list[int]:
        limits.check(value.size, limits.SEQUENCE_LENGTH, f"{self.label}: the length of {what}")
        return [int(element) for element in self.constant(value, what).flat]

    def integer(self, value: Value, what: str) -> int:
        if value.size != 1:
            raise self.error(f"{what} must be one number, and is {value.type}")
        return self.integers(value, what)[0]

    def listed(self, attribute: str, value: Value | None) -> list[int] | None:
        """Integers that older opsets give as an attribute, and newer ones as an input."""
        given: list[int] | None = self.integers(value, attribute) if value else self.get(attribute)
        return given
