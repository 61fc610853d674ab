"""Operators on tensors whose extent is known only at run time.

A rule lets an operator's builder work on the backing tensors, and keeps what lies past the extents from mattering.
"""

from collections.abc import Sequence
from typing import Any

from aot.frontend.common.node import NotConstantError
from aot.frontend.common.values import AnyTensor, Bounded
from aot.frontend.onnx.extent_rules import RULES, SIZED_BY_VALUES, refusal
from aot.frontend.onnx.extents import (  # noqa: F401  (they register their rules)
    indexing,
    normalization,
    padding,
    recurrent,
    reductions,
    reshape,
    resize,
    shapes,
    uniform,
    windows,
)
from aot.frontend.onnx.registry import OnnxNode, Operator


def build_with_extents(operator: Operator, node: OnnxNode, inputs: Sequence[AnyTensor | None]) -> Any:
    name = node.op_type if not node.domain else ""
    if not any(isinstance(x, Bounded) for x in inputs):
        try:
            return operator.build(node, *inputs)
        except NotConstantError:
            if name not in SIZED_BY_VALUES:
                raise
    if name not in RULES:
        raise refusal(node, inputs)
    return RULES[name](node, *inputs)
