"""Cheaper forms of functions of bytes. There are few enough cases to check that each gives the very same result."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from aot import ops
from aot.frontend.common.fixed_point import Levels
from aot.frontend.tflite.operands import Operand
from aot.frontend.tflite.registry import TfliteNode
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr, arg, call
from aot.ir.types import I8, I32, I64
from aot.reference import evaluate_expr

Formula = Callable[..., Expr]

EVERY_BYTE = np.arange(256).astype(I8)
"""In a table's order: a negative index counts from its end."""


def tabulate(formula: Formula, *arguments: Array) -> Array:
    expr = formula(*(arg(k, argument.dtype) for k, argument in enumerate(arguments)))
    return np.broadcast_to(evaluate_expr(expr, arguments), np.broadcast_shapes(*(x.shape for x in arguments)))


def byte_table(node: TfliteNode, table: Array, x: Value) -> Value:
    """A table that only shifts and clamps needs no memory."""
    if node.scope.options.updatable:
        return ops.gather(constant(table), x)
    if table.dtype == x.dtype and (table == EVERY_BYTE).all():
        return x
    levels = Levels(table.dtype, 0, int(table.min()), int(table.max()))
    if line := _fitted(_Line((1,), 0, is_high=False), [EVERY_BYTE], table, levels):
        return ops.compute(line, x)
    return ops.gather(constant(table), x)


def elementwise(
    node: TfliteNode, formula: Formula, *operands: Operand, slopes: Sequence[float] = (), levels: Levels
) -> Value:
    """`slopes` are the steps of the result for a step of each operand, if the formula is a rounded straight line."""
    values = [operand.value for operand in operands]
    if any(value.dtype != I8 or not value.size for value in values):
        return ops.compute(formula, *values)
    cases = np.meshgrid(
        *(EVERY_BYTE if x.data is None else np.unique(x.data) for x in values), indexing="ij", sparse=True
    )
    varying = [value for value in values if value.data is None or value.size > 1]
    if node.scope.options.updatable:  # which line fits, if any, depends on the scales
        slopes = ()
    if not slopes and len(varying) != 1:
        return ops.compute(formula, *values)
    results = tabulate(formula, *cases)
    offset = levels.zero_point - sum(slope * x.zero_point for slope, x in zip(slopes, operands, strict=False))
    for candidate in _lines(slopes, offset) if slopes else ():
        if line := _fitted(candidate, cases, results, levels):
            return ops.compute(line, *values)
    if len(varying) == 1 and varying[0].data is None:
        return ops.with_rank(byte_table(node, results.reshape(-1), varying[0]), max(value.rank for value in values))
    return ops.compute(formula, *values)


@dataclass(frozen=True)
class _Line:
    """`(a * multiplier + b * multiplier + ... + addend) >> shift`"""

    multipliers: tuple[int, ...]
    shift: int
    is_high: bool
    """Whether the multipliers have 8 more fraction bits, which each product drops."""

    def products(self, *elements: Expr) -> Expr:
        def product(element: Expr, multiplier: int) -> Expr:
            if self.is_high:
                return call("mulhi", element.cast(I32) << 24, multiplier)
            return element.cast(I32) if multiplier == 1 else element.cast(I32) * multiplier

        return reduce(Expr.__add__, map(product, elements, self.multipliers))


def _lines(slopes: Sequence[float], offset: float) -> Iterator[_Line]:
    """From the cheapest to the most precise."""

    def nearest(bits: int) -> tuple[int, ...]:
        return tuple(round(math.ldexp(slope, bits)) for slope in slopes)

    shift = min(31 - math.frexp(128 * sum(map(abs, slopes)) + abs(offset) + 2)[1], 30)
    if shift < 0:
        return
    yield _Line(nearest(0), 0, is_high=False)
    for changes in itertools.product((0, -1, 1), repeat=len(slopes)):
        yield _Line(tuple(m + change for m, change in zip(nearest(shift), changes, strict=True)), shift, is_high=False)
    shift = min(shift, 22 - math.frexp(max(map(abs, slopes)))[1])
    if shift > 0:
        yield _Line(nearest(shift + 8), shift, is_high=True)


def _fitted(line: _Line, cases: Sequence[Array], results: Array, levels: Levels) -> Formula | None:
    """The line with an addend that makes it give `results`, if there is one."""
    products = tabulate(line.products, *cases).astype(I64)
    slack = (results.astype(I64) << line.shift) - products
    is_low, is_high = results == levels.low, results == levels.high
    least = slack.max(where=~is_low, initial=-(2**31))
    most = (slack + (1 << line.shift) - 1).min(where=~is_high, initial=2**31 - 1)
    addend = int(np.clip(0, least, most))
    if least > most or np.abs(products + addend).max() >= 2**31:
        return None

    def formula(*elements: Expr) -> Expr:
        total = line.products(*elements) + addend if addend else line.products(*elements)
        return levels.saturated(total >> line.shift if line.shift else total)

    return formula
