"""Softmax, LogSoftmax and Hardmax."""

from aot import ops
from aot.frontend.common.values import positions
from aot.frontend.onnx.operators.shapes import as_matrix
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value
from aot.ir.expr import Expr, call


def _hardmax(x: Value, axis: int) -> Value:
    def chosen(best: Expr, position: Expr) -> Expr:
        return call("eq", best, position).cast(x.dtype)

    return ops.compute(chosen, ops.reduce(x, "argmax", [axis]), positions(x.shape, axis)) if x.size else x


@operator("Softmax", "LogSoftmax", "Hardmax")
def _softmax(node: OnnxNode, x: Value) -> Value:
    rows, axis = x, node.axis(node["axis"], x.rank)
    if node.opset < 13 and axis != x.rank - 1:  # these work on all the axes from `axis` on
        rows, axis = as_matrix(x, axis), 1
    y = _hardmax(rows, axis) if node.op_type == "Hardmax" else ops.softmax(rows, axis, log=node.op_type != "Softmax")
    return ops.reshape(y, x.shape)
