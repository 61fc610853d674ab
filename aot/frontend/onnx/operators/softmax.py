"""Softmax, LogSoftmax and Hardmax."""

import math

import numpy as np

from aot import ops
from aot.frontend.common.precision import widened
from aot.frontend.common.values import positions
from aot.frontend.onnx.operators.shapes import as_matrix
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value
from aot.ir.expr import Expr, call, where


def _hardmax(x: Value, axis: int) -> Value:
    def chosen(best: Expr, position: Expr) -> Expr:
        return call("eq", best, position).cast(x.dtype)

    return ops.compute(chosen, ops.reduce(x, "argmax", [axis]), positions(x.shape, axis)) if x.size else x


def _half_softmax(x: Value, axis: int) -> Value:
    """Rounds after each step of ONNX's function body. Only a sum that float16 cannot hold stays wide."""
    powers = ops.compute(lambda v, top: call("exp", v - top.cast(x.dtype)), x, ops.reduce(widened(x), "max", [axis]))

    def share(power: Expr, total: Expr) -> Expr:
        rounded = total.cast(x.dtype).cast(total.dtype)
        return (power.cast(total.dtype) / where(rounded < math.inf, rounded, total)).cast(x.dtype)

    return ops.compute(share, powers, ops.reduce(widened(powers), "add", [axis]))


@operator("Softmax", "LogSoftmax", "Hardmax")
def _softmax(node: OnnxNode, x: Value) -> Value:
    rows, axis = x, node.axis(node["axis"], x.rank)
    if node.opset < 13 and axis != x.rank - 1:  # these work on all the axes from `axis` on
        rows, axis = as_matrix(x, axis), 1
    if node.op_type == "Softmax" and x.dtype == np.float16:
        return ops.reshape(_half_softmax(rows, axis), x.shape)
    y = _hardmax(rows, axis) if node.op_type == "Hardmax" else ops.softmax(rows, axis, log=node.op_type != "Softmax")
    return ops.reshape(y, x.shape)
