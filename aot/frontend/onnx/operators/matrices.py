"""Operators that compare positions: EyeLike, Trilu and OneHot."""

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.values import positions
from aot.frontend.onnx.operators.shapes import with_axes
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, where
from aot.ir.types import I64


@operator("EyeLike")
def _eye_like(node: OnnxNode, x: Value) -> Value:
    ops.require(x.rank == 2, f"{x.type} is not a matrix")
    dtype = node.dtype("dtype") if "dtype" in node.attrs else x.dtype
    rows, columns = positions(x.shape, 0), positions(x.shape, 1)
    return ops.compute(lambda row, column: call("eq", column - row, node["k"]).cast(dtype), rows, columns)


@operator("Trilu")
def _trilu(node: OnnxNode, x: Value, k: Value | None = None) -> Value:
    ops.require(x.rank >= 2, f"{x.type} does not hold matrices")
    rows, columns, diagonal = positions(x.shape[-2:], 0), positions(x.shape[-2:], 1), ops.reshape(k or constant(0), ())

    def inside(row: Expr, column: Expr, offset: Expr) -> Expr:
        return column - row >= offset.cast(I64) if node["upper"] else column - row <= offset.cast(I64)

    return ops.compute(lambda kept, element: where(kept, element, 0), ops.compute(inside, rows, columns, diagonal), x)


@operator("OneHot")
def _one_hot(node: OnnxNode, indices: Value, depth_input: Value, values: Value) -> Value:
    depth = node.integer(depth_input, "the depth")
    axis = node.axis(node["axis"], indices.rank + 1)
    ops.require(depth > 0 and values.shape == (2,), "it takes a positive depth and two values")
    limits.check(depth, limits.TABLE_ELEMENTS, f"{node.label}: the depth")

    def chosen(index: Expr, position: Expr, off: Expr, on: Expr) -> Expr:
        return where(call("eq", where(index < 0, index + depth, index), position), on, off)

    classes = positions((depth, *indices.shape[axis:]), 0)
    off, on = (ops.reshape(ops.slice_axis(values, 0, k, k + 1), ()) for k in (0, 1))
    return ops.compute(chosen, with_axes(ops.cast(indices, I64), [axis]), classes, off, on)
