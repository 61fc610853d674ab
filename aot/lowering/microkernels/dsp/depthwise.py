"""Depthwise strips. They take one channel at a time, so that an input is loaded once for all the pixels it reaches."""

import numpy as np

from aot.ir import Array, DType
from aot.ir.types import I8, I16
from aot.lowering.assembly import ACCUMULATOR, SCALAR_REACH, Pointer, Register, Stream
from aot.lowering.microkernels.depthwise_loops import DepthwiseStrip, Rows, Sources, users
from aot.lowering.microkernels.dsp.copies import COPIER
from aot.lowering.microkernels.dsp.requantize import output_stages, store_channel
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


def _pack(weights: Array) -> Array:
    """As int16, in whole words for each pass."""
    parts = []
    for rows, taps in _passes(*weights.shape[1:3]):
        halves = weights[:, rows][:, :, taps, 0].transpose(0, 2, 1).reshape(len(weights), -1)
        parts.append(np.pad(halves, [(0, 0), (0, halves.shape[1] % 2)]))
    return np.concatenate(parts, axis=1).astype(I16)


class _Strip(DepthwiseStrip):
    def block(self, sources: Sources, rows: Rows, w: Pointer, y: Pointer) -> None:
        asm = self.asm
        sums = [Register(f"sum{pixel}", ACCUMULATOR) for pixel in range(len(sources))]
        so_far = [self.constants.scalar(w, "bias", 0)] * len(sums)
        weights = Stream(w, self.constants.size)
        for together, taps in _passes(self.depthwise.rows, len(sources[0])):
            count = ceil_div(len(together) * len(taps), 2)
            words = [asm.new("weights", "ldr", weights.next(4, SCALAR_REACH)) for _ in range(count)]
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
        store_channel(self.constants, w, 0, places, y)

    def _inputs(self, rows: list[Pointer], source: int | None) -> Register:
        """One from each row, in the halves of a word."""
        asm = self.asm
        if source is None:
            return asm.constant("padding", (self.depthwise.fill & 0xFFFF) * 0x10001)
        load = "ldrsb" if self.microkernel.inputs == I8 else "ldrsh"
        values = [asm.new("input", load, row.at(source, SCALAR_REACH)) for row in rows]
        return values[0] if len(values) == 1 else asm.new("inputs", "pkhbt", *values, "lsl #16")


def _microkernel(inputs: DType, pixels: int) -> DepthwiseMicrokernel:
    return DepthwiseMicrokernel(
        name=f"depthwise_i{8 * inputs.itemsize}_{pixels}x1_dsp",
        pixels=pixels,
        channels=1,
        inputs=inputs,
        weights=I8,
        pack=_pack,
        stager=COPIER,
        output_stages=output_stages,
        is_shared=pixels == 1,
        write=_Strip.write,
    )


MICROKERNELS = tuple(_microkernel(inputs, pixels) for inputs in (I8, I16) for pixels in (6, 5, 4, 3, 1))
