"""Requantises in vectors."""

from collections.abc import Sequence

import numpy as np

from aot.ir.types import I8
from aot.lowering.assembly import VECTOR, Pointer, Register
from aot.lowering.layers.activations import Activation, Requantization
from aot.lowering.microkernels.constants import ConstantLoader
from aot.lowering.microkernels.output_stage import StageConstants
from aot.ops.requantize import Rounding

_MOST_NARROWING_SHIFT = 16


def output_stages(activation: Activation) -> StageConstants | str:
    if not isinstance(activation, Requantization):
        return "it takes only integers"
    if activation.looks_up:
        return "it looks nothing up"
    return _once(activation) if activation.rounding is Rounding.ONCE else _twice(activation)


def _once(given: Requantization) -> StageConstants | str:
    """The multiplication doubles, so the shift is one more. The narrowing then adds the half.

    `vqshrn`, which would not, is of no use: binutils 2.40 assembles it as `vqrshrn`.
    """
    if given.is_updatable:
        addend = (2 * given.zero_point + 1) << (given.right - 1)
        rows = {"left": given.left, "multiplier": given.multiplier, "addend": addend, "shift": -given.right}
        return StageConstants.of("once", given.dtype, {**rows, "rectifies": given.rectifies}, shares=False)
    right = int(given.right.flat[0]) + 1
    if (given.right != right - 1).any():
        return "its channels differ in their shift"
    if right < 2 or right + 8 * given.dtype.itemsize > 32:
        return "its shift leaves no room for the zero point"
    constants = {"left": given.left, "multiplier": given.multiplier}
    literals = {"addend": given.zero_point << right, "right": right, "rectifies": given.rectifies}
    return StageConstants.of("once", given.dtype, {**constants, **literals})


def _twice(given: Requantization) -> StageConstants | str:
    """Each rounding is a doubling multiplication that rounds its high word. The second is by a power of two."""
    breaks_ties = given.keeps_negatives and bool(given.right.any())
    if breaks_ties and not given.right[given.multiplier != 0].all():
        return "some of its channels shift right, and others do not"
    factor = np.minimum(2**31 >> given.right, 2**31 - 1)
    constants = {"left": given.left, "multiplier": given.multiplier, "factor": factor}
    flags = {"breaks_ties": breaks_ties, "rectifies": given.rectifies}
    addend = np.full_like(factor, given.zero_point)
    return StageConstants.of(
        "twice", given.dtype, {**constants, "addend": addend, **flags}, shares=not given.is_updatable
    )


def scale(constants: ConstantLoader, block: Pointer, channel: int, vectors: Sequence[Register]) -> None:
    """All but the narrowing, for vectors that have the same four channels."""
    asm, stage = constants.asm, constants.stage
    if stage.has("left"):
        left = stage.literal("left") or constants.vector(block, "left", channel)
        for total in vectors:
            asm("vshl.s32", total, total, left)
    multipliers = constants.vector(block, "multiplier", channel)
    if "shift" in stage.rows:
        for total in vectors:
            asm("vmulh.s32", total, total, multipliers)
        _apply(constants, block, channel, vectors, "vadd.i32", "addend")
        _apply(constants, block, channel, vectors, "vshl.s32", "shift")
        return
    if stage.kind == "once":
        for total in vectors:
            asm("vqdmlash.s32", total, multipliers, constants.literal("addend"))
            if (early := (stage.literal("right") or 0) - _MOST_NARROWING_SHIFT) > 0:
                asm("vshr.s32", total, total, early)
        return
    for total in vectors:
        asm("vqrdmulh.s32", total, total, multipliers)
        if stage.has("breaks_ties"):
            asm("vqadd.s32", total, total, asm.new("sign", "vshr.s32", total, 31, kind=VECTOR))
    if "addend" in stage.rows:
        _apply(constants, block, channel, vectors, "vqrdmulh.s32", "factor")
        _apply(constants, block, channel, vectors, "vqadd.s32", "addend")
        return
    factors = constants.vector(block, "factor", channel)
    for total in vectors:
        asm("vqrdmlash.s32", total, factors, constants.literal("addend"))


def _apply(
    constants: ConstantLoader, block: Pointer, channel: int, vectors: Sequence[Register], mnemonic: str, row: str
) -> None:
    operand = constants.vector(block, row, channel)
    for total in vectors:
        constants.asm(mnemonic, total, total, operand)


def narrow(constants: ConstantLoader, vectors: Sequence[Register]) -> None:
    """Leaves results in the low bytes of the first vector's lanes, with those of a second vector between them."""
    asm, stage, result = constants.asm, constants.stage, vectors[0]
    for half, total in zip("bt", vectors, strict=False):
        if right := stage.literal("right"):
            asm(f"vqrshrn{half}.s32", result, total, min(right, _MOST_NARROWING_SHIFT))
        else:
            asm(f"vqmovn{half}.s32", result, total)
    if stage.has("rectifies"):
        asm("vmax.s16", result, result, asm.new("zero", "vmov.i16", 0, kind=VECTOR))
    if stage.dtype == I8:
        asm("vqmovnb.s16", result, result)
