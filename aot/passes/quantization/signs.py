"""Makes unsigned activations signed, which the kernels are tuned for. Flipping the top bit shifts the zero point."""

import numpy as np

from aot import ops
from aot.ir import Graph, Node, Value, constant
from aot.ir.expr import arg, dequantize, flip_sign_bit, quantize
from aot.ir.types import U8
from aot.passes.quantization.operands import centering, selects_extreme, subexpression
from aot.passes.rewrite import Uses, rewrite
from aot.reference import elements

_UNSIGNED = (U8, np.dtype(np.uint16))


def make_signed(graph: Graph) -> Graph:
    twins: dict[Value, Value] = {}

    def signed(x: Value) -> Value:
        if x not in twins:
            twins[x] = _unflipped(x) or _flipped(x)
        return twins[x]

    def rule(node: Node, uses: Uses) -> Value | None:
        if isinstance(node, ops.Map):
            expr = node.expr
            if expr.op == "quantize" and expr.dtype in _UNSIGNED and not node.output.static:
                real, scale, zero_point = (subexpression(node, term) for term in expr.args)
                return _flipped(
                    ops.broadcast(ops.compute(quantize, real, scale, signed(zero_point)), node.output.shape)
                )
            if expr.op == "dequantize" and expr.args[0].dtype == expr.args[2].dtype in _UNSIGNED:
                x, scale, zero_point = (subexpression(node, term) for term in expr.args)
                return ops.broadcast(ops.compute(dequantize, signed(x), scale, signed(zero_point)), node.output.shape)
            if centering(node) == U8:
                operands = [signed(x) for x in node.inputs]
                return ops.map_expr(expr.substitute([arg(k, x.dtype) for k, x in enumerate(operands)]), operands)
        elif isinstance(node, ops.View | ops.Gather | ops.Pad | ops.Concat) or selects_extreme(node):
            moved = node.inputs[:1] if isinstance(node, ops.Gather) else node.inputs
            if node.output.dtype in _UNSIGNED and any(map(_unflipped, moved)):
                return _flipped(ops.rebuild(node, [*map(signed, moved), *node.inputs[len(moved) :]]).output)
        return None

    return rewrite(graph, rule)


def _unflipped(x: Value) -> Value | None:
    """The signed value that an unsigned one was made of."""
    node = x.made_by(ops.Map)
    return node.inputs[0] if node and node.expr is flip_sign_bit(arg(0, f"i{x.dtype.itemsize}")) else None


def _flipped(x: Value) -> Value:
    result = ops.compute(flip_sign_bit, x)
    return constant(elements(result)) if x.static else result
