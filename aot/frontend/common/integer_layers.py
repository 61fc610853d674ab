"""Convolutions and matrix products of integers, rounded as TensorFlow Lite rounds them.

Each function takes a `layer` on the stored integers, with constant weights and no bias.
"""

from dataclasses import replace

import numpy as np

from aot import ops
from aot.frontend.common.fixed_point import Levels, Multiplier, compute_in_epilogue
from aot.intervals import channel_sums
from aot.ir import Array, Value, constant
from aot.ir.expr import Expr
from aot.ir.types import I32, I64, INT32_MAX, integer_range
from aot.ops.requantize import requantize
from aot.reference import elements

_LONGEST_SHIFT = 29
"""Of `Rounding.ONCE`, whose addend has to fit."""


def rounded_twice(layer: ops.Product, zero_point: int, bias: Array, multiplier: Multiplier, levels: Levels) -> Value:
    """Sums in 32 bits. `zero_point` is that of the input."""
    weights = _weights(layer)
    bias = bias.astype(I64) - zero_point * _sums(layer, weights)
    if multiplier.mantissa.size > 1:
        # A channel that no input can change needs neither its weights nor its scale, which may be extreme.
        extremes = _extremes(layer, bias)
        lowest, highest = elements(multiplier.applied(constant(extremes, I32), levels)).astype(I64)
        fixed = (lowest == highest) & (np.abs(extremes).max(axis=0) << multiplier.exponent.clip(0) <= INT32_MAX)
        weights, bias = _without(layer, fixed), np.where(fixed, 8 * (lowest - levels.zero_point), bias)
        multiplier = Multiplier(np.where(fixed, 2**30, multiplier.mantissa), np.where(fixed, -2, multiplier.exponent))
    return multiplier.as_epilogue(_with_parameters(layer, weights, bias, zero_point), levels)


def centered_sums(layer: ops.Product, zero_point: int, bias: Array) -> Value:
    """Those of `rounded_twice`, before it rounds them."""
    weights = _weights(layer)
    return _with_parameters(layer, weights, bias.astype(I64) - zero_point * _sums(layer, weights), zero_point)


def _with_parameters(layer: ops.Product, weights: Array, bias: Array, fill: int) -> Value:
    inputs = (layer.inputs[0], constant(weights), constant(bias.astype(I32)))
    if isinstance(layer, ops.Conv):
        return replace(layer, inputs=inputs, fill=fill).output
    return ops.rebuild(layer, inputs).output


def rounded_once(layer: ops.Product, bias: Array, multiplier: Multiplier, levels: Levels) -> Value:
    """Sums in 64 bits, for int16 inputs, which have no zero point. Most such sums can be shown to fit in 32."""
    weights, (mantissa, shift), addends = _weights(layer), _shortened(multiplier), bias
    extremes = _extremes(layer, bias.astype(I64)).astype(object)
    lowest, highest = ((((extremes * mantissa) >> (shift - 1)) + 1) >> 1).clip(levels.low, levels.high).astype(I64)
    fixed = lowest == highest
    if mantissa.size > 1 and fixed.any() and not fixed.all():  # as in `rounded_twice`
        usual = max(int(shift[~fixed].min()), 14)
        weights, addends = _without(layer, fixed), np.where(fixed, lowest << (usual - 14), bias)
        mantissa, shift = np.where(fixed, 2**14, mantissa), np.where(fixed, usual, shift)
    # All channels share the least shift. Each multiplier has 16 spare bits to make up for its own.
    shared = min(int(shift.min()) - 16, _LONGEST_SHIFT)
    right = max(shared, 1)
    left = right - shared
    multipliers = np.ldexp(mantissa, 32 + shared - shift)
    if (multipliers % 1).any() or _reach(layer, addends) * 2**left > INT32_MAX:
        return scaled_in_64_bits(_wide_sums(layer), constant(bias, I64), multiplier, levels)

    def formula(total: Expr, factor: Expr) -> Expr:
        steps = requantize(
            total, factor, left=left, right=right, zero_point=levels.zero_point, low=levels.low, high=levels.high
        )
        return steps.cast(levels.dtype)

    sums = ops.rebuild(layer, [layer.inputs[0], constant(weights), constant(addends, I32)])
    return compute_in_epilogue(sums.output, formula, multipliers)


def scaled_in_64_bits(sums: Value, bias: Value, multiplier: Multiplier, levels: Levels) -> Value:
    def formula(total: Expr, addend: Expr, mantissa: Expr, shift: Expr) -> Expr:
        steps = (((total + addend) * mantissa.cast(I64) >> (shift.cast(I64) - 1)) + 1) >> 1
        return levels.saturated(steps.cast(I32) + levels.zero_point)

    return ops.compute(formula, sums, bias, *(constant(numbers, I32) for numbers in _shortened(multiplier)))


def in_64_bits(layer: ops.Product) -> Value:
    x, weights = (ops.cast(operand, I64) for operand in layer.inputs[:2])
    return ops.rebuild(layer, [x, weights, constant(np.zeros(layer.inputs[2].shape, I64))]).output


def _shortened(multiplier: Multiplier) -> tuple[Array, Array]:
    """Rounded to 16 bits, so that its product with a sum fits in 64, and the shift that goes with that."""
    ops.require((multiplier.exponent < 15).all(), "its scales are too far apart for 64-bit arithmetic")
    return np.minimum((multiplier.mantissa + 2**15) >> 16, 2**15 - 1), 15 - multiplier.exponent


def _wide_sums(layer: ops.Product) -> Value:
    """Halves the depth until each part's sums fit in 32 bits."""
    x, weights, bias = layer.inputs
    if _reach(layer, np.zeros(1)) <= INT32_MAX:
        return ops.cast(layer.output, I64)
    if layer.groups > 1 or x.shape[-1] == 1:
        return in_64_bits(layer)
    depth_axis = weights.rank - (1 if isinstance(layer, ops.Conv) else 2)
    middle = x.shape[-1] // 2
    halves = [
        ops.rebuild(layer, [ops.slice_axis(x, x.rank - 1, *span), ops.slice_axis(weights, depth_axis, *span), bias])
        for span in ((0, middle), (middle, None))
    ]
    return ops.scalar("add", *map(_wide_sums, halves))


def _weights(layer: ops.Product) -> Array:
    return elements(layer.inputs[1])


def _without(layer: ops.Product, channels: Array) -> Array:
    weights = _weights(layer)
    return np.where(layer.along_outputs(channels), np.zeros((), weights.dtype), weights)


def _sums(layer: ops.Product, weights: Array) -> Array:
    return np.asarray(channel_sums(layer, weights)[0], I64)


def _extremes(layer: ops.Product, bias: Array) -> Array:
    """[2, channels]: the least and the most that each channel can sum to."""
    low, high = integer_range(layer.inputs[0].dtype)
    positive, negative = (_sums(layer, bound(_weights(layer), 0)) for bound in (np.maximum, np.minimum))
    return np.stack([low * positive + high * negative + bias, high * positive + low * negative + bias])


def _reach(layer: ops.Product, bias: Array) -> float:
    """The most that a sum can be from zero, in whichever order it is added up."""
    return float((np.abs(_extremes(layer, np.zeros(1))) + np.abs(bias.astype(np.float64))).max())
