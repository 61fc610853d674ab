"""Det, by Gaussian elimination with partial pivoting."""

from aot import ops
from aot.frontend.common.precision import widened
from aot.frontend.common.values import positions
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Graph, Value, constant, placeholder
from aot.ir.expr import call, where
from aot.ir.types import I64


def _eliminated(matrix: Value, product: Value, step: Value) -> tuple[Value, Value]:
    """Clears column `step` with its largest entry, whose row changes places with row `step` and is then dropped."""
    row_axis = matrix.rank - 2
    rows, column = positions(matrix.shape, row_axis), ops.gather(matrix, step, row_axis + 1)
    sizes = ops.compute(lambda row, k, entry: where(row < k, -1, call("abs", entry)), rows, step, column)
    best = ops.reduce(sizes, "argmax", [row_axis])
    chosen = ops.scalar("eq", rows, best)
    pivot_row = ops.reduce(ops.compute(lambda taken, entry: where(taken, entry, 0), chosen, matrix), "add", [row_axis])
    pivot = ops.gather(pivot_row, step, row_axis + 1)
    swapped = ops.scalar("where", chosen, ops.gather(matrix, step, row_axis), matrix)
    factors = ops.compute(
        lambda v, p: where(call("eq", p, 0), 0, v / p), ops.gather(swapped, step, row_axis + 1), pivot
    )
    product = ops.compute(lambda total, p, at, k: total * where(call("eq", at, k), p, -p), product, pivot, best, step)
    return ops.compute(lambda entry, factor, above: entry - factor * above, swapped, factors, pivot_row), product


@operator("Det")
def _det(node: OnnxNode, x: Value) -> Value:
    ops.require(x.rank > 1 and x.shape[-1] == x.shape[-2], f"{x.type} does not hold square matrices")
    start, size = widened(x), x.shape[-1]
    result = ops.broadcast(constant(1, start.dtype), (*x.shape[:-2], 1, 1))
    if size:
        inputs = placeholder(start.dtype, x.shape), placeholder(start.dtype, result.shape), placeholder(I64, (1,))
        body = Graph(inputs, (constant(True), *_eliminated(*inputs)))
        _, result = ops.loop(body, size, constant(True), [start, result], [positions((size, 1), 0)])
    return ops.cast(ops.reshape(result, x.shape[:-2]), x.dtype)
