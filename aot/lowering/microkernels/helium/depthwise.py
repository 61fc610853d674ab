"""Integer depthwise strips. The even and the odd channels of eight are summed in a vector each."""

from functools import cache

from aot.ir import Array, DType
from aot.ir.types import I8, I16
from aot.lowering.assembly import BYTE_VECTOR_REACH, EVEN, VECTOR, Address, Assembler, Cursor, Pointer, Register
from aot.lowering.microkernels.depthwise_loops import DepthwiseStrip, Rows, TapSources
from aot.lowering.microkernels.helium.requantize import narrow, output_stages, scale
from aot.lowering.microkernels.records import Depthwise, DepthwiseMicrokernel


class _Strip(DepthwiseStrip):
    headway = -BYTE_VECTOR_REACH.start

    def block(self, sources: TapSources, rows: Rows, w: Pointer, y: Pointer) -> None:
        asm = self.asm
        # The last pixel's vectors hold the biases until the others have started from them.
        biases = [self.constants.vector(w, "bias", first) for first in (0, 4)]
        sums = [*asm.registers("sums", len(sources) - 1, 2, VECTOR), biases]
        so_far = [biases] * len(sums)
        cursor = Cursor(w, self.constants.size)
        for row in map(rows, range(self.depthwise.rows)):
            loaded: dict[int | None, Register] = {}
            for reached in zip(*sources, strict=True):
                weights = asm.new("weights", "vldrb.s16", cursor.next(8, BYTE_VECTOR_REACH), kind=VECTOR)
                loaded = {source: x for source, x in loaded.items() if source in reached}
                for pixel, source in enumerate(reached):
                    if source not in loaded:
                        loaded[source] = self._inputs(row, source)
                    for half, total, latest in zip("bt", sums[pixel], so_far[pixel], strict=True):
                        products = asm.new("products", f"vmull{half}.s16", loaded[source], weights, kind=VECTOR)
                        asm("vadd.i32", total, latest, products)
                    so_far[pixel] = sums[pixel]
        self._store(sums, w, y)

    def _inputs(self, row: Pointer, source: int | None) -> Register:
        asm, fill = self.asm, self.depthwise.fill
        if source is not None:
            load = "vldrb.s16" if self.microkernel.inputs == I8 else "vldrb.8"
            return asm.new("inputs", load, row.at(source, BYTE_VECTOR_REACH), kind=VECTOR)
        if -256 <= fill < 256:
            return asm.new("padding", "vmvn.i16" if fill < 0 else "vmov.i16", max(fill, ~fill), kind=VECTOR)
        return asm.new("padding", "vdup.16", asm.constant("fill", fill), kind=VECTOR)

    def _store(self, sums: list[list[Register]], w: Pointer, y: Pointer) -> None:
        asm, stage, pitch = self.asm, self.depthwise.stage, self.depthwise.y_pitch
        if stage.kind == "store":
            offsets = asm.new("offsets", "vidup.u32", asm.new("zero", "mov", 0, kind=EVEN), 8, kind=VECTOR)
            for pixel, totals in enumerate(sums):
                for parity, total in enumerate(totals):
                    y.move_to(pixel * pitch + 4 * parity)
                    asm("vstrw.32", total, Address(y.register, index=offsets))
            return
        for parity in (0, 1):
            scale(self.constants, w, 4 * parity, [totals[parity] for totals in sums])
        for pixel, totals in enumerate(sums):
            narrow(self.constants, totals)
            asm("vstrb.16" if stage.dtype == I8 else "vstrb.8", totals[0], y.at(pixel * pitch, BYTE_VECTOR_REACH))


class _PairedStrip(_Strip):
    """Two products of int8 sum in int16, eight lanes at a time, and only that sum is widened."""

    def __init__(self, asm: Assembler, depthwise: Depthwise) -> None:
        super().__init__(asm, depthwise)
        self.high_half = asm.constant("high_half", 1 << 15)
        self.fill = asm.constant("fill", depthwise.fill)

    def block(self, sources: TapSources, rows: Rows, w: Pointer, y: Pointer) -> None:
        asm = self.asm
        sums: list[list[Register]] = []
        cursor, row_at = Cursor(w, self.constants.size), cache(rows)
        taps = [(row, tap) for row in range(self.depthwise.rows) for tap in range(len(sources[0]))]
        for first in range(0, len(taps), 2):
            pair = taps[first : first + 2]
            weights = [asm.new("weights", "vldrb.s16", cursor.next(8, BYTE_VECTOR_REACH), kind=VECTOR) for _ in pair]
            for pixel, own in enumerate(sources):
                both, *others = (self._products(row_at(r), own[t], k) for (r, t), k in zip(pair, weights, strict=True))
                for other in others:
                    asm("vadd.i16", both, both, other)
                if not first:
                    sums.append([self.constants.vector(w, "bias", lane) for lane in (0, 4)])
                even, odd = sums[pixel]
                low = asm.new("low", "vmovlb.s16", both, kind=VECTOR)
                asm("vqdmlah.s32", odd, both, self.high_half)
                asm("vadd.i32", even, even, low)
        self._store(sums, w, y)

    def _products(self, row: Pointer, source: int | None, weights: Register) -> Register:
        if source is None:
            return self.asm.new("products", "vmul.i16", weights, self.fill, kind=VECTOR)
        return self.asm.new("products", "vmul.i16", self._inputs(row, source), weights, kind=VECTOR)


def _cannot_pair(weights: Array) -> str | None:
    return "two products with weights of -128 would overflow" if weights.min() == -128 else None


def _microkernel(inputs: DType, pixels: int, *, paired: bool = False) -> DepthwiseMicrokernel:
    return DepthwiseMicrokernel(
        name=f"depthwise_i{8 * inputs.itemsize}_{pixels}x8_{'paired_' * paired}helium",
        pixels=pixels,
        channels=8,
        inputs=inputs,
        weights=I8,
        pack=lambda weights: weights,
        lanes=(0, 2, 4, 6, 1, 3, 5, 7),
        output_stages=output_stages,
        is_shared=pixels == 1 and not paired,
        objection=_cannot_pair if paired else None,
        write=_PairedStrip.write if paired else _Strip.write,
    )


MICROKERNELS = (
    *(_microkernel(I8, pixels, paired=True) for pixels in (2, 1)),
    *(_microkernel(inputs, pixels) for inputs in (I8, I16) for pixels in (2, 1)),
)
