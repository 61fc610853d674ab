"""The primitives that work along axes."""

from typing import Any

import numpy as np

from aot import ops
from aot.ir import Array
from aot.ir.types import is_float
from aot.ops.reductions import accumulator_type, neutral
from aot.ops.scalars import SCALARS
from aot.reference.interpreter import evaluate_expr, meaning


def in_float64(x: Array) -> Array:
    """Floats are summed in float64 and rounded once."""
    return x.astype(np.float64) if is_float(x.dtype) else x


@meaning(ops.Reduce)
def _reduce(node: ops.Reduce, x: Array) -> Any:
    kind, axes = node.kind, node.axes
    if kind.startswith("arg"):
        return getattr(np, kind)(in_float64(x), axes[0], keepdims=True)
    return _total(kind, x.astype(accumulator_type(kind, x.dtype)), axes)


def _total(kind: str, x: Array, axes: tuple[int, ...]) -> Array:
    combine: Any = SCALARS[kind].numpy
    result = combine.reduce(in_float64(x), axes, keepdims=True, initial=neutral(kind, x.dtype))
    return np.asarray(result).astype(x.dtype)


@meaning(ops.ReduceMap)
def _reduce_map(node: ops.ReduceMap, *inputs: Array) -> Array:
    arguments = list(inputs)
    for statistic in node.statistics:
        term = evaluate_expr(statistic.term, arguments)
        if statistic.kind:
            term = _total(statistic.kind, np.broadcast_to(term, node.input_shape), node.axes)
        arguments.append(term)
    return evaluate_expr(node.result, arguments)


@meaning(ops.Cumulate)
def _cumulate(node: ops.Cumulate, x: Array) -> Any:
    combine: Any = SCALARS[node.kind].numpy
    return combine.accumulate(in_float64(x), node.axis).astype(x.dtype)


@meaning(ops.Softmax)
def _softmax(node: ops.Softmax, x: Array) -> Any:
    shifted = in_float64(x) - in_float64(x).max(node.axis, keepdims=True, initial=-np.inf)
    powers, is_top = np.exp(shifted), shifted == 0
    if not node.log:
        return powers / powers.sum(node.axis, keepdims=True)
    # Leaving the largest term's 1 out of the sum keeps the smallest terms in it.
    rest = np.where(is_top, 0, powers).sum(node.axis, keepdims=True) + (is_top.sum(node.axis, keepdims=True) - 1)
    return shifted - np.log1p(rest)


@meaning(ops.Normalize)
def _normalize(node: ops.Normalize, x: Array) -> Any:
    if x.size == 0:
        return x
    axes, real = node.axes, in_float64(x)
    deviation = real - real.mean(axes, keepdims=True) if node.center else real
    return (deviation / np.sqrt(np.square(deviation).mean(axes, keepdims=True) + node.epsilon)).astype(x.dtype)
