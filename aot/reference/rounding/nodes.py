"""The range of right results of one node on exact operands. A sum's error follows from the sizes of its own terms."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import singledispatch
from weakref import WeakKeyDictionary

import numpy as np

from aot import ops
from aot.ir import Array, Node, placeholder
from aot.ir.types import F32, is_float
from aot.ir.window import Window
from aot.reference.interpreter import run_node
from aot.reference.rounding.estimates import EXACTLY, Accuracy, Bounds, Estimate, magnitude
from aot.reference.rounding.formulas import formula_bounds

_WINOGRAD_REACH = 3
"""How far outside a window of three the inputs lie that share its tile, and so its rounding errors."""
_EXP_ROUNDINGS = 16
_OTHER_ROUNDINGS = 16
_MOVEMENTS = (ops.View, ops.Concat, ops.Pad, ops.Gather, ops.Sort, ops.Parameter, *ops.EXTENT_MOVEMENTS)

_plain_nodes: WeakKeyDictionary[Node, Node] = WeakKeyDictionary()


def bounds(node: Node, operands: Sequence[Array], accuracy: Accuracy) -> list[Bounds]:
    """For each result of a node that has no regions."""
    exact = [Estimate(operand, EXACTLY) for operand in operands]
    with np.errstate(all="ignore"):
        if isinstance(node, ops.Map):
            found = [formula_bounds(node.expr, exact, accuracy)]
        elif isinstance(node, ops.WithEpilogue) and node.epilogue is not None:
            (plain,) = _estimates(_without_epilogue(node), operands[: node.main_count], accuracy)
            found = [formula_bounds(node.epilogue, [plain, *exact[node.main_count :]], accuracy)]
        else:
            found = [estimate.bounds() for estimate in _estimates(node, operands, accuracy)]
    return [
        Bounds(*(np.broadcast_to(array, value.shape) for array in (each.expected, each.low, each.high)))
        for each, value in zip(found, node.outputs, strict=True)
    ]


def is_exact(node: Node) -> bool:
    """Whether it leaves an implementation nothing to round."""
    if isinstance(node, _MOVEMENTS):
        return True
    formula = ops.formula_of(node)
    dtypes = [each.dtype for each in (*node.inputs, *node.outputs)]
    dtypes += [term.dtype for term in formula.terms()] if formula is not None else []
    return not any(map(is_float, dtypes)) and all(is_exact(inner) for body in node.regions for inner in body.nodes)


def _without_epilogue(node: ops.WithEpilogue) -> Node:
    if node not in _plain_nodes:
        inputs = tuple(placeholder(value.dtype, value.shape) for value in node.main)
        _plain_nodes[node] = replace(node, inputs=inputs, epilogue=None)
    return _plain_nodes[node]


def _estimates(node: Node, operands: Sequence[Array], accuracy: Accuracy) -> list[Estimate]:
    first, *others = run_node(node, operands)
    error = EXACTLY
    if is_float(first.dtype) and first.size:
        error = _error(node, accuracy, first, *operands)
    if error is not EXACTLY:
        error = np.broadcast_to(np.where(np.isnan(error), np.inf, error), first.shape)
    return [Estimate(first, error), *(Estimate(other, EXACTLY) for other in others)]


def _sum_error(accuracy: Accuracy, total: Array, sizes: Array, count: int) -> Array:
    """For any order of `count` terms whose magnitudes add up to `sizes`.

    Roundings mostly cancel, and grow as a square root. Where the terms are alike, they all go one way.
    """
    scattered = accuracy.error(total.dtype, sizes, 4 + math.sqrt(count) / 2)
    return np.asarray(scattered + accuracy.error(total.dtype, magnitude(total), count / 8))


@singledispatch
def _error(node: Node, accuracy: Accuracy, y: Array, *operands: Array) -> Array:
    """Of the float result `y`. A primitive with no rule of its own is taken to mix a few of its first operand's."""
    if isinstance(node, (*_MOVEMENTS, ops.Scatter, ops.ReduceMap)):  # these combine in a fixed order, or integers
        return EXACTLY
    source = operands[-1] if isinstance(node, ops.Trees) else operands[0]
    largest = magnitude(source[np.isfinite(source)]).max(initial=0)
    return accuracy.error(y.dtype, magnitude(y) + largest, _OTHER_ROUNDINGS)


@_error.register
def _matmul(node: ops.MatMul, accuracy: Accuracy, y: Array, x: Array, weights: Array, bias: Array) -> Array:
    sizes = np.abs(x) @ np.abs(weights.astype(x.dtype)) + np.abs(bias)
    return _sum_error(accuracy, y, magnitude(sizes), x.shape[-1])


