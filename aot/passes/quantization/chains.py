"""A chain of elementwise nodes, seen as one expression."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import numpy.typing as npt

from aot import ops
from aot.intervals import expr_interval
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr, arg, dequantize, literal
from aot.ir.types import BOOL, I32, is_float
from aot.passes.layouts import compact
from aot.passes.quantization.operands import SEARCH_DEPTH, Quantized, integers_behind
from aot.reference import elements, evaluate_expr

FloatRange = tuple[Array, Array]
"""An interval in float64, for weighing against scales."""


def largest_magnitude(bounds: FloatRange) -> Array:
    return np.asarray(np.maximum(np.abs(bounds[0]), np.abs(bounds[1])))


class MapChain:
    """Expressions whose arguments are positions in `operands`."""

    def __init__(
        self,
        rank: int,
        find_integers: Callable[[Value], Quantized | None] = integers_behind,
        *,
        updatable: bool = False,
    ) -> None:
        self.rank = rank
        self.updatable = updatable
        """Whether an expression's form must follow from its types, and not from its numbers."""
        self._find_integers = find_integers
        self.operands: list[Value] = []
        self.origin: list[str] = []
        self._inlined: dict[Value, Expr] = {}

    def operand(self, value: Value) -> Expr:
        if value.static and value.size == 1:
            return literal(elements(value), value.dtype)
        if value not in self.operands:
            self.operands.append(value)
        return arg(self.operands.index(value), value.dtype)

    def constant(self, data: npt.ArrayLike, dtype: npt.DTypeLike) -> Expr:
        array = compact(np.asarray(data).astype(dtype))
        return self.operand(constant(array.reshape((1,) * (self.rank - array.ndim) + array.shape)))

    def inline(self, value: Value, depth: int = 0) -> Expr:
        """How a float value follows from the integers, and the other values, upstream of its `map` nodes."""
        if value not in self._inlined:
            node = value.made_by(ops.Map)
            if value.static or depth == SEARCH_DEPTH or not (is_float(value.dtype) or value.dtype == BOOL):
                expr = self.operand(value)
            elif source := self._find_integers(value):
                expr = dequantize(*map(self.operand, (source.integers, source.scale, source.zero_point)))
                if total := plain_sum(source.integers):
                    self.origin += total.origin
            elif node:
                expr = node.expr.substitute([self.inline(operand, depth + 1) for operand in node.inputs])
                self.origin += node.origin
            else:
                expr = self.operand(value)
            self._inlined[value] = expr
        return self._inlined[value]

    def reads(self, expr: Expr) -> list[Value]:
        return [self.operands[term.value] for term in expr.terms() if term.op == "arg"]

    def known(self, expr: Expr) -> Array | None:
        return self.evaluate(expr, {}) if all(value.static for value in self.reads(expr)) else None

    def evaluate(self, expr: Expr, given: dict[Value, Array]) -> Array:
        """`given` has the elements of each operand that the expression reads and that is not static."""
        read = set(self.reads(expr))
        arguments = [given[x] if x in given else elements(x) if x in read else np.empty(0) for x in self.operands]
        return evaluate_expr(expr, arguments)

    def bounds(self, expr: Expr) -> FloatRange:
        return expr_interval(expr, self.operands).as_floats()

    def build(self, expr: Expr, *, fuse: bool) -> Value:
        """A value that broadcasts to the chain's shape. With `fuse`, what only rounds one sum is its epilogue."""
        if (data := self.known(expr)) is not None:
            return constant(data)
        operands = sorted(self.reads(expr), key=lambda value: value.static)
        expr = expr.substitute([arg(operands.index(x) if x in operands else 0, x.dtype) for x in self.operands])
        first, *extras = operands
        if expr.op == "arg":
            return first
        fits = ops.broadcast_shape(*(value.shape for value in operands)) == first.shape
        if fuse and (node := plain_sum(first)) and fits and all(extra.static for extra in extras):
            extras = [ops.with_rank(extra, first.rank) for extra in extras]
            return replace(node, inputs=(*node.inputs, *extras), epilogue=expr).output
        return ops.map_expr(expr, operands)


def plain_sum(value: Value) -> ops.WithEpilogue | None:
    node = value.made_by(ops.WithEpilogue)
    return node if node and node.epilogue is None and value.dtype == I32 else None
