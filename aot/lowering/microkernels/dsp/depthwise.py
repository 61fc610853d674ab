"""Depthwise strips. They take one channel at a time, so that an input is loaded once for all the pixels it reaches."""

import numpy as np

from aot.ir import Array, DType
from aot.ir.types import I8, I16
from aot.lowering.assembly import ACCUMULATOR, SCALAR_REACH, Cursor, Pointer, Register
from aot.lowering.microkernels.depthwise_loops import DepthwiseStrip, Rows, TapSources, users
from aot.lowering.microkernels.dsp.copies import COPIER
from aot.lowering.microkernels.dsp.requantize import output_stages, store_channels
from aot.lowering.microkernels.records import DepthwiseMicrokernel
from aot.rounding import ceil_div

_WEIGHTS_HELD = 6


def _passes(rows: int, taps: int) -> list[tuple[range, range]]:
    """The rows and taps whose weights are in registers together. Two rows share each `smlad`."""
    passes = []
    for first in range(0, rows, 2):
        together = range(first, min(first + 2, rows))
        most = _WEIGHTS_HELD // len(together)
        passes += [(together, range(tap, min(tap + most, taps))) for tap in range(0, taps, most)]
    return passes


class _Strip(DepthwiseStrip):
    """Its weights are stored as int16, ready for `smlad`."""

    stored = I16
    word_order: tuple[int, ...] = (0, 1)

    @classmethod
    def pack(cls, weights: Array) -> Array:
        """In whole words for each pass."""
        blocks, size, parts = len(weights), len(cls.word_order), []
        for rows, taps in _passes(*weights.shape[1:3]):
            used = weights[:, rows][:, :, taps, 0].transpose(0, 2, 1).reshape(blocks, -1)
            words = np.pad(used, [(0, 0), (0, -used.shape[1] % size)]).reshape(blocks, -1, size)
            parts.append(words[:, :, cls.word_order].reshape(blocks, -1))
        return np.concatenate(parts, axis=1).astype(cls.stored)

    def pairs(self, weights: Cursor, count: int) -> list[Register]:
        return [self.asm.new("weights", "ldr", weights.next(4, SCALAR_REACH)) for _ in range(count)]

    def block(self, sources: TapSources, rows: Rows, w: Pointer, y: Pointer) -> None:
        asm = self.asm
        sums = [Register(f"sum{pixel}", ACCUMULATOR) for pixel in range(len(sources))]
        so_far = [self.constants.scalar(w, "bias", 0)] * len(sums)
        weights = Cursor(w, self.constants.size)
        for together, taps in _passes(self.depthwise.rows, len(sources[0])):
            words = self.pairs(weights, ceil_div(len(together) * len(taps), 2))
            if not taps.start:
                pointers = [rows(row) for row in together]
            for source, uses in users(sources, taps).items():
                if source is None and not self.depthwise.fill:
                    continue
                x = self._inputs(pointers, source)
                for pixel, tap in uses:
                    position = tap - taps.start
                    if len(together) == 2:
                        asm("smlad", sums[pixel], x, words[position], so_far[pixel])
                    else:
                        asm(f"smlab{'bt'[position % 2]}", sums[pixel], x, words[position // 2], so_far[pixel])
                    so_far[pixel] = sums[pixel]
        for total, latest in zip(sums, so_far, strict=True):
            if latest is not total:
                asm("mov", total, latest)
        places = {pixel * self.depthwise.y_pitch: total for pixel, total in enumerate(sums)}
        store_channels(self.constants, w, [(0, places)], y)

    def _inputs(self, rows: list[Pointer], source: int | None) -> Register:
        """One from each row, in the halves of a word."""
        asm = self.asm
        if source is None:
            return asm.constant("padding", (self.depthwise.fill & 0xFFFF) * 0x10001)
        load = "ldrsb" if self.microkernel.inputs == I8 else "ldrsh"
        values = [asm.new("input", load, row.at(source, SCALAR_REACH)) for row in rows]
        return values[0] if len(values) == 1 else asm.new("inputs", "pkhbt", *values, "lsl #16")


class _NarrowStrip(_Strip):
    """Its weights stay bytes, which takes less flash and an instruction more for four."""

    stored = I8
    word_order = (0, 2, 1, 3)

    def pairs(self, weights: Cursor, count: int) -> list[Register]:
        pairs = []
        for first in range(0, count, 2):
            four = self.asm.new("four", "ldr", weights.next(4, SCALAR_REACH))
            pairs.append(self.asm.new("weights", "sxtb16", four))
            if first + 1 < count:
                pairs.append(self.asm.new("weights", "sxtb16", four, "ror #8"))
        return pairs


def _microkernel(strip: type[_Strip], inputs: DType, pixels: int) -> DepthwiseMicrokernel:
    return DepthwiseMicrokernel(
        name=f"depthwise_i{8 * inputs.itemsize}_{pixels}x1{'_narrow' * (strip is _NarrowStrip)}_dsp",
        pixels=pixels,
        channels=1,
        inputs=inputs,
        weights=I8,
        pack=strip.pack,
        stager=COPIER,
        output_stages=output_stages,
        is_shared=pixels == 1 and strip is _NarrowStrip,
        write=strip.write,
    )


MICROKERNELS = tuple(
    _microkernel(strip, inputs, pixels)
    for strip in (_Strip, _NarrowStrip)
    for inputs in (I8, I16)
    for pixels in (7, 6, 5, 4, 3, 1)
)
