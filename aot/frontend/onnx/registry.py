"""The table of ONNX operators, and what an operator's builder is given."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, TypeVar

from onnx import GraphProto

from aot.frontend.common.node import SourceNode
from aot.frontend.common.values import Item
from aot.frontend.onnx.tensors import element_type
from aot.ir import DType, Value
from aot.options import Options

OperatorBuilder = TypeVar("OperatorBuilder", bound=Callable[..., Any])


@dataclass(frozen=True)
class Operator:
    build: Callable[..., Any]
    limits: str
    """What it does not take, for `aotc ops`."""
    structured: bool = False
    """Whether `build` also takes the bounded tensors, sequences and optionals of `aot.frontend.common.values`."""


OPERATORS: dict[tuple[str, str], Operator] = {}
"""By domain and name."""


def operator(
    *names: str, domain: str = "", limits: str = "", structured: bool = False
) -> Callable[[OperatorBuilder], OperatorBuilder]:
    """Registers `build(node, *inputs)`, which gives a value or a sequence of them. A skipped input is None."""

    def register(build: OperatorBuilder) -> OperatorBuilder:
        OPERATORS.update({(domain, name): Operator(build, limits, structured) for name in names})
        return build

    return register


class ImportCounters(Protocol):
    """What one import counts as it goes."""

    counts_loops: bool
    loops_counted: int
    nodes_imported: int


class Context(Protocol):
    """What a builder may ask of the graph or function call that its node is in."""

    @property
    def library(self) -> ImportCounters: ...

    def build(self, operator: Operator, node: OnnxNode, inputs: Sequence[Item | None]) -> Sequence[Item]: ...

    def run_subgraph(
        self, graph: GraphProto, inputs: Sequence[Item], capture: Callable[[Value], Value]
    ) -> list[Item]: ...


@dataclass
class OnnxNode(SourceNode):
    opset: int
    attrs: Mapping[str, Any]
    """Decoded to numbers, text, lists and arrays, with the schema's defaults filled in."""
    output_names: Sequence[str]
    options: Options
    domain: str
    scope: Context

    def __getitem__(self, attribute: str) -> Any:
        if attribute not in self.attrs:
            raise self.error(f"the attribute {attribute!r} is missing")
        return self.attrs[attribute]

    def get(self, attribute: str, default: Any = None) -> Any:
        return self.attrs.get(attribute, default)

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

    def listed(self, attribute: str, value: Value | None) -> list[int] | None:
        """Integers that older opsets give as an attribute, and newer ones as an input."""
        given: list[int] | None = self.integers(value, attribute) if value else self.get(attribute)
        return given
