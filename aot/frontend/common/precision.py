"""Operators of several steps compute narrow floats in float32, and round once."""

from aot import ops
from aot.ir import Value
from aot.ir.types import F32, is_float, is_narrow


def widened(x: Value) -> Value:
    return ops.cast(x, F32) if is_float(x.dtype) and is_narrow(x.dtype) else x
