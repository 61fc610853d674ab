"""Operators that make a tensor from attributes and shapes."""

import math

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.precision import widened
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.frontend.onnx.tensors import NO_STRINGS
from aot.ir import Value, constant
from aot.ir.types import F32, I64, is_float
from aot.rounding import ceil_div


@operator("Constant")
def _constant(node: OnnxNode) -> Value:
    if len(node.attrs) != 1:
        raise node.error("it must have exactly one value")
    ((name, value),) = node.attrs.items()
    if "string" in name:
        raise node.error(NO_STRINGS)
    return constant(value, F32 if "float" in name else I64 if "int" in name else None)


@operator("ConstantOfShape")
def _constant_of_shape(node: OnnxNode, shape: Value) -> Value:
    return ops.broadcast(
        ops.reshape(constant(node.get("value", np.zeros(1, F32))), ()), node.integers(shape, "the shape")
    )


@operator("Range")
def _range(node: OnnxNode, start: Value, limit: Value, delta: Value) -> Value:
    named = {"start": start, "limit": limit, "delta": delta}
    first, last, step = (node.constant(ops.reshape(widened(value), ()), name) for name, value in named.items())
    if step == 0 or not np.isfinite([first, last, step]).all():
        raise node.error(f"there is no range from {first} to {last} in steps of {step}")
    if is_float(start.dtype):
        count = math.ceil((float(last) - float(first)) / float(step))
    else:
        count = ceil_div(int(last) - int(first), int(step))
    limits.check(count, limits.TABLE_ELEMENTS, f"{node.label}: the length of the range")
    return constant((first + np.arange(max(count, 0)) * step).astype(start.dtype))
