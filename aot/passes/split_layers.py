"""Splits a layer whose weights are too large for fast memory into smaller layers."""

from bisect import bisect
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from aot import ops
from aot.ir import Graph, Value, constant
from aot.ir.expr import Expr, arg
from aot.passes.rewrite import Uses, rewrite
from aot.reference import known
from aot.rounding import round_up

Fits = Callable[[Value], bool]
"""Whether the weights of the layer that makes a value fit, once they are packed. Only lowering knows."""
_LEAST_DEPTH = 4


def split_layers(graph: Graph, fits: Fits | None) -> Graph:
    if fits is None:
        return graph

    def rule(node: ops.Product, uses: Uses) -> Value | None:
        has_weights = node.inputs[0].static != node.inputs[1].static
        return _fitted(node.output, fits) if has_weights and node.output.size else None

    return rewrite(graph, rule, ops.Product)


def _fitted(y: Value, fits: Fits) -> Value:
    """Splits the outputs if it can, as that adds no work, and else the inputs. What is too large even so is kept."""
    if not (node := y.made_by(ops.Product)) or fits(y):
        return y
    axis = _split_axis(node)
    total, groups = y.shape[axis], node.groups
    unit = total // groups if groups > 1 else 1
    widths = [count * unit for count in _counts(total // unit)]
    fitting = bisect(widths, False, key=lambda width: not fits(_part(node, axis, 0, width)))
    if not fitting and groups == 1:
        return _in_two_sums(node, fits)
    width = widths[fitting - 1] if fitting else unit
    parts = [_part(node, axis, start, min(start + width, total)) for start in range(0, total, width)]
    if fitting:
        return ops.concat([*parts[:-1], _fitted(parts[-1], fits)], axis)
    return ops.concat([_fitted(part, fits) for part in parts], axis)


def _in_two_sums(node: ops.Product, fits: Fits) -> Value:
    """One layer for each half of the input channels. The second adds the sums of the first before its epilogue."""
    x, weights, bias, *extras = node.inputs
    depth, axis = x.shape[-1], weights.rank - (1 if isinstance(node, ops.Conv) else 2)

    def over(start: int, stop: int, *rest: Value, epilogue: Expr | None = None) -> Value:
        halves = [_cut(x, x.rank - 1, start, stop), _cut(weights, axis, start, stop)]
        return replace(node, inputs=(*halves, *rest), epilogue=epilogue).output

    shallowest = over(0, min(depth, _LEAST_DEPTH), bias).made_by(ops.Product)
    if depth <= _LEAST_DEPTH or not shallowest or not fits(_part(shallowest, _split_axis(node), 0, 1)):
        return node.output
    middle = round_up(depth // 2, _LEAST_DEPTH)
    first = _fitted(over(0, middle, bias), fits)
    sums = arg(0, bias.dtype) + arg(len(extras) + 1, bias.dtype)
    arguments = [sums, *(arg(k, extra.dtype) for k, extra in enumerate(extras, 1))]
    epilogue = sums if node.epilogue is None else node.epilogue.substitute(arguments)
    no_bias = constant(np.zeros(bias.shape, bias.dtype))
    return _fitted(over(middle, depth, no_bias, *extras, first, epilogue=epilogue), fits)


def _split_axis(node: ops.Product) -> int:
    """The axis of the result along which the weights change."""
    return node.output.rank - (2 if isinstance(node, ops.MatMul) and node.inputs[0].static else 1)


def _counts(total: int) -> list[int]:
    """Widths below `total` that fill whole vectors."""
    return [count for count in (1, 2, 4, 8, 12, *range(16, total, 8)) if count < total]


def _part(node: ops.Product, axis: int, start: int, stop: int) -> Value:
    """The layer that makes `start` up to `stop` of one axis of the result."""
    x, weights, bias, *extras = node.inputs
    extras = [extra if extra.shape[axis] == 1 else _cut(extra, axis, start, stop) for extra in extras]
    if axis < node.output.rank - 1:
        return ops.rebuild(node, [_cut(x, axis, start, stop), weights, bias, *extras]).output
    own = (_cut(weights, 0 if isinstance(node, ops.Conv) else axis, start, stop), _cut(bias, 0, start, stop), *extras)
    if isinstance(node, ops.Conv) and node.groups > 1:
        outputs, inputs = weights.shape[0] // node.groups, weights.shape[-1]
        x = _cut(x, axis, start // outputs * inputs, stop // outputs * inputs)
        return replace(node, inputs=(x, *own), groups=(stop - start) // outputs).output
    return ops.rebuild(node, [x, *own]).output


def _cut(value: Value, axis: int, start: int, stop: int) -> Value:
    data = known(value)
    if data is None:
        return ops.slice_axis(value, axis, start, stop)
    return constant(np.take(data, range(start, stop), axis), name=value.name)
