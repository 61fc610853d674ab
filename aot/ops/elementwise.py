"""`map`, and the epilogue that other primitives share with it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import ClassVar

import numpy as np
import numpy.typing as npt

from aot.ir import Node, Shape, TensorType, Value
from aot.ir.expr import Expr, arg, call
from aot.ir.types import BOOL, I32, is_float
from aot.ops.axes import AxisMap, same_axis
from aot.ops.core import IllFormedError, Primitive, require
from aot.ops.requantize import REQUANTIZATIONS
from aot.ops.scalars import CONVERSIONS, SCALARS
from aot.ops.views import with_rank


def compute(formula: Callable[..., Expr], *operands: Value) -> Value:
    """Applies a formula to each element, as in `compute(lambda x, y: x * y + 1, a, b)`. Broadcasts as numpy does."""
    return map_expr(formula(*(arg(k, operand.dtype) for k, operand in enumerate(operands))), operands)


def map_expr(expr: Expr, operands: Sequence[Value]) -> Value:
    rank = max(operand.rank for operand in operands)
    return Map(tuple(with_rank(operand, rank) for operand in operands), expr=expr).output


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


@dataclass(frozen=True, eq=False)
class Map(Primitive):
    op = "map"
    expr: Expr

    def shape_rule(self) -> TensorType:
        require(len({operand.rank for operand in self.inputs}) == 1, "the operands differ in rank")
        check_expr(self.expr, tuple(operand.dtype for operand in self.inputs))
        return TensorType(self.expr.dtype, broadcast_shape(*(operand.shape for operand in self.inputs)))

    def follows(self, axis: int) -> AxisMap:
        return same_axis(self, axis)


@dataclass(frozen=True, eq=False)
class WithEpilogue(Primitive):
    """A primitive that can apply a formula to its result."""

    main_count: ClassVar[int] = 1
    """The number of inputs before the epilogue's own."""
    epilogue: Expr | None = field(default=None, kw_only=True)
    """Its argument 0 is the primitive's plain result. The others are the `extras`, which broadcast to it."""

    @property
    def main(self) -> tuple[Value, ...]:
        return self.inputs[: self.main_count]

    @property
    def extras(self) -> tuple[Value, ...]:
        return self.inputs[self.main_count :]

    def after_epilogue(self, plain: TensorType) -> TensorType:
        if self.epilogue is None:
            require(not self.extras, "too many operands")
            return plain
        for extra in self.extras:
            fits = extra.rank == len(plain.shape) and broadcast_shape(extra.shape, plain.shape) == plain.shape
            require(fits, f"{extra.type} does not broadcast to the result {plain}")
        check_expr(self.epilogue, (plain.dtype, *(extra.dtype for extra in self.extras)))
        return TensorType(self.epilogue.dtype, plain.shape)


def formula_of(node: Node) -> Expr | None:
    """A map's expression, or an epilogue."""
    if isinstance(node, Map):
        return node.expr
    return node.epilogue if isinstance(node, WithEpilogue) else None


@lru_cache(maxsize=4096)  # passes rebuild the same nodes many times
def check_expr(expr: Expr, dtypes: tuple[np.dtype[np.generic], ...]) -> None:
    for term in expr.terms():
        if term.op == "arg":
            require(term.value < len(dtypes) and term.dtype == dtypes[term.value], f"{term} has another type")
        elif term.op in REQUANTIZATIONS:
            require([operand.dtype for operand in term.args] == [I32] * 7, f"{term.op} takes seven int32")
        elif term.op not in ("literal", "lookup") and term.op not in CONVERSIONS:
            row, common = SCALARS[term.op], term.args[-1].dtype
            wanted = [BOOL if term.op == "where" else common] + [common] * (row.arity - 1)
            require([operand.dtype for operand in term.args] == wanted, f"the operands of {term.op} differ in type")
            require(row.floating if is_float(common) else row.signed, f"{term.op} does not take {common}")
