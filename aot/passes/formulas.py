"""Builds a `map` or an epilogue in its simplest form."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aot import ops
from aot.ir import Node, Shape, Value, constant
from aot.ir.expr import Expr, arg, literal
from aot.passes.layouts import broadcast, reshaped, without_repeats
from aot.reference import evaluate_expr

MOST_TERMS = 128
MOST_OPERANDS = 16
"""Limits on what fusion makes, which keep kernels in registers and compile time linear."""


def build_map(expr: Expr, operands: Sequence[Value], shape: Shape) -> Value:
    """Each operand has the rank of `shape`, and broadcasts to it."""
    expr, operands = tidied(expr, operands)
    if expr.op == "arg":
        return broadcast(operands[0], shape)
    if all(operand.data is not None for operand in operands) and len(operands) < 2:
        data = evaluate_expr(expr, [operand.data for operand in operands if operand.data is not None])
        return broadcast(reshaped(constant(data), (1,) * (len(shape) - data.ndim) + data.shape), shape)
    return broadcast(ops.map_expr(expr, operands), shape)


def with_epilogue(
    node: ops.WithEpilogue, expr: Expr, extras: Sequence[Value], main: Sequence[Value] | None = None
) -> Value:
    """The node with another epilogue, and with other main operands if they are given."""
    expr, extras = tidied(expr, extras, 1)
    main = node.main if main is None else main
    return replace(node, inputs=(*main, *extras), epilogue=None if expr is arg(0, expr.dtype) else expr).output


def is_plain(node: Node) -> bool:
    return not isinstance(node, ops.WithEpilogue) or node.epilogue is None


def tidied(expr: Expr, operands: Sequence[Value], first: int = 0) -> tuple[Expr, list[Value]]:
    """Operands, which are the arguments from `first` on, come once each in order of use. Scalars become literals."""
    kept: dict[Value, Expr] = {}
    replacements: dict[Expr, Expr] = {}
    lean: dict[Value, Value] = {}
    for term in expr.terms():
        if term.op == "arg" and term.value >= first:
            given = operands[term.value - first]
            value = lean[given] = lean.get(given) or without_repeats(given)
            if value.data is not None and value.size == 1:
                replacements[term] = literal(np.asarray(value.data).reshape(()), value.dtype)
            else:
                replacements[term] = kept.setdefault(value, arg(first + len(kept), value.dtype))
    if any(term is not replacement for term, replacement in replacements.items()):
        expr = expr.transform(replacements.get)
    return expr, list(kept)
