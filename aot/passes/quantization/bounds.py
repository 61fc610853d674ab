"""How large integers can get, whatever the model's inputs are."""

import math
from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from aot import ops
from aot.ir import Array, DType, Node, Value
from aot.ir.expr import Expr
from aot.ir.types import integer_range, is_integer
from aot.passes.formulas import is_plain
from aot.reference import known

Bounds = tuple[Array, Array]
"""The lowest and highest values, as float64 that broadcast to what they bound."""

INT32_MAX = 2**31 - 1

_found: WeakKeyDictionary[Value, Bounds] = WeakKeyDictionary()


def magnitude(bounds: Bounds) -> Array:
    return np.asarray(np.maximum(np.abs(bounds[0]), np.abs(bounds[1])))


def _of_type(dtype: DType) -> Bounds:
    low, high = integer_range(dtype)
    return np.array(low, np.float64), np.array(high, np.float64)


def _within(dtype: DType, bounds: Bounds) -> Bounds:
    low, high = _of_type(dtype)
    return bounds if (bounds[0] >= low).all() and (bounds[1] <= high).all() else (low, high)


def _hull(value: Value) -> Bounds:
    low, high = value_bounds(value)
    return np.asarray(low.min()), np.asarray(high.max())


def _product(left: Bounds, right: Bounds) -> Bounds:
    corners = np.broadcast_arrays(*(a * b for a in left for b in right))
    return np.min(corners, axis=0), np.max(corners, axis=0)


def value_bounds(value: Value) -> Bounds:
    if (data := known(value)) is not None:
        return (data.astype(np.float64),) * 2
    stack = [value]  # upstream first, so that a long chain does not recurse
    while value not in _found:
        node = _bounding_node(stack[-1])
        operands = [x for x in node.inputs if is_integer(x.dtype) and not x.static] if node else []
        if waiting := next((x for x in operands if x not in _found), None):
            stack.append(waiting)
        else:
            last = stack.pop()
            _found[last] = _result_bounds(node) if node else _of_type(last.dtype)
    return _found[value]


def _bounding_node(value: Value) -> Node | None:
    """The node that makes the value, if its operands may say more than the type does."""
    node = value.made_by(ops.View, ops.Map, ops.Product, ops.Pool, ops.Reduce)
    if node is None or value.dtype.itemsize == 1 or not is_plain(node):
        return None
    return node if all(x.size for x in node.inputs) else None


def _result_bounds(node: Node) -> Bounds:
    value = node.output
    if isinstance(node, ops.View):
        return _hull(node.inputs[0])
    if isinstance(node, ops.Map):
        return expr_bounds(node.expr, node.inputs)
    if isinstance(node, ops.Product):
        return _within(value.dtype, sum_bounds(node))
    if isinstance(node, ops.Pool | ops.Reduce) and node.kind == "add":
        low, high = _hull(node.inputs[0])
        count = summand_count(node)
        return _within(value.dtype, (np.minimum(low, 0) * count, np.maximum(high, 0) * count))
    return _of_type(value.dtype)


def summand_count(node: ops.Pool | ops.Reduce) -> int:
    """The most elements that one result of a `pool` or `reduce` takes."""
    if isinstance(node, ops.Pool):
        return math.prod(window.size for window in node.windows)
    return math.prod(node.inputs[0].shape[axis] for axis in node.axes)


def sum_bounds(node: ops.Product) -> Bounds:
    """Of the true sums of a `conv` or `matmul`, per channel."""
    x, weights, bias = node.inputs[:3]
    low, high = _hull(x)
    if isinstance(node, ops.Conv):
        low, high = np.minimum(low, node.fill), np.maximum(high, node.fill)
    terms = _product((low, high), value_bounds(weights))
    lowest, highest = (channel_sums(node, np.broadcast_to(term, weights.shape)) for term in terms)
    bias_low, bias_high = value_bounds(bias)
    return lowest.min(axis=0) + bias_low, highest.max(axis=0) + bias_high


def largest_partial_sum(node: ops.Product) -> Array:
    """Per channel and without the bias, in whichever order a kernel adds the products."""
    x, weights = (magnitude(value_bounds(value)) for value in node.inputs[:2])
    reach = max(x.max(), abs(node.fill))
    return np.asarray(channel_sums(node, np.broadcast_to(weights, node.inputs[1].shape)).max(axis=0) * reach)


def channel_sums(node: ops.Product, weights: Array) -> Array:
    """Sums the weights of each output of a `conv` or `matmul`, giving [matrices, channels]."""
    if isinstance(node, ops.Conv):
        return np.asarray(weights.reshape(1, len(weights), -1).sum(axis=-1, dtype=np.float64))
    return np.asarray(weights.sum(axis=-2, dtype=np.float64)).reshape(-1, weights.shape[-1])


def expr_bounds(expr: Expr, operands: Sequence[Value]) -> Bounds:
    if expr.op == "arg":
        return value_bounds(operands[expr.value])
    if expr.op == "literal":
        return np.array(expr.value, np.float64), np.array(expr.value, np.float64)
    integers = all(is_integer(operand.dtype) for operand in expr.args)
    if expr.op not in ("cast", "add", "sub", "mul", "mulhi") or not integers:
        return _of_type(expr.dtype)
    left, *others = (expr_bounds(operand, operands) for operand in expr.args)
    if expr.op == "cast":
        return _within(expr.dtype, left)
    low, high = others[0]
    if expr.op == "mul":
        return _within(expr.dtype, _product(left, (low, high)))
    if expr.op == "mulhi":
        least, most = _product(left, (low, high))
        return np.floor(least / 2**32), np.floor(most / 2**32)
    low, high = (low, high) if expr.op == "add" else (-high, -low)
    return _within(expr.dtype, (left[0] + low, left[1] + high))
