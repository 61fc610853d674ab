"""The intervals of a graph's values, found on demand from those of their operands."""

import math
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import numpy.typing as npt

from aot import ops
from aot.intervals.expressions import deciding_terms, product_range, range_given
from aot.intervals.interval import MOST_CHANNELS, SMALL, Interval, Range, has_range
from aot.ir import Array, Node, Value
from aot.ir.expr import Expr
from aot.ir.types import ACTIVATION_TYPES, I8, is_narrow
from aot.reference import elements, is_foldable, run_node

_found: WeakKeyDictionary[Value, Interval] = WeakKeyDictionary()


def interval(value: Value) -> Interval:
    """Of an integer or bool tensor."""
    stack = [value]  # so that a long chain does not recurse
    while stack:
        top = stack.pop()
        if top in _found:
            continue
        if waiting := [x for x in _deciding_operands(top) if x not in _found]:
            stack += [top, *waiting]
        else:
            _found[top] = _derived(top)
    return _found[value]


def span(value: Value) -> Range:
    """The least and the most of all its elements."""
    return interval(value).hull


def element_intervals(value: Value) -> Interval | None:
    """In the value's own shape, if it is a small tensor of integers."""
    if not has_range(value.dtype) or value.size > SMALL:
        return None
    found = interval(value)
    return Interval(np.broadcast_to(found.low, value.shape), np.broadcast_to(found.high, value.shape))


def assume(value: Value, low: npt.ArrayLike, high: npt.ArrayLike) -> None:
    """Records what the graph does not show, as about the input of a body."""
    if value.size:
        _found[value] = Interval.between(low, high)


def expr_interval(expr: Expr, operands: Sequence[Value]) -> Interval:
    terms = deciding_terms(expr)
    arguments = [term for term in terms if term.op == "arg"]
    given = [interval(operands[term.value]) for term in arguments]
    if math.prod(np.broadcast_shapes(*(each.low.shape for each in given))) > MOST_CHANNELS:
        given = [Interval.between(*each.hull) for each in given]

    def one_element(*ends: int) -> Range:
        ranges = zip(ends[::2], ends[1::2], strict=True)
        return range_given(terms, dict(zip(arguments, ranges, strict=True)))

    if not given:
        return Interval.between(*one_element())
    each_element: Any = np.frompyfunc(one_element, 2 * len(given), 2)
    return Interval.between(*each_element(*(end for each in given for end in (each.low, each.high))))


def sum_interval(node: ops.Product) -> Interval:
    """Of the true sums of a `conv` or `matmul`, for each channel."""
    low, high = _input_range(node)
    if weight_sums := _signed_weight_sums(node):
        positive, negative = weight_sums
        least = (low * positive + high * negative).min(axis=0)
        most = (high * positive + low * negative).max(axis=0)
    else:
        least, most = (node.depth * end for end in product_range((low, high), span(node.inputs[1])))
    bias = node.inputs[2]
    added = _exactly(bias) if is_foldable(bias) else interval(bias)
    return Interval.between(least + np.broadcast_to(added.low, bias.shape), most + added.high)


def largest_partial_sum(node: ops.Product) -> Array:
    """For each channel and without the bias, in whichever order a kernel adds the products."""
    if weight_sums := _signed_weight_sums(node):
        positive, negative = weight_sums
        total = (positive - negative).max(axis=0)
    else:
        total = np.full(node.inputs[2].shape, node.depth * max(map(abs, span(node.inputs[1]))), object)
    return np.asarray(total * max(map(abs, _input_range(node))), np.float64)


def channel_sums(node: ops.Product, weights: Array) -> Array:
    """Sums the weights of each output of a `conv` or `matmul`, giving [matrices, channels]."""
    if isinstance(node, ops.Conv):
        return np.asarray(weights.reshape(1, len(weights), -1).sum(axis=-1, dtype=np.int64))
    return np.asarray(weights.sum(axis=-2, dtype=np.int64)).reshape(-1, weights.shape[-1])


