"""The table of rules for operators on bounded tensors, and what those rules share."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from aot.errors import CompileError
from aot.frontend.common.sizes import product
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import (
    AnyTensor,
    Bounded,
    backing,
    describe,
    true_extent,
)
from aot.frontend.onnx.registry import OPERATORS, OnnxNode, OperatorBuilder
from aot.ir import Value

RULES: dict[str, Callable[..., Any]] = {}
SIZED_BY_VALUES: set[str] = set()
"""Operators whose rule also takes over when a size is only known at run time."""


def rule(*names: str, sized_by_values: bool = False) -> Callable[[OperatorBuilder], OperatorBuilder]:
    def register(build: OperatorBuilder) -> OperatorBuilder:
        RULES.update(dict.fromkeys(names, build))
        SIZED_BY_VALUES.update(names if sized_by_values else ())
        return build

    return register


def refusal(node: OnnxNode, inputs: Sequence[AnyTensor | None]) -> CompileError:
    """The node cannot take the first of these inputs that is bounded."""
    x = next(x for x in inputs if isinstance(x, Bounded))
    ranged = [symbols().dimensions_behind(extent) for extent in x.extents if extent]
    if all(ranged):
        names = " and ".join(map(repr, dict.fromkeys(name for each in ranged for name in each or ())))
        return node.error(f"it cannot take {describe(x)}; give {names} one size in place of a range")
    source = f" comes from {x.source} and" if x.source else ""
    problem = f"it cannot take {describe(x)}, whose extent{source} depends on the data"
    return node.error(f"{problem}; cut the graph before it with --outputs, or fix the sizes with --const")


def fixed(node: OnnxNode, *inputs: AnyTensor | None) -> list[Any]:
    """Inputs that may not be bounded."""
    if any(isinstance(x, Bounded) for x in inputs):
        raise refusal(node, inputs)
    return list(inputs)


def on_backing(node: OnnxNode, *inputs: AnyTensor | None) -> list[Value]:
    """What the operator's own builder makes of the backing tensors."""
    results = OPERATORS["", node.op_type].build(node, *(x and backing(x) for x in inputs))
    return [results] if isinstance(results, Value) else list(results)


def replaced(extents: Sequence[Value | None], axis: int, extent: Value | None) -> list[Value | None]:
    return [*extents[:axis], extent, *extents[axis + 1 :]]


def element_count(x: AnyTensor, axes: Iterable[int]) -> Value:
    return product([true_extent(x, axis) for axis in axes])
