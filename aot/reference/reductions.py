from typing import Any

import numpy as np

from aot.ir import Array, Node
from aot.ir.types import is_float
from aot.ops.reductions import accumulator_type, neutral
from aot.ops.scalars import SCALARS
from aot.reference.interpreter import meaning


def widened(x: Array) -> Array:
    """Floats are summed in float64 and rounded once."""
    return x.astype(np.float64) if is_float(x.dtype) else x


@meaning("reduce")
def _reduce(node: Node, x: Array) -> Any:
    kind, axes = node["kind"], node["axes"]
    if kind.startswith("arg"):
        return getattr(np, kind)(widened(x), axes[0], keepdims=True)
    total = accumulator_type(kind, x.dtype)
    combine: Any = SCALARS[kind].numpy
    result = combine.reduce(widened(x.astype(total)), axes, keepdims=True, initial=neutral(kind, total))
    return np.asarray(result).astype(total)


@meaning("cumulate")
def _cumulate(node: Node, x: Array) -> Any:
    combine: Any = SCALARS[node["kind"]].numpy
    return combine.accumulate(widened(x), node["axis"]).astype(x.dtype)


@meaning("softmax")
def _softmax(node: Node, x: Array) -> Any:
    shifted = widened(x) - widened(x).max(node["axis"], keepdims=True, initial=-np.inf)
    total = np.exp(shifted).sum(node["axis"], keepdims=True)
    return shifted - np.log(total) if node["log"] else np.exp(shifted) / total


@meaning("normalize")
def _normalize(node: Node, x: Array) -> Any:
    if x.size == 0:
        return x
    axes, real = node["axes"], widened(x)
    deviation = real - real.mean(axes, keepdims=True) if node["center"] else real
    return (deviation / np.sqrt(np.square(deviation).mean(axes, keepdims=True) + node["epsilon"])).astype(x.dtype)
