"""Does the arithmetic of the types that C lacks in float32 or int8, so that such values are only ever moved.

Each operation still rounds its result to the narrow type, as the reference does. Casts between float16 and float32
stay where the target has instructions for them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ir.expr import Expr, call, dequantize, literal, quantize
from aot.ir.types import F16, F32, integer_range, is_narrow
from aot.ops import compute, map_expr, rebuild
from aot.ops.narrow import decode, encode, wide_type
from aot.passes.rewrite import Uses, rewrite
from aot.targets import Target
from aot.targets.definitions import converts_float16

_MOVING_NODES = (ops.View, ops.Concat, ops.Pad, ops.Gather, ops.If, ops.Loop, ops.Custom, *ops.EXTENT_MOVEMENTS)
_MOVING_TERMS = {"arg", "literal", "where", "bitcast"}


def eliminate_data_type(graph: Graph, target: Target) -> Graph:
    widen_term = _widen_all_but_casts if converts_float16(target) else _widen_term
    return rewrite(graph, partial(_widen_node, widen_term))


def _widen_node(widen_term: Callable[[Expr], Expr | None], node: Node, uses: Uses) -> Value | Sequence[Value] | None:
    if isinstance(node, _MOVING_NODES) or (isinstance(node, ops.Scatter) and node.combine is None):
        return None
    if isinstance(node, ops.Map):
        expr = node.expr.transform(widen_term)
        return None if expr is node.expr else map_expr(expr, node.inputs)
    main = node.main if isinstance(node, ops.WithEpilogue) else node.inputs
    widened = tuple(value if _is_packed_weight(node, value) else _widened(value) for value in main)
    if not isinstance(node, ops.WithEpilogue) or node.epilogue is None:
        if widened == main:
            return None
        results = zip(rebuild(node, widened).outputs, node.outputs, strict=True)
        return [_narrowed(result, like) for result, like in results]
    expr = node.epilogue.transform(widen_term)
    if widened == main:
        return None if expr is node.epilogue else replace(node, epilogue=expr).outputs
    wide, narrow = (replace(node, inputs=inputs, epilogue=None).output for inputs in (widened, main))
    return map_expr(expr, [_narrowed(wide, narrow), *node.extras])


def _is_packed_weight(node: Node, value: Value) -> bool:
    """Kernels read constant int4 weights as they are."""
    return isinstance(node, ops.Product) and value is node.inputs[1] and value.static and value.dtype.name == "int4"


def _widened(value: Value) -> Value:
    return compute(decode, value) if is_narrow(value.dtype) else value


def _narrowed(value: Value, like: Value) -> Value:
    return value if value.dtype == like.dtype else compute(lambda x: encode(x, like.dtype), value)


def _widen_all_but_casts(term: Expr) -> Expr | None:
    is_kept = term.op == "cast" and {term.dtype, term.args[0].dtype} == {F16, F32}
    return None if is_kept else _widen_term(term)


def _widen_term(term: Expr) -> Expr | None:
    if term.op in _MOVING_TERMS or not any(is_narrow(part.dtype) for part in (term, *term.args)):
        return None
    operands = [decode(operand) for operand in term.args]
    if term.op == "cast":
        return encode(operands[0], term.dtype)
    if term.op == "quantize":
        x, scale, zero_point = operands
        if is_narrow(term.args[0].dtype):
            x, scale = decode(encode(x / scale, term.args[0].dtype)), literal(1, x.dtype)
        low, high = integer_range(term.dtype)
        return encode(call("min", call("max", quantize(x, scale, zero_point), low), high), term.dtype)
    if term.op == "dequantize" and is_narrow(term.dtype):
        x, scale, zero_point = operands
        steps = dequantize(x, literal(1, scale.dtype), zero_point)
        return encode(decode(encode(steps, term.dtype)) * scale, term.dtype)
    return encode(call(term.op, *operands, dtype=wide_type(term.dtype)), term.dtype)