@_error.register
def _conv(node: ops.Conv, accuracy: Accuracy, y: Array, x: Array, weights: Array, bias: Array) -> Array:
    """Winograd's method mixes a channel's taps and neighbouring pixels, so each weight counts with the largest."""
    largest = np.abs(x)
    for axis, window in enumerate(node.windows, 1):
        largest = _largest_in_window(largest, axis, window)
    groups, depth = node.groups, weights.shape[-1]
    totals = np.abs(weights.astype(x.dtype)).sum(tuple(range(1, weights.ndim - 1)))
    pixels = largest.reshape(y.size // len(weights), groups, depth).transpose(1, 0, 2)
    products = pixels @ totals.reshape(groups, len(weights) // groups, depth).transpose(0, 2, 1)
    sizes = magnitude(products.transpose(1, 0, 2).reshape(y.shape) + np.abs(bias))
    if depth == 1 and y.dtype == F32 and sizes.max() <= 2**24 and all(map(_is_whole, (x, weights, bias))):
        return EXACTLY  # an integer layer that runs in floats
    return _sum_error(accuracy, y, sizes, weights[0].size)


def _is_whole(array: Array) -> bool:
    return not np.fmod(array.astype(F32), 1).any()


def _largest_in_window(x: Array, axis: int, window: Window) -> Array:
    outputs = window.outputs(x.shape[axis])
    more = _WINOGRAD_REACH if (window.size, window.stride) == (3, 1) else 0
    beyond = more * window.dilation
    rows = np.moveaxis(x, axis, 0)
    rows = np.pad(rows, [(window.before + beyond, window.after + beyond), *[(0, 0)] * (x.ndim - 1)])
    largest = np.zeros_like(rows[:outputs])
    for tap in range(window.size + 2 * more):
        np.maximum(largest, rows[tap * window.dilation :: window.stride][:outputs], out=largest)
    return np.moveaxis(largest, 0, axis)


@_error.register(ops.Pool)
@_error.register(ops.Reduce)
@_error.register(ops.Cumulate)
def _combination(node: ops.Pool | ops.Reduce | ops.Cumulate, accuracy: Accuracy, y: Array, x: Array) -> Array:
    if isinstance(node, ops.Pool):
        count = math.prod(window.size for window in node.windows)
    else:
        count = x.shape[node.axis] if isinstance(node, ops.Cumulate) else x.size // y.size
    if node.kind == "add":
        return _sum_error(accuracy, y, magnitude(run_node(node, [np.abs(x)])[0]), count)
    return accuracy.error(y.dtype, magnitude(y), count) if node.kind == "mul" else EXACTLY


@_error.register
def _softmax(node: ops.Softmax, accuracy: Accuracy, y: Array, x: Array) -> Array:
    size = np.where(np.isfinite(y), magnitude(y), 0)
    # The rounding of a difference from the largest becomes a relative error of its power.
    exponents = np.abs(np.log(np.clip(size, 1e-300, 1)))
    powers = accuracy.error(y.dtype, size, _EXP_ROUNDINGS + exponents)
    return np.asarray(powers + _sum_error(accuracy, np.where(size > 0, y, 0), size, x.shape[node.axis]))


@_error.register
def _normalize(node: ops.Normalize, accuracy: Accuracy, y: Array, x: Array) -> Array:
    count = math.prod(x.shape[axis] for axis in node.axes)
    error = 2 * _sum_error(accuracy, y, magnitude(y), count)
    if not node.center:
        return error
    mean = x.mean(node.axes, np.float64, keepdims=True).astype(x.dtype)
    shift = _sum_error(accuracy, mean, magnitude(x).mean(node.axes, keepdims=True), count)
    shift /= np.sqrt(x.var(node.axes, np.float64, keepdims=True) + node.epsilon)
    return np.asarray(error + shift + magnitude(y) * shift**2)


@_error.register
def _fft(node: ops.Fft, accuracy: Accuracy, y: Array, x: Array) -> Array:
    return _sum_error(accuracy, y, magnitude(x).sum((-2, -1), keepdims=True), x.shape[-2])


@_error.register
def _region_pool(node: ops.RegionPool, accuracy: Accuracy, y: Array, x: Array, *regions: Array) -> Array:
    """The rounding of a sample's position moves its weights."""
    if node.kind == "max":
        return EXACTLY
    return accuracy.error(y.dtype, magnitude(x).max((0, 1, 2)), 16 + 2 * sum(x.shape[1:3]))
