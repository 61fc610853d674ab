"""`map`, and the epilogue that other primitives share with it."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import numpy.typing as npt

from aot.ir import Node, Shape, TensorType, Value
from aot.ir.expr import Expr, arg, call
from aot.ir.types import BOOL, is_float
from aot.ops.core import IllFormedError, apply, require, shape_rule
from aot.ops.scalars import CONVERSIONS, SCALARS
from aot.ops.views import with_rank

MAIN_OPERANDS = {"conv": 3, "matmul": 3, "pool": 1, "reduce": 1, "normalize": 1}
"""The primitives that take an `epilogue`, with their number of inputs before the epilogue's own.

An epilogue's argument 0 is the primitive's plain result. The others are the extra inputs, which broadcast to it.
"""


def compute(formula: Callable[..., Expr], *operands: Value) -> Value:
    """Applies a formula to each element, as in `compute(lambda x, y: x * y + 1, a, b)`. Broadcasts as numpy does."""
    return map_expr(formula(*(arg(k, operand.dtype) for k, operand in enumerate(operands))), operands)


def map_expr(expr: Expr, operands: Sequence[Value]) -> Value:
    rank = max(operand.rank for operand in operands)
    return apply("map", [with_rank(operand, rank) for operand in operands], expr=expr).output


def scalar(op: str, *operands: Value) -> Value:
    return compute(lambda *args: call(op, *args), *operands)


def cast(x: Value, dtype: npt.DTypeLike) -> Value:
    return x if x.dtype == dtype else compute(lambda element: element.cast(dtype), x)


def broadcast_shape(*shapes: Shape) -> Shape:
    result = []
    for axis in range(-max(map(len, shapes)), 0):
        sizes = {shape[axis] for shape in shapes if len(shape) >= -axis} - {1}
        if len(sizes) > 1:
            raise IllFormedError(f"shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
        result.append(sizes.pop() if sizes else 1)
    return tuple(result)


@shape_rule("map")
def _map(node: Node) -> TensorType:
    require(len({operand.rank for operand in node.inputs}) == 1, "the operands differ in rank")
    _check(node["expr"], tuple(operand.dtype for operand in node.inputs))
    return TensorType(node["expr"].dtype, broadcast_shape(*(operand.shape for operand in node.inputs)))


def after_epilogue(node: Node, plain: TensorType) -> TensorType:
    extras = node.inputs[MAIN_OPERANDS[node.op] :]
    epilogue: Expr | None = node["epilogue"]
    if epilogue is None:
        require(not extras, "too many operands")
        return plain
    for extra in extras:
        fits = extra.rank == len(plain.shape) and broadcast_shape(extra.shape, plain.shape) == plain.shape
        require(fits, f"{extra.type} does not broadcast to the result {plain}")
    _check(epilogue, (plain.dtype, *(extra.dtype for extra in extras)))
    return TensorType(epilogue.dtype, plain.shape)


@lru_cache(maxsize=4096)  # passes rebuild the same nodes many times
def _check(expr: Expr, dtypes: tuple[np.dtype[np.generic], ...]) -> None:
    for term in expr.terms():
        if term.op == "arg":
            require(term.value < len(dtypes) and term.dtype == dtypes[term.value], f"{term} has another type")
        elif term.op != "literal" and term.op not in CONVERSIONS:
            row, common = SCALARS[term.op], term.args[-1].dtype
            wanted = [BOOL if term.op == "where" else common] + [common] * (row.arity - 1)
            require([operand.dtype for operand in term.args] == wanted, f"the operands of {term.op} differ in type")
            require(row.floating if is_float(common) else row.signed, f"{term.op} does not take {common}")