def summand_count(node: ops.Pool | ops.Reduce) -> int:
    """The most elements that one result of a `pool` or `reduce` takes."""
    if isinstance(node, ops.Pool):
        return math.prod(window.size for window in node.windows)
    return math.prod(node.inputs[0].shape[axis] for axis in node.axes)


def _deciding_node(value: Value) -> Node | None:
    """The node that makes a value, if it may tell more than the value's type or its own elements do."""
    node = value.made_by(ops.Map, ops.View, ops.Concat, ops.Reduce, ops.Pool, ops.Product, ops.Corner)
    if node is None or value.static or not value.size:
        return None
    if isinstance(node, ops.Map):
        # A saturated activation counts as filling its type, so that a layer rounds alike whatever comes before it.
        saturates = any(term.op in ("min", "max") for term in deciding_terms(node.expr))
        return None if saturates and value.dtype in ACTIVATION_TYPES else node
    if ops.formula_of(node) is not None or not all(has_range(x.dtype) for x in node.inputs):
        return None
    return node if isinstance(node, ops.Concat) or all(x.size for x in node.inputs) else None


def _deciding_operands(value: Value) -> Sequence[Value]:
    node = _deciding_node(value)
    if isinstance(node, ops.Map):
        return [node.inputs[term.value] for term in deciding_terms(node.expr) if term.op == "arg"]
    return node.inputs if node else ()


def _derived(value: Value) -> Interval:
    if value.size and is_foldable(value):
        data = _integers(value)
        return Interval.around(data, data)
    match node := _deciding_node(value):
        case ops.Map():
            found = expr_interval(node.expr, node.inputs)
            return Interval.around(found.low, found.high)
        case ops.Product():
            return sum_interval(node).wrapped(value.dtype)
        case ops.Pool(kind="add") | ops.Reduce(kind="add"):
            low, high = span(node.inputs[0])
            count = summand_count(node)
            return Interval.between(min(low, 0) * count, max(high, 0) * count).wrapped(value.dtype)
        case ops.Corner():
            lows, highs = zip(*map(span, node.inputs[:2]), strict=True)
            return Interval.between(min(lows), max(highs))
        case ops.View() | ops.Concat() | ops.Reduce(kind="min" | "max"):
            return _selected(node)
    return Interval.of_type(value.dtype)


def _selected(node: Node) -> Interval:
    """Of a node whose every result is an element of its operands, and that keeps their order."""
    small = [found for x in node.inputs if (found := element_intervals(x))]
    if len(small) < len(node.inputs) or node.output.size > SMALL:
        lows, highs = zip(*(span(x) for x in node.inputs if x.size), strict=True)
        return Interval.between(min(lows), max(highs))
    dtype = node.output.dtype
    (low,) = run_node(node, [found.low.astype(dtype) for found in small])
    (high,) = run_node(node, [found.high.astype(dtype) for found in small])
    return Interval.between(low, high)


def _integers(value: Value) -> Array:
    data = elements(value)
    return data.astype(I8) if is_narrow(data.dtype) else data


def _exactly(value: Value) -> Interval:
    data = _integers(value)
    return Interval.between(data, data)


def _input_range(node: ops.Product) -> Range:
    """Padding counts too."""
    low, high = span(node.inputs[0])
    return (min(low, int(node.fill)), max(high, int(node.fill))) if isinstance(node, ops.Conv) else (low, high)


def _signed_weight_sums(node: ops.Product) -> tuple[Array, Array] | None:
    """The sums of each channel's positive weights and of its negative ones, where int64 holds them.

    A layer can be large, so no array of the weights' size is wider than they are.
    """
    weights = node.inputs[1]
    if not weights.static or weights.dtype.itemsize > 4:
        return None
    data = _integers(weights)
    positive = channel_sums(node, np.maximum(data, 0))
    negative = channel_sums(node, np.minimum(data, 0))
    return positive.astype(object), negative.astype(object)
