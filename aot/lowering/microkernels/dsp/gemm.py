"""Matrix products. A word of weights has two inputs by two channels."""

from collections.abc import Iterator, Sequence

import numpy as np

from aot.ir import Array, DType
from aot.ir.types import I8, I16
from aot.lowering.assembly import ACCUMULATOR, CORE, SCALAR_REACH, Cursor, Pointer, Register
from aot.lowering.microkernels.dsp.copies import BLENDING_COPIER, COPIER, WIDENER
from aot.lowering.microkernels.dsp.requantize import output_stages, store_channels
from aot.lowering.microkernels.gemm_loops import GemmTile
from aot.lowering.microkernels.records import Encoding, GemmMicrokernel

_POINTERS = 2
_LOADS_IN_A_RUN = 5


def _blend(weights: Array, biases: Array) -> tuple[Array, Array]:
    blended = weights.copy()
    blended[:, 1::2] -= weights[:, 0::2] < 0
    return blended, np.hstack([biases[:, 0::2], biases[:, 1::2]])


def _cannot_blend(weights: Array) -> str | None:
    if weights.min() == -128:
        return "a weight of -128 cannot be blended"
    return "its sums need more than 24 bits" if np.abs(weights).sum(-2, np.int32).max() >= 2**16 else None


_BLENDED = Encoding(encode=_blend, objection=_cannot_blend)
"""Two channels' weights a and b as the int16 256b + a, which needs no unpacking.

Its products sum to 256B + A. With A summed on its own that gives B, as long as B fits in 24 bits.
The odd channels' biases are added last, so they come after the others, in lines of flash of their own.
"""


class _Tile(GemmTile):
    reach = 3072

    def start(self, block: Pointer) -> None:
        kernel = self.microkernel
        self.sums = self.asm.registers("sum", kernel.pixels, kernel.channels, ACCUMULATOR)
        self.block = block
        self.is_started = False

    def step(self, inputs: Sequence[Cursor], weights: Cursor) -> None:
        """Loads that follow each other take a cycle less, and the scheduler joins as many as find registers."""
        asm, kernel = self.asm, self.microkernel
        if self.is_started:
            asm.keep_free(min(len(CORE.choices) - _POINTERS - kernel.pixels * kernel.channels, _LOADS_IN_A_RUN))
        words = [asm.new("inputs", "ldr", cursor.next(4, SCALAR_REACH)) for cursor in inputs]
        if kernel.depth == 2:
            self._multiply(words, weights)
            return
        self._multiply([asm.new("even", "sxtb16", word) for word in words], weights)
        self._multiply([asm.new("odd", "sxtb16", word, "ror #8") for word in words], weights)

    def _multiply(self, inputs: Sequence[Register], weights: Cursor) -> None:
        for even in range(0, self.microkernel.channels, 2):
            self._multiply_pair(inputs, self.asm.new("weights", "ldr", weights.next(4, SCALAR_REACH)), even)
        self.is_started = True

    def _multiply_pair(self, inputs: Sequence[Register], word: Register, even: int) -> None:
        asm = self.asm
        if self.microkernel.encoding:
            bias = self._bias(even // 2)
            self._accumulate(inputs, word, even + 1, bias)
        else:
            self._accumulate(inputs, asm.new("odd", "sxtb16", word, "ror #8"), even + 1, self._bias(even + 1))
            bias = self._bias(even)
        self._accumulate(inputs, asm.new("even", "sxtb16", word), even, bias)

    def _bias(self, channel: int) -> Register | None:
        is_wanted = not self.is_started and self.gemm.stage.rows
        return self.constants.scalar(self.block, "bias", channel) if is_wanted else None

    def _accumulate(self, inputs: Sequence[Register], weights: Register, channel: int, bias: Register | None) -> None:
        for sums, x in zip(self.sums, inputs, strict=True):
            if bias or self.is_started:
                self.asm("smlad", sums[channel], x, weights, bias or sums[channel])
            else:
                self.asm("smuad", sums[channel], x, weights)

    def finish(self, block: Pointer, y: Pointer) -> None:
        store_channels(self.constants, block, self._channels(block), y)

    def _channels(self, block: Pointer) -> Iterator[tuple[int, dict[int, Register]]]:
        gemm = self.gemm
        for even in range(0, self.microkernel.channels, 2):
            if self.microkernel.encoding:
                self._unblend(block, even)
            for channel in (even, even + 1):
                start = channel * gemm.stage.dtype.itemsize
                yield channel, {start + pixel * gemm.y_pitch: sums[channel] for pixel, sums in enumerate(self.sums)}

    def _unblend(self, block: Pointer, even: int) -> None:
        asm, place = self.asm, (self.microkernel.channels + even) // 2
        bias = self.constants.scalar(block, "bias", place) if self.gemm.stage.rows else None
        for sums in self.sums:
            odd = sums[even + 1]
            asm("sub", odd, odd, sums[even])
            if bias:
                asm("add", odd, bias, odd, "asr #8")
            else:
                asm("asr", odd, odd, 8)


def _microkernel(inputs: DType, pixels: int, channels: int, *, widened: bool, blended: bool) -> GemmMicrokernel:
    """int8 inputs that are not widened into a panel are widened in registers, four at a time."""
    halves = [(0, 1)] if widened or inputs == I16 else [(0, 2), (1, 3)]
    pairs = range(0, channels, 2)
    return GemmMicrokernel(
        name=f"gemm_i{8 * inputs.itemsize}_{pixels}x{channels}c{2 * len(halves)}_{'blended_' * blended}dsp",
        pixels=pixels,
        channels=channels,
        depth=2 * len(halves),
        inputs=inputs,
        weights=I8,
        order=tuple((k, even + odd) for half in halves for even in pairs for k in half for odd in (0, 1)),
        encoding=_BLENDED if blended else None,
        packer=WIDENER if widened else COPIER,
        stager=BLENDING_COPIER if blended else COPIER,
        output_stages=output_stages,
        may_lack_bias=True,
        is_shared=pixels == 3 or (pixels, channels) == (1, 4 * inputs.itemsize),
        write=_Tile.write,
    )


MICROKERNELS = (
    _microkernel(I8, 2, 4, widened=True, blended=True),
    _microkernel(I8, 3, 2, widened=True, blended=True),
    _microkernel(I8, 3, 2, widened=True, blended=False),
    _microkernel(I8, 1, 8, widened=True, blended=True),
    _microkernel(I8, 1, 6, widened=True, blended=True),
    _microkernel(I8, 1, 8, widened=False, blended=True),
    _microkernel(I8, 1, 4, widened=False, blended=True),
    _microkernel(I8, 1, 4, widened=False, blended=False),
    _microkernel(I8, 1, 2, widened=False, blended=False),
    _microkernel(I16, 2, 4, widened=False, blended=False),
    _microkernel(I16, 3, 2, widened=False, blended=False),
    _microkernel(I16, 1, 8, widened=False, blended=False),
    _microkernel(I16, 1, 2, widened=False, blended=False),
)
