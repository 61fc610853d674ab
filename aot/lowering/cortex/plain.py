"""Cores without DSP instructions, whose routine is `aot_multiply`, in the C of runtime_c/int8_*.h."""

from collections.abc import Sequence

import numpy as np

from aot.ir import Array
from aot.ir.types import I32, U8
from aot.lowering.cortex.assembly import stream
from aot.lowering.cortex.unit import Dense, Parameters, Product, Unit


def _call(product: Product) -> str:
    return f"aot_multiply(panel, {product.depth or 'depth'}, weights, weights_end, out);"


def _signed(product: Product, groups: Sequence[Parameters]) -> tuple[str, list[Array]]:
    """For each block of channels: the biases, and then the weights."""

    def pack(group: Parameters) -> Array:
        weights = group.weights.reshape(len(group.weights), -1, product.channels).transpose(1, 0, 2)
        return stream([group.bias.reshape(len(weights), -1), weights]).view("<i4")

    return _call(product), [pack(group) for group in groups]


def _unsigned(product: Product, groups: Sequence[Parameters]) -> tuple[str, list[Array]]:
    """Inputs and weights both have 128 added. The bias makes up for the one, and the routine for the other."""

    def pack(group: Parameters) -> Array:
        weights = group.weights.astype(I32)
        bias = (group.bias - 128 * weights.sum(0)).astype(I32)
        return stream([bias[:, np.newaxis], (weights.T + 128).astype(U8)]).view("<i4")

    return _call(product), [pack(group) for group in groups]


THUMB_1 = Unit(dense=(Dense(pixels=2, blocks=(1,), step=8, cost=3.3, build=_unsigned, panel=32),), has_endings=False)
THUMB_2 = Unit(dense=(Dense(pixels=3, blocks=(2,), step=4, cost=2.2, build=_signed, panel=12),), has_endings=False)
RV32 = Unit(dense=(Dense(pixels=3, blocks=(4,), step=4, cost=2.7, build=_signed, panel=12),), has_endings=False)
