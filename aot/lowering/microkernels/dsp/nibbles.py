"""A vector times a matrix of 4-bit weights, which are read once and so cannot repay being unpacked.

A word of weights has two inputs by four channels. A mask leaves one channel at the top of each half, sign and all.
"""

from collections.abc import Sequence

import numpy as np

from aot.ir import Array
from aot.ir.types import I8, U8
from aot.lowering.assembly import ACCUMULATOR, SCALAR_REACH, Cursor, Pointer, Register
from aot.lowering.microkernels.dsp.copies import COPIER
from aot.lowering.microkernels.dsp.requantize import output_stages, store_channels
from aot.lowering.microkernels.gemm_loops import GemmTile
from aot.lowering.microkernels.records import Encoding, GemmMicrokernel

_CHANNELS = 4
_SPARE_BITS = 12
"""The products are this many bits too far left."""


def _pack(weights: Array, biases: Array) -> tuple[Array, Array]:
    nibbles = weights.astype(U8) & 15
    return nibbles[:, 0::2] | nibbles[:, 1::2] << 4, biases


def _could_overflow(weights: Array) -> str | None:
    largest = 128 * int(np.abs(weights).sum(-2, np.int32).max())
    return "its sums need more than 20 bits" if largest << _SPARE_BITS >= 2**31 else None


class _Tile(GemmTile):
    def start(self, block: Pointer) -> None:
        (self.sums,) = self.asm.registers("sum", 1, _CHANNELS, ACCUMULATOR)
        self.mask = self.asm.constant("mask", 0xF000F000)
        self.is_started = False

    def step(self, inputs: Sequence[Cursor], weights: Cursor) -> None:
        asm = self.asm
        four = asm.new("inputs", "ldr", inputs[0].next(4, SCALAR_REACH))
        words = [asm.new("weights", "ldr", weights.next(4, SCALAR_REACH)) for _ in range(2)]
        self._multiply(asm.new("even", "sxtb16", four), words[0])
        self._multiply(asm.new("odd", "sxtb16", four, "ror #8"), words[1])

    def _multiply(self, pair: Register, word: Register) -> None:
        asm = self.asm
        for channel, total in enumerate(self.sums):
            shift = [f"lsl #{_SPARE_BITS - 4 * channel}"] if 4 * channel < _SPARE_BITS else []
            weights = asm.new("weight", "and", self.mask, word, *shift)
            if self.is_started:
                asm("smlad", total, pair, weights, total)
            else:
                asm("smuad", total, pair, weights)
        self.is_started = True

    def finish(self, block: Pointer, y: Pointer) -> None:
        for channel, total in enumerate(self.sums):
            self.asm("add", total, self.constants.scalar(block, "bias", channel), total, f"asr #{_SPARE_BITS}")
            store_channels(self.constants, block, [(channel, {channel * self.gemm.stage.dtype.itemsize: total})], y)


MICROKERNEL = GemmMicrokernel(
    name="gemm_i8_1x4c4_i4_dsp",
    pixels=1,
    channels=_CHANNELS,
    depth=4,
    inputs=I8,
    weights=I8,
    order=tuple((k, channel) for k in (0, 2, 1, 3) for channel in range(_CHANNELS)),
    encoding=Encoding(encode=_pack, objection=_could_overflow),
    reads_nibbles=True,
    packer=COPIER,
    stager=COPIER,
    output_stages=output_stages,
    write=_Tile.write,
)
