"""Matrix products and convolutions."""

import math

from aot import ops
from aot.frontend.common.precision import widened
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.frontend.onnx.windows import convolve
from aot.ir import Value
from aot.ir.types import F64, is_float


@operator("MatMul")
def multiply_matrices(node: OnnxNode, a: Value, b: Value) -> Value:
    """numpy's `matmul`, in which a vector is a matrix whose extra axis is dropped afterwards."""
    if not a.rank or not b.rank:
        raise node.error(f"cannot multiply {a.type} by {b.type}")
    product = ops.matmul(ops.with_rank(a, 2) if a.rank == 1 else a, ops.reshape(b, (b.size, 1)) if b.rank == 1 else b)
    *batch, rows, columns = product.shape
    kept = [size for size, operand in ((rows, a), (columns, b)) if operand.rank > 1]
    return ops.reshape(product, [*batch, *kept])


def _scaled(x: Value, factor: float) -> Value:
    working = x.dtype if is_float(x.dtype) or factor.is_integer() else F64
    return x if factor == 1 else ops.compute(lambda element: element.cast(working) * factor, x)


@operator("Gemm")
def _gemm(node: OnnxNode, a: Value, b: Value, c: Value | None = None) -> Value:
    if b.rank != 2 or not a.rank or (a.rank != 2 and node.opset < 29):
        raise node.error(f"{a.type} and {b.type} must both be matrices")
    if a.rank == 1:
        return ops.reshape(_gemm_rows(node, ops.with_rank(a, 2), b, c), (b.shape[not node["transB"]],))
    return _gemm_rows(node, ops.move_axis(a, -1, -2) if node["transA"] else a, b, c)


def _gemm_rows(node: OnnxNode, a: Value, b: Value, c: Value | None) -> Value:
    left = widened(a)
    right = ops.transpose(widened(b), (1, 0)) if node["transB"] else widened(b)
    shape = (*left.shape[:-1], right.shape[1])
    addend = _scaled(widened(c), node["beta"]) if c and node["beta"] else None
    if addend and node["alpha"] == 1 and addend.dtype == left.dtype and math.prod(addend.shape[:-1]) == 1:
        bias = ops.broadcast(ops.reshape(addend, (-1,)), shape[-1:])
        return ops.cast(ops.matmul(left, right, bias), a.dtype)
    result = _scaled(ops.matmul(left, right), node["alpha"])
    if addend:
        ops.require(ops.broadcast_shape(addend.shape, shape) == shape, f"C does not broadcast to {list(shape)}")
        working = result.dtype if result.dtype == addend.dtype else F64
        result = ops.compute(lambda x, y: x.cast(working) + y.cast(working), result, addend)
    return ops.cast(result, a.dtype)


@operator("Conv")
def _conv(node: OnnxNode, x: Value, weights: Value, bias: Value | None = None) -> Value:
    return convolve(node, x, weights, bias)
