"""The table of TensorFlow Lite's operators, and what an operator's builder is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from aot.frontend.common.node import SourceNode
from aot.frontend.tflite.items import TfliteItem
from aot.frontend.tflite.operands import DeclaredTensor, Operand
from aot.frontend.tflite.records import OperatorRecord, Subgraph, TensorRecord
from aot.frontend.tflite.variables import Variables
from aot.ir import Value
from aot.ir.types import is_integer
from aot.options import Options

OperatorBuilder = TypeVar("OperatorBuilder", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    build: Callable[..., Any]
    limits: str
    """What it does not take, for `aotc ops`."""
    structured: bool
    """Whether `build` takes items, such as handles, in place of operands."""
    acts: bool
    """Whether it is needed even if nothing reads its outputs."""


OPERATORS: dict[str, Operator] = {}
INTEGER_KERNELS: dict[str, Callable[..., Any]] = {}
CUSTOM_OPERATORS = {"TFLite_Detection_PostProcess"}
"""Those of `OPERATORS` that are not builtins."""


def operator(
    *names: str, limits: str = "", structured: bool = False, acts: bool = False
) -> Callable[[OperatorBuilder], OperatorBuilder]:
    """Registers `build(node, *operands)`, which gives a value or a sequence of them. A skipped input is None.

    A float that it gives for a quantised output is rounded by aotc's own rule.
    """

    def register(build: OperatorBuilder) -> OperatorBuilder:
        OPERATORS.update(dict.fromkeys(names, Operator(build, limits, structured, acts)))
        return build

    return register


def integer_kernel(*names: str) -> Callable[[OperatorBuilder], OperatorBuilder]:
    """Registers the builder that has TensorFlow Lite's rounding, for when the first operand with data is quantised.

    Where it gives None, the operator's general builder is used.
    """

    def register(build: OperatorBuilder) -> OperatorBuilder:
        INTEGER_KERNELS.update(dict.fromkeys(names, build))
        return build

    return register


def supported_operators() -> list[tuple[str, str]]:
    """Each one's name and limits."""
    return sorted((name, entry.limits) for name, entry in OPERATORS.items())


class Context(Protocol):
    """What a builder may ask of the subgraph that its node is in."""

    @property
    def options(self) -> Options: ...

    @property
    def variables(self) -> Variables: ...

    @property
    def is_resized(self) -> bool: ...

    @property
    def nodes_imported(self) -> int: ...

    def operand(self, tensor: TensorRecord) -> Operand: ...

    def subgraph(self, number: int) -> Subgraph: ...

    def call(self, number: int, arguments: Sequence[TfliteItem], variables: Variables) -> list[TfliteItem]: ...


@dataclass
class TfliteNode(SourceNode):
    record: OperatorRecord
    scope: Context

    @property
    def attrs(self) -> Mapping[str, Any]:
        return self.record.options

    def __getitem__(self, option: str) -> Any:
        if option not in self.attrs:
            raise self.error(f"the option {option!r} is missing")
        return self.attrs[option]

    def get(self, option: str, default: Any = 0) -> Any:
        """For operators that may come with no options at all, which are then zero."""
        return self.attrs.get(option, default)

    def integers(self, value: Value, what: str) -> list[int]:
        if not is_integer(value.dtype):
            raise self.error(f"{what} must be integers, and is {value.type}")
        return super().integers(value, what)

    @property
    def operands(self) -> list[Operand]:
        """For a structured builder whose items turn out to be plain."""
        return [self.scope.operand(tensor) for tensor in self.record.inputs if tensor]

    @property
    def outputs(self) -> list[DeclaredTensor]:
        return [DeclaredTensor(record) for record in self.record.outputs]

    @property
    def output(self) -> DeclaredTensor:
        if len(self.record.outputs) != 1:
            raise self.error(f"it has {len(self.record.outputs)} outputs, and must have one")
        return DeclaredTensor(self.record.outputs[0])
