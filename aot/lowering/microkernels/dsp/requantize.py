"""Requantises in core registers."""

from collections.abc import Iterable, Iterator

import numpy as np

from aot.lowering.assembly import SCALAR_REACH, Address, Pointer, Register
from aot.lowering.layers.activations import Activation, Requantization
from aot.lowering.microkernels.constants import ConstantLoader
from aot.lowering.microkernels.output_stage import StageConstants
from aot.ops.requantize import Rounding

_STORES = {1: "strb", 2: "strh", 4: "str"}


def output_stages(activation: Activation) -> StageConstants | str:
    if not isinstance(activation, Requantization):
        return "it takes only integers"
    return _once(activation) if activation.rounding is Rounding.ONCE else _twice(activation)


def _flags(given: Requantization) -> dict[str, int]:
    return {"rectifies": given.rectifies, "looks_up": given.looks_up}


def _once(given: Requantization) -> StageConstants | str:
    addend = (2 * given.zero_point + 1) << (given.right - 1)
    if given.right.min() < 1 or np.abs(addend).max() >= 2**30:
        return "its shift leaves no room for the zero point"
    constants = {"left": given.left, "multiplier": given.multiplier, "addend": addend, "right": given.right}
    return StageConstants.of("once", given.dtype, {**constants, **_flags(given)}, shares=not given.is_updatable)


def _twice(given: Requantization) -> StageConstants | str:
    """Each rounding is a multiplication that rounds its high word.

    The first is by twice the multiplier, less 2^32, and adds the sum. The second is by a power of two.
    """
    if ((given.multiplier < 2**30) & (given.multiplier != 0)).any():
        return "a multiplier is below a half"
    breaks_ties = given.keeps_negatives and bool(given.right.any())
    if breaks_ties and not given.right[given.multiplier != 0].all():
        return "some of its channels shift right, and others do not"
    headroom = 2 if given.right.min() < 2 else 0
    if headroom and given.right.max() > 13:
        return "its channels' shifts are too far apart"
    factor = np.where(given.multiplier == 0, 0, 2 ** (32 - headroom) >> given.right)
    constants = {"left": given.left, "multiplier": 2 * given.multiplier - 2**32, "factor": factor}
    flags = {"headroom": headroom, "breaks_ties": breaks_ties, **_flags(given)}
    addend = np.full_like(factor, given.zero_point)
    return StageConstants.of(
        "twice", given.dtype, {**constants, "addend": addend, **flags}, shares=not given.is_updatable
    )


def store_channels(
    constants: ConstantLoader, block: Pointer, channels: Iterable[tuple[int, dict[int, Register]]], y: Pointer
) -> None:
    """Takes each channel's sums through the output stage. Each is stored at its key's offset from `y`."""
    asm, stage = constants.asm, constants.stage
    results = _results(constants, block, channels)
    if constants.table:  # all in a row, as such loads are quicker
        indices = list(results)
        results = iter([(at, asm.new("entry", "ldrb", Address(constants.table, index=k))) for at, k in indices])
    for offset, result in results:
        asm(_STORES[stage.dtype.itemsize], result, y.at(offset, SCALAR_REACH))


def _results(
    constants: ConstantLoader, block: Pointer, channels: Iterable[tuple[int, dict[int, Register]]]
) -> Iterator[tuple[int, Register]]:
    for channel, sums in channels:
        loaded = {name: constants.scalar(block, name, channel) for name in constants.stage.rows[1:]}
        for offset, total in sums.items():
            if constants.stage.kind != "store":
                _requantize(constants, loaded, total)
            yield offset, total


def _requantize(constants: ConstantLoader, loaded: dict[str, Register], total: Register) -> None:
    asm, stage = constants.asm, constants.stage

    def register(name: str) -> Register:
        return loaded[name] if name in loaded else constants.literal(name)

    if stage.has("left"):
        asm("lsl", total, total, stage.literal("left") or loaded["left"])
    if stage.kind == "once":
        asm("smmla", total, total, register("multiplier"), register("addend"))
    else:
        product = asm.new("product", "smmlar", total, register("multiplier"), total)
        if stage.has("breaks_ties"):
            asm("add", product, product, total, "asr #31")
        if stage.has("headroom"):
            asm("ssat", product, 30, product)
            asm("lsl", product, product, 2)
        asm("smmlar", total, product, register("factor"), register("addend"))
    if "right" in loaded:
        asm("asr", total, total, loaded["right"])
    bits = 8 * stage.dtype.itemsize
    shift = [f"asr #{right}"] if (right := stage.literal("right")) else []
    if stage.has("rectifies"):
        asm("usat", total, bits - 1, total, *shift)
    else:
        asm("ssat", total, bits, total, *shift)
