"""Reads a float expression as a weighted sum of integers."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from aot.ir import Array, DType
from aot.ir.expr import Expr, call
from aot.ir.types import ACTIVATION_TYPES, I16, I32, I64, INT32_MAX, integer_range, is_float
from aot.passes.quantization.chains import MapChain, largest_magnitude

_FLOAT_NOISE = 2.0**-21


@dataclass(frozen=True)
class Affine:
    """The offset plus each integer expression times its factor. The numbers are float64 and broadcast."""

    factors: dict[Expr, Array]
    offset: Array

    def __add__(self, other: Affine) -> Affine:
        terms = {**self.factors, **other.factors}
        factors = {term: np.asarray(self.factors.get(term, 0.0) + other.factors.get(term, 0.0)) for term in terms}
        return Affine(factors, np.asarray(self.offset + other.offset))

    def __mul__(self, by: Array | float) -> Affine:
        return Affine({term: np.asarray(f * by) for term, f in self.factors.items()}, np.asarray(self.offset * by))

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(numbers).all() for numbers in (self.offset, *self.factors.values()))


def affine_form(chain: MapChain, expr: Expr) -> Affine | None:
    forms: dict[Expr, Affine | None] = {}
    for term in expr.terms():
        form = _form(chain, term, [forms[operand] for operand in term.args])
        forms[term] = form if form and form.is_finite else None
    return forms[expr]


def comparison(chain: MapChain, condition: Expr) -> Expr | None:
    """A condition without floats: one that has none, or the sign of a value that follows from one integer."""
    if not any(is_float(term.dtype) for term in condition.terms()):
        return condition
    if condition.op not in ("lt", "le") or not any(side.op == "literal" and side.value == 0 for side in condition.args):
        return None
    form = affine_form(chain, condition.args[0] - condition.args[1])
    if form is None or len(form.factors) != 1:
        return None
    ((term, factor),) = form.factors.items()
    rising = (factor > 0).all()
    if not (rising or (factor < 0).all()) or term.dtype == I64:
        return None
    root = -form.offset / factor
    root = np.where(np.abs(root - np.rint(root)) < 1e-6, np.rint(root), root)
    limit = np.ceil(root) if rising == (condition.op == "lt") else np.floor(root)
    if np.abs(limit).max() > INT32_MAX:
        return None
    sides = (term.cast(I32), chain.constant(limit, I32))
    integers = call(condition.op, *(sides if rising else sides[::-1]))
    return integers if _settles_ties_alike(chain, condition, integers, term, root) else None


def _settles_ties_alike(chain: MapChain, condition: Expr, integers: Expr, term: Expr, root: Array) -> bool:
    """Next to the root, float32 may round a value to zero that is not, or the other way round."""
    if term.op != "arg":  # a product, which is exact only about its sign
        return bool(((root == 0) | (np.abs(root - np.rint(root)) > np.abs(root) * _FLOAT_NOISE)).all())
    if term.dtype not in ACTIVATION_TYPES:  # a sum, whose rounding is open
        return True
    x = chain.operands[term.value]
    near = [np.clip(np.rint(root) + step, *integer_range(x.dtype)).astype(x.dtype) for step in (-1, 0, 1)]
    return all((chain.evaluate(condition, {x: at}) == chain.evaluate(integers, {x: at})).all() for at in near)


def _form(chain: MapChain, term: Expr, operands: list[Affine | None]) -> Affine | None:
    if (data := chain.known(term)) is not None:
        return Affine({}, data.astype(np.float64))
    if term.op == "arg":
        return Affine({term: np.array(1.0)}, np.array(0.0)) if term.dtype in (*ACTIVATION_TYPES, I32) else None
    forms = [form for form in operands if form]
    if term.dtype.kind != "f" or term.dtype.itemsize < 4 or len(forms) < len(operands):
        return None
    match term.op, forms:
        case "dequantize", [x, scale, zero_point] if not scale.factors:
            return (x + zero_point * -1) * scale.offset
        case "cast", [x]:
            return x
        case "neg", [x]:
            return x * -1
        case "add", [a, b]:
            return a + b
        case "sub", [a, b]:
            return a + b * -1
        case "div", [a, b] if not b.factors:
            return a * (1 / b.offset)
        case "mul", [a, b] if not b.factors:
            return a * b.offset
        case "mul", [a, b] if not a.factors:
            return b * a.offset
        case "mul", [a, b]:
            return _product(chain, a, b)
    return None


def _product(chain: MapChain, a: Affine, b: Affine) -> Affine | None:
    """Of two dequantised values."""
    centered, scale, largest = [], np.array(1.0), 1.0
    for form in (a, b):
        if len(form.factors) != 1:
            return None
        ((term, factor),) = form.factors.items()
        zero_point = -form.offset / factor
        if term.dtype not in ACTIVATION_TYPES or not np.allclose(zero_point, np.rint(zero_point), rtol=0, atol=1e-6):
            return None
        low, high = chain.bounds(term)
        largest *= largest_magnitude((low - zero_point, high - zero_point)).max()
        centered.append((term, np.rint(zero_point)))
        scale = scale * factor
    (left, left_zero), (right, right_zero) = centered
    if largest >= 2**40:
        return None

    def less(term: Expr, zero_point: Array, dtype: DType = I32) -> Expr:
        return term.cast(dtype) - chain.constant(zero_point, dtype)

    if largest < INT32_MAX:
        return Affine({less(left, left_zero) * less(right, right_zero): scale}, np.array(0.0))
    # Of two 16-bit values, the product fits in int32 as long as one keeps its zero point.
    if left.dtype == right.dtype == I16 and np.abs(left_zero + 0.5).max() < 2**15:
        factors = {less(left, left_zero) * right.cast(I32): scale, left: -right_zero * scale}
        return Affine(factors, left_zero * right_zero * scale)
    return Affine({less(left, left_zero, I64) * less(right, right_zero, I64): scale}, np.array(0.0))
