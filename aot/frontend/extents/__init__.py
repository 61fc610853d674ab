"""Operators on tensors whose extent depends on the data."""

from collections.abc import Sequence
from typing import Any

from aot.frontend.registry import OnnxNode, Operator
from aot.frontend.values import Bounded, Tensor


def build_with_extents(operator: Operator, node: OnnxNode, inputs: Sequence[Tensor | None]) -> Any:
    if not any(isinstance(x, Bounded) for x in inputs):
        return operator.build(node, *inputs)
    raise node.error("it cannot take a tensor whose extent depends on the data; cut the graph before it with --outputs")
