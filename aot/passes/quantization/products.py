"""Convolutions, matrix products and sums of dequantised values become exact integer sums, scaled afterwards."""

from dataclasses import replace

import numpy as np

from aot import ops
from aot.intervals import summand_count
from aot.ir import Node, Value, constant
from aot.ir.types import ACTIVATION_TYPES, F32, I8, I16, I32, INT32_MAX, U8
from aot.passes.quantization.exact_sums import exact_sum
from aot.passes.quantization.operands import Quantized, integers_behind, window_counts
from aot.passes.rewrite import Uses
from aot.reference import elements


def integer_product(node: Node, uses: Uses, *, updatable: bool = False) -> Value | None:
    if not isinstance(node, ops.Product | ops.Pool | ops.Reduce) or node.epilogue is not None or node.output.static:
        return None
    if any(value.size == 0 for value in node.inputs):
        return None
    if isinstance(node, ops.Reduce) and node.kind.startswith("arg"):
        x = integers_behind(node.inputs[0])
        if x and x.keeps_order and x.integers.dtype in ACTIVATION_TYPES:
            return ops.rebuild(node, [x.integers]).output
        return None
    if isinstance(node, ops.Pool | ops.Reduce):
        return _summed(node) if node.kind == "add" and node.output.dtype == F32 else None
    x, weights, bias = integers_behind(node.inputs[0]), integers_behind(node.inputs[1]), node.inputs[2]
    if x is None or weights is None or node.fill:
        return None
    if updatable and not weights.integers.static:
        x, weights = _hidden(x), _hidden(weights)
    result = _scaled_product(node, x, weights) if node.output.dtype == F32 else exact_sum(node, x, weights)
    if result is None or (bias.static and not elements(bias).any()):
        return result
    return ops.scalar("add", result, bias)


def _hidden(x: Quantized) -> Quantized:
    """A product of two activations would drop a term for a zero point that is 0 by chance."""
    if x.integers.dtype != I8 or not x.zero_point.static:
        return x
    return replace(x, zero_point=ops.parameter(elements(x.zero_point)))


def _summed(node: ops.Pool | ops.Reduce) -> Value | None:
    x = integers_behind(node.inputs[0])
    if x is None or x.integers.dtype not in ACTIVATION_TYPES or not x.has_one_grid_in_each(node):
        return None
    if summand_count(node) * 256**x.integers.dtype.itemsize > INT32_MAX:
        return None
    counts = window_counts(node) if isinstance(node, ops.Pool) else summand_count(node)
    zero_point = constant(elements(x.zero_point).astype(np.int64) * counts, I32)
    return Quantized(ops.rebuild(node, [x.integers]).output, x.scale, zero_point).real()


def _scaled_product(node: ops.Product, x: Quantized, weights: Quantized) -> Value | None:
    if isinstance(node, ops.Conv) and x.is_per_tensor and weights.scale.size == weights.scale.shape[0]:
        scale = ops.scalar("mul", x.scale, ops.reshape(weights.scale, (-1,)))
    elif isinstance(node, ops.MatMul) and x.scale.shape[-1] == weights.scale.shape[-2] == 1:
        scale = ops.scalar("mul", x.scale, weights.scale)
    else:
        return None

    def product(x: Quantized, weights: Quantized, unit: Value) -> Value | None:
        if total := exact_sum(node, x, weights):
            return Quantized(total, unit, constant(0, I32)).real()
        # The sums could overflow, so the high and the low bytes of a 16-bit operand each get their own.
        if x.integers.dtype == I16:
            pairs = [(half, weights) for half in _bytes_of(x)]
        elif weights.integers.dtype == I16:
            pairs = [(x, half) for half in _bytes_of(weights)]
        else:
            return None
        high, low = product(*pairs[0], ops.compute(lambda step: step * 256, unit)), product(*pairs[1], unit)
        return high and low and ops.scalar("add", high, low)

    return product(x, weights, scale)


def _bytes_of(x: Quantized) -> list[Quantized]:
    """The first times 256, plus the second, is `x`."""
    halves = (lambda word: (word >> 8).cast(I8), lambda word: (word.cast(U8) ^ 0x80).cast(I8))
    return [Quantized(ops.compute(half, x.integers), x.scale, ops.compute(half, x.zero_point)) for half in halves]
