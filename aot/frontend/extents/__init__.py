"""Operators on tensors whose extent depends on the data."""

from collections.abc import Sequence
from typing import Any

from aot.frontend.registry import OnnxNode, Operator
from aot.frontend.values import Tensor


def build_bounded(operator: Operator, node: OnnxNode, inputs: Sequence[Tensor | None]) -> Any:
    raise node.error("it cannot take a tensor whose extent depends on the data; cut the graph before it with --outputs")
