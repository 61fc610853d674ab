"""Integer depthwise strips. The even and the odd channels of eight are summed in a vector each."""

from aot.ir import DType
from aot.ir.types import I8, I16
from aot.lowering.assembly import BYTE_VECTOR_REACH, EVEN, VECTOR, Address, Pointer, Register, Stream
from aot.lowering.microkernels.depthwise_loops import DepthwiseStrip, Rows, Sources
from aot.lowering.microkernels.helium.requantize import narrow, output_stages, scale
from aot.lowering.microkernels.records import DepthwiseMicrokernel


class _Strip(DepthwiseStrip):
    def block(self, sources: Sources, rows: Rows, w: Pointer, y: Pointer) -> None:
        asm = self.asm
        # The last pixel's vectors hold the biases until the others have started from them.
        biases = [self.constants.vector(w, "bias", first) for first in (0, 4)]
        sums = [*asm.registers("sums", len(sources) - 1, 2, VECTOR), biases]
        so_far = [biases] * len(sums)
        stream = Stream(w, self.constants.size)
        for row in map(rows, range(self.depthwise.rows)):
            loaded: dict[int | None, Register] = {}
            for reached in zip(*sources, strict=True):
                weights = asm.new("weights", "vldrb.s16", stream.next(8, BYTE_VECTOR_REACH), kind=VECTOR)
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


def _microkernel(inputs: DType, pixels: int) -> DepthwiseMicrokernel:
    return DepthwiseMicrokernel(
        name=f"depthwise_i{8 * inputs.itemsize}_{pixels}x8_helium",
        pixels=pixels,
        channels=8,
        inputs=inputs,
        weights=I8,
        pack=lambda weights: weights,
        lanes=(0, 2, 4, 6, 1, 3, 5, 7),
        output_stages=output_stages,
        is_shared=pixels == 1,
        write=_Strip.write,
    )


MICROKERNELS = tuple(_microkernel(inputs, pixels) for inputs in (I8, I16) for pixels in (2, 1))
