"""Rounds the sums of a `conv` or `matmul`, with nothing per channel but a bias and a multiplier."""

import numpy as np

from aot import ops
from aot.intervals import largest_partial_sum, sum_interval
from aot.ir import Array, constant
from aot.ir.expr import Expr
from aot.ir.types import I32, INT32_MAX
from aot.passes.quantization.affine import Affine
from aot.passes.quantization.chains import MapChain, plain_sum
from aot.passes.quantization.fixed_point import TOLERANCE, HighProduct, OutputRange
from aot.reference import elements

_BIAS_SLACK = 2.0**-7
"""How many steps a float bias may move, as it is rounded to a whole number of the sum's units."""


def rounded_layer(chain: MapChain, steps: Affine, levels: OutputRange) -> Expr | None:
    """Like `rounded`, for one sum that nothing else is added to."""
    if len(steps.factors) != 1:
        return None
    ((term, factor),) = steps.factors.items()
    node = plain_sum(chain.operands[term.value]) if term.op == "arg" else None
    if not isinstance(node, ops.Product) or not node.inputs[2].static:
        return None
    x, weights, bias = node.inputs
    if not (_is_per_channel(factor, bias.size) and _is_per_channel(steps.offset, bias.size)):
        return None
    factor, offset = (np.broadcast_to(numbers.reshape(-1), bias.shape) for numbers in (factor, steps.offset))
    offset = offset + elements(bias) * factor
    lowest, highest = (bound - elements(bias) for bound in sum_interval(node).as_floats())

    # A channel whose result no input can change needs neither its weights nor its scale, which may be extreme.
    fixed, level = _fixed_levels(
        np.stack([lowest, highest]) * factor + offset + levels.zero_point, levels.low, levels.high
    )
    fixed &= weights.static
    if fixed.any():
        weights = constant(np.where(node.along_outputs(fixed), 0, elements(weights)), weights.dtype)
        usual = min(np.abs(factor[~fixed]).max() if factor[~fixed].any() else 0.125, 0.125)
        factor = np.where(fixed, usual, factor)
        offset = np.where(fixed, np.rint((level - levels.zero_point) / usual) * usual, offset)
        lowest, highest = np.where(fixed, 0, lowest), np.where(fixed, 0, highest)

    # The bias takes the input's zero point too, so the form has to hold for the sums as the model means them.
    form = HighProduct.nearest(factor, levels)
    own = np.where(fixed, 0, elements(bias))
    slack = max(_BIAS_SLACK, np.abs(factor).max()) if chain.updatable else _BIAS_SLACK
    addend = form.addend(factor, offset - own * factor, (lowest + own, highest + own), levels, slack)
    if addend is None:
        return None
    if (largest_partial_sum(ops.rebuild(node, [x, weights, bias])) + np.abs(own + addend)).max() > INT32_MAX:
        return None
    total = ops.rebuild(node, [x, weights, constant(own + addend, I32)]).output
    return form.applied(chain, chain.operand(total), levels)


def _fixed_levels(extremes: Array, low: float, high: float) -> tuple[Array, Array]:
    """Which channels round to one level at both extremes, and that level."""
    least = np.clip(np.floor(extremes.min(axis=0) + 0.5 - TOLERANCE), low, high)
    most = np.clip(np.floor(extremes.max(axis=0) + 0.5 + TOLERANCE), low, high)
    return least == most, least


def _is_per_channel(numbers: Array, channels: int) -> bool:
    """Whether they change along the last axis alone, if at all."""
    return numbers.size == 1 or numbers.size == numbers.shape[-1] == channels
