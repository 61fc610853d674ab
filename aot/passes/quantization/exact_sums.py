"""Takes the zero points out of a `conv` or `matmul`, so that its operands stay as narrow as they are stored.

sum((x - a) * (w - b)) = sum(x * w) - a * sum(w) - b * sum(x - a). With constant weights and a constant `a`, the second
term is a bias. The third is only there when the weights less their zero point need more than 8 bits.
"""

import math
from dataclasses import replace

import numpy as np

from aot import ops
from aot.intervals import channel_sums, largest_partial_sum, span
from aot.ir import Value, constant
from aot.ir.types import I8, I16, I32, I64, INT32_MAX
from aot.ir.window import image_padding, unpadded
from aot.passes.quantization.operands import Quantized
from aot.reference import elements


def exact_sum(node: ops.Product, x: Quantized, weights: Quantized) -> Value | None:
    """The node's sums of (x - zero point) * (weight - zero point) in int32, unless they could overflow."""
    factors, rest = _factors(node, weights)
    if {x.integers.dtype, factors.dtype} - {I8, I16} or not _can_factor_out(node, x.zero_point, rest):
        return None
    integers, zero_point = x.integers, x.zero_point
    if isinstance(node, ops.Conv) and not zero_point.static and node.is_padded:
        # A convolution's own fill is a constant.
        integers = ops.pad(integers, image_padding(node.windows), zero_point)
        inputs = (ops.cast(integers, node.inputs[0].dtype), *node.inputs[1:])
        node = replace(node, inputs=inputs, windows=unpadded(node.windows))
    total = _centered_sum(node, integers, zero_point, factors)
    if total is None or rest is None:
        return total
    one_column = (*(1,) * (factors.rank - 2), node.depth, 1)
    shape = (1, *factors.shape[1:]) if isinstance(node, ops.Conv) else one_column
    rows = _centered_sum(node, integers, zero_point, constant(np.ones(shape, I8)))
    if rows is None or _magnitude(total) + _magnitude(rows) * _magnitude(rest) > INT32_MAX:
        return None
    rest = ops.reshape(rest, (-1,)) if isinstance(node, ops.Conv) else rest
    return ops.compute(lambda products, row, zero: products - row * zero.cast(I32), total, rows, rest)


def _magnitude(value: Value) -> int:
    return max(map(abs, span(value)))


def _factors(node: ops.Product, weights: Quantized) -> tuple[Value, Value | None]:
    """The weights to multiply by, and their zero point if they still have one."""
    integers, zero_point = weights.integers, weights.zero_point
    grouped = isinstance(node, ops.Conv) and node.groups > 1
    centered = zero_point.static and not elements(zero_point).any()
    if integers.static and zero_point.static and not (centered and integers.dtype == I8):
        wide = I16 if integers.dtype.itemsize == 1 else I64
        difference = elements(integers).astype(wide) - elements(zero_point).astype(wide)
        for dtype in (I8, I16) if grouped or integers.dtype != I8 else (I8,):
            if (difference.astype(dtype) == difference).all():
                return constant(difference, dtype), None
    if centered:
        return (constant(elements(integers)) if integers.static else integers), None
    if grouped and integers.dtype == I8:
        return ops.compute(lambda weight, zero: weight.cast(I16) - zero.cast(I16), integers, zero_point), None
    return integers, zero_point


def _can_factor_out(node: ops.Product, zero_point: Value, rest: Value | None) -> bool:
    """Whether the zero points are the same along all that one result sums."""
    if isinstance(node, ops.Conv):
        return zero_point.size == 1 and (rest is None or (rest.size == rest.shape[0] and node.groups == 1))
    return zero_point.shape[-1] == 1 and (rest is None or rest.shape[-2] == 1)


def _centered_sum(node: ops.Product, x: Value, zero_point: Value, weights: Value) -> Value | None:
    """sum((x - zero point) * weights)"""
    fixed = int(elements(zero_point).item()) if zero_point.static and zero_point.size == 1 else None
    channels = weights.shape[0 if isinstance(node, ops.Conv) else -1]

    def summed(bias: Value) -> ops.Product:
        if isinstance(node, ops.Conv):
            return replace(node, inputs=(x, weights, bias), fill=fixed or 0)
        return ops.rebuild(node, [x, weights, bias])

    plain = summed(constant(np.zeros(channels, I32)))
    if fixed == 0:
        return plain.output if largest_partial_sum(plain).max() <= INT32_MAX else None
    if weights.static and fixed is not None and (isinstance(node, ops.Conv) or math.prod(weights.shape[:-2]) == 1):
        bias = -fixed * channel_sums(node, elements(weights))[0]
        fits = (largest_partial_sum(plain) + np.abs(bias)).max() <= INT32_MAX
        return summed(constant(bias, I32)).output if fits else None
    if isinstance(node, ops.Conv):
        sums = ops.reshape(ops.reduce(weights, "add", range(1, weights.rank)), (-1,))
    else:
        sums = ops.reduce(weights, "add", [weights.rank - 2])
    if largest_partial_sum(plain).max() + _magnitude(sums) * _magnitude(zero_point) > INT32_MAX:
        return None
    return ops.compute(
        lambda products, zero, column: products - zero.cast(I32) * column, plain.output, zero_point, sums
    )
