"""The least and the most that a small integer tensor can hold, whatever the model's inputs.

This is how shape arithmetic carries on past a tensor whose extent depends on the data.
"""

from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import numpy.typing as npt

from aot import ops
from aot.frontend.common.limits import is_foldable
from aot.ir import Array, DType, Node, Value
from aot.ir.expr import Expr
from aot.ir.types import BOOL, integer_range, is_integer
from aot.reference import known, run_node

Interval = tuple[Array, Array]
"""Arrays of Python integers, which cannot overflow."""

_LARGEST = 64
_found: WeakKeyDictionary[Value, Interval] = WeakKeyDictionary()


def interval(value: Value) -> Interval | None:
    if not _is_tracked(value):
        return None
    stack = [value]
    while stack:
        top = stack[-1]
        waiting = [] if top in _found else [operand for operand in _operands(top) if operand not in _found]
        stack += waiting
        if not waiting and stack.pop() not in _found:
            low, high = (np.broadcast_to(np.asarray(bound, object), top.shape) for bound in _interval(top))
            _found[top] = low, high
    return _found[value]


def assume(value: Value, low: npt.ArrayLike, high: npt.ArrayLike) -> None:
    """Records what is known about the input of a body."""
    least, most = (np.broadcast_to(np.asarray(bound, object), value.shape) for bound in (low, high))
    _found[value] = least, most


def span(value: Value) -> tuple[int, int]:
    """The interval of one integer."""
    low, high = interval(value) or _any_of(value.dtype)
    return int(np.min(low)), int(np.max(high))


def _is_counted(dtype: DType) -> bool:
    return dtype == BOOL or (is_integer(dtype) and dtype.kind in "iu")


def _is_tracked(value: Value) -> bool:
    return _is_counted(value.dtype) and value.size <= _LARGEST


def _operands(value: Value) -> Sequence[Value]:
    """What the interval of a value is found from, if anything."""
    node = None if value.static else value.made_by(ops.Map, ops.View, ops.Concat, ops.Reduce)
    return node.inputs if node and all(map(_is_tracked, node.inputs)) else ()


def _any_of(dtype: DType) -> tuple[Any, Any]:
    return (0, 1) if dtype == BOOL else integer_range(dtype)


def _interval(value: Value) -> tuple[Any, Any]:
    if is_foldable(value):
        data = np.asarray(known(value)).astype(object) + 0
        return data, data
    operands = [_found[operand] for operand in _operands(value)]
    node = value.node
    if not operands or node is None or (isinstance(node, ops.Reduce) and node.kind not in ("min", "max")):
        return _any_of(value.dtype)
    if isinstance(node, ops.Map):
        return _of_expression(node.expr, operands)
    return _monotonic(node, [low for low, _ in operands]), _monotonic(node, [high for _, high in operands])


def _monotonic(node: Node, bounds: Sequence[Array]) -> Any:
    typed = [bound.astype(operand.dtype) for bound, operand in zip(bounds, node.inputs, strict=True)]
    return run_node(node, typed)[0].astype(object) + 0


def _of_expression(expr: Expr, operands: Sequence[Interval]) -> tuple[Any, Any]:
    terms = expr.terms()
    if not all(_is_counted(term.dtype) for term in terms):
        return _any_of(expr.dtype)

    def one_element(*bounds: int) -> tuple[int, int]:
        found: dict[Expr, tuple[int, int]] = {}
        for term in terms:
            if term.op == "arg":
                found[term] = bounds[2 * term.value], bounds[2 * term.value + 1]
                continue
            least, most = _any_of(term.dtype)
            low, high = _of_term(term, [found[operand] for operand in term.args]) or (least, most)
            found[term] = (low, high) if least <= low and high <= most else (least, most)
        return found[expr]

    each: Any = np.frompyfunc(one_element, 2 * len(operands), 2)
    low, high = each(*(bound for pair in operands for bound in pair))
    return low, high


def _of_term(term: Expr, operands: Sequence[tuple[int, int]]) -> tuple[int, int] | None:
    match term.op, operands:
        case "literal", _:
            return int(term.value), int(term.value)
        case "cast", [(a, b)] if term.dtype == BOOL:
            return int(not a <= 0 <= b), int(not a == b == 0)
        case "cast", [x]:
            return x
        case "add", [(a, b), (c, d)]:
            return a + c, b + d
        case "sub", [(a, b), (c, d)]:
            return a - d, b - c
        case "mul", [(a, b), (c, d)]:
            return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)
        case "div", [(a, b), (c, d)] if a >= 0 and c > 0:
            return a // d, b // c
        case "min", [(a, b), (c, d)]:
            return min(a, c), min(b, d)
        case "max", [(a, b), (c, d)]:
            return max(a, c), max(b, d)
        case "lt", [(a, b), (c, d)]:
            return int(b < c), int(a < d)
        case "le", [(a, b), (c, d)]:
            return int(b <= c), int(a <= d)
        case "eq", [(a, b), (c, d)]:
            return int(a == b == c == d), int(a <= d and c <= b)
        case "not", [(a, b)] if term.dtype == BOOL:
            return 1 - b, 1 - a
        case "and", [(a, b), (c, d)] if term.dtype == BOOL:
            return a & c, b & d
        case "or", [(a, b), (c, d)] if term.dtype == BOOL:
            return a | c, b | d
        case "where", [(surely, maybe), (a, b), (c, d)]:
            return (a, b) if surely else (min(a, c), max(b, d)) if maybe else (c, d)
    return None
