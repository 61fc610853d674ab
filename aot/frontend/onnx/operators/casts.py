"""Conversions between element types."""

import ml_dtypes

from aot import ops
from aot.frontend.common.precision import pinned
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import DType, Value
from aot.ir.expr import call
from aot.ir.types import BOOL, U8, is_float, is_integer
from aot.ops.narrow import convert


@operator("Cast", "CastLike", limits="not to or from strings")
def _cast(node: OnnxNode, x: Value, like: Value | None = None) -> Value:
    dtype, saturate = like.dtype if like else node.dtype("to"), bool(node.get("saturate", 1))
    mode = node.choice("round_mode", ("up", "down", "nearest"), "up")
    if x.dtype == dtype:
        return x
    return ops.compute(lambda v: pinned(convert(v, dtype, saturate=saturate, round_mode=mode)), x)


def _width(dtype: DType) -> int:
    if is_float(dtype):
        return int(ml_dtypes.finfo(dtype).bits)
    return int(ml_dtypes.iinfo(dtype).bits) if is_integer(dtype) else 8


@operator("BitCast")
def _bit_cast(node: OnnxNode, x: Value) -> Value:
    dtype = node.dtype("to")
    ops.require(_width(x.dtype) == _width(dtype), f"{x.dtype} and {dtype} differ in width")
    y = ops.cast(x, U8) if x.dtype == BOOL else x
    bits = U8 if dtype == BOOL else dtype
    if y.dtype != bits:
        y = ops.compute(lambda v: call("bitcast", v, dtype=bits), y)
    return ops.cast(y, dtype)
