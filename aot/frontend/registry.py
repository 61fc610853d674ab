"""The table of ONNX operators, and what an operator's builder is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from aot.errors import CompileError
from aot.ir import Array, Value
from aot.options import Options
from aot.reference import known

Builder = TypeVar("Builder", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    build: Callable[..., Any]
    limits: str
    """What it does not take, for `aotc ops`."""


OPERATORS: dict[tuple[str, str], Operator] = {}
"""By domain and name."""


def operator(*names: str, domain: str = "", limits: str = "") -> Callable[[Builder], Builder]:
    """Registers `build(node, *inputs)`, which gives a value or a sequence of them. A skipped input is None."""

    def register(build: Builder) -> Builder:
        OPERATORS.update({(domain, name): Operator(build, limits) for name in names})
        return build

    return register


class NotConstantError(CompileError):
    """A value that decides a shape is only known at run time."""

    def __init__(self, message: str, value: Value) -> None:
        super().__init__(message)
        self.value = value


@dataclass
class OnnxNode:
    op_type: str
    label: str
    opset: int
    attrs: Mapping[str, Any]
    """Decoded to numbers, text, lists and arrays, with the schema's defaults filled in."""
    output_names: Sequence[str]
    options: Options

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

    def constant(self, value: Value, what: str) -> Array:
        """The elements of an input that has to be known at compile time."""
        data = known(value)
        if data is None:
            advice = "fix the input that it comes from with --const"
            raise NotConstantError(f"{self.label}: {what} must be known at compile time; {advice}", value)
        return data

    def integers(self, value: Value, what: str) -> list[int]:
        return [int(element) for element in self.constant(value, what).flat]
