"""Carries errors through a scalar expression.

Smooth operations pass their operands' errors on and add their own. An *edge*, such as a comparison or a cast to an
integer, jumps instead. So the expression is evaluated with each edge's operand at its value, then at the near end of
its error and then at the far end, and the bounds cover all three.
"""

from collections.abc import Sequence

import numpy as np

from aot.ir import Array
from aot.ir.expr import Expr, arg, call, literal, lookup, quantize
from aot.ir.types import F32, F64, is_float, is_narrow
from aot.reference.interpreter import evaluate_expr
from aot.reference.rounding.estimates import EXACTLY, Accuracy, Bounds, Estimate, distance, magnitude

_EDGES = {"floor", "ceil", "trunc", "round", "sign", "mod", "fmod", "bitcast"}
_UNROUNDED = {"min", "max", "neg", "abs", "where", "lookup"} | _EDGES - {"mod"}
_ROUNDED_ONCE = {"add", "sub", "mul", "div", "mod", "sqrt", "cast", "dequantize"}
_SATURATING = {"sigmoid", "tanh", "erf"}
_LIBRARY_ROUNDINGS = 8
"""A function of the C library or of vector_math.h is within four units in the last place."""
_MOST_AT_ONCE = 1 << 16


def formula_bounds(expr: Expr, arguments: Sequence[Estimate], accuracy: Accuracy) -> Bounds:
    """The arguments have one rank, and broadcast."""
    if not any(is_float(term.dtype) for term in expr.terms()):
        return Estimate(evaluate_expr(expr, [argument.value for argument in arguments]), EXACTLY).bounds()
    return _in_pieces(expr.transform(_with_division_apart), arguments, accuracy)


def _with_division_apart(term: Expr) -> Expr | None:
    if term.op != "quantize":
        return None
    x, scale, zero_point = term.args
    return quantize(x / scale, literal(1, x.dtype), zero_point)


def _in_pieces(expr: Expr, arguments: Sequence[Estimate], accuracy: Accuracy) -> Bounds:
    """Every term takes several arrays of float64, so large tensors are halved."""
    shape = np.broadcast_shapes(*(argument.value.shape for argument in arguments))
    if np.prod(shape) <= _MOST_AT_ONCE:
        return _bounds(expr, arguments, accuracy)
    axis = next(axis for axis, size in enumerate(shape) if size > 1)

    def half(array: Array, which: int) -> Array:
        return np.array_split(array, 2, axis)[which] if array.ndim and array.shape[axis] > 1 else array

    pieces = []
    for which in (0, 1):
        halves = [Estimate(half(each.value, which), half(each.error, which)) for each in arguments]
        piece = _in_pieces(expr, halves, accuracy)
        own_shape = np.broadcast_shapes(*(each.value.shape for each in halves))
        pieces.append([np.broadcast_to(array, own_shape) for array in (piece.expected, piece.low, piece.high)])
    return Bounds(*(np.concatenate(pair, axis) for pair in zip(*pieces, strict=True)))


def _bounds(expr: Expr, arguments: Sequence[Estimate], accuracy: Accuracy) -> Bounds:
    central = _estimates(expr, arguments, accuracy, 0, {})
    found = central[expr].bounds()
    settled: dict[Expr, Estimate] = {}
    for term, estimate in central.items():
        in_doubt = _is_edge(term) and not all(central[operand].is_exact for operand in term.args)
        if not in_doubt and all(operand in settled for operand in term.args):
            settled[term] = estimate
    if expr not in settled:
        for direction in (-1, 1):
            found = found.joined(_estimates(expr, arguments, accuracy, direction, settled)[expr].bounds())
    return found


def _estimates(
    expr: Expr, arguments: Sequence[Estimate], accuracy: Accuracy, direction: int, settled: dict[Expr, Estimate]
) -> dict[Expr, Estimate]:
    found = dict(settled)
    for term in expr.terms():
        if term in found:
            continue
        operands = [found[operand] for operand in term.args]
        if term.op == "arg":
            found[term] = arguments[term.value]
        elif term.op == "literal":
            found[term] = Estimate(np.asarray(term.value), EXACTLY)
        elif _is_edge(term):
            found[term] = _estimate(term, _pushed(term, operands, direction), accuracy)
        else:
            found[term] = _estimate(term, operands, accuracy)
    return found


def _is_edge(term: Expr) -> bool:
    return term.op in _EDGES or not is_float(term.dtype) or is_narrow(term.dtype)


def _pushed(term: Expr, operands: Sequence[Estimate], direction: int) -> list[Estimate]:
    """An edge's operands, moved away from zero or towards it, which `abs` and a float's bits agree on."""
    values = [operand.value for operand in operands]
    errors = [operand.error for operand in operands]
    if direction and term.op in ("lt", "le", "eq") and not all(operand.is_exact for operand in operands):
        # Moving both sides alike would change nothing.
        both, first = errors[0] + errors[1], errors[0] >= errors[1]
        errors = [np.where(first, both, 0), np.where(first, 0, both)]
        if term.op == "eq" and direction > 0:
            values[0] = np.where(distance(values[0], values[1]) <= both, values[1], values[0])
            errors = [EXACTLY, EXACTLY]
    for k, (value, error) in enumerate(zip(values, errors, strict=True)):
        if direction and error.any():
            moved = np.where(error > 0, value + direction * np.copysign(error, value), value)
            values[k] = moved.astype(value.dtype)
    return [Estimate(value, EXACTLY) for value in values]


def _apply(term: Expr, operands: Sequence[Array], dtype: np.dtype[np.generic]) -> Array:
    arguments = [arg(position, operand.dtype) for position, operand in enumerate(operands)]
    if term.op == "lookup":
        return evaluate_expr(lookup(term.value, arguments[0], dtype), operands)
    return evaluate_expr(call(term.op, *arguments, dtype=dtype), operands)


def _estimate(term: Expr, operands: Sequence[Estimate], accuracy: Accuracy) -> Estimate:
    value = _apply(term, [operand.value for operand in operands], term.dtype)
    is_exact = all(operand.is_exact for operand in operands)
    if not is_float(term.dtype) or is_narrow(term.dtype) or (is_exact and term.op in _UNROUNDED):
        return Estimate(value, EXACTLY)
    wide = [operand.value.astype(F64) if is_float(operand.value.dtype) else operand.value for operand in operands]
    precise = _apply(term, wide, F64)
    inherited = np.zeros(value.shape)
    for k, operand in enumerate(operands):
        if not operand.is_exact:
            ends = (_apply(term, [*wide[:k], wide[k] + side * operand.error, *wide[k + 1 :]], F64) for side in (-1, 1))
            inherited += np.maximum(*(distance(end, precise) for end in ends))
            if term.op != "where":
                inherited[np.broadcast_to(np.isinf(operand.error), value.shape)] = np.inf
    if term.op == "div":
        inherited[np.broadcast_to(magnitude(wide[1]) < operands[1].error, value.shape)] = np.inf
    if term.op in _UNROUNDED:
        return Estimate(value, inherited)
    size = np.where(np.isfinite(value), magnitude(precise), 0)
    if term.op in _ROUNDED_ONCE:
        always = term.dtype != F32 or (term.op == "div" and accuracy.either_tie)
        is_rounded = (inherited > 0) | (value != precise) | always
        return Estimate(value, inherited + np.where(is_rounded, accuracy.error(term.dtype, size), 0))
    own = accuracy.error(term.dtype, size, _LIBRARY_ROUNDINGS)
    return Estimate(value, inherited + own + (accuracy.tails if term.op in _SATURATING else 0))
