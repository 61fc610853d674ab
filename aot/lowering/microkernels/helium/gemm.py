"""Integer matrix products. `vmladava` sums the products of two vectors into an even register."""

from collections.abc import Sequence

from aot.ir import DType
from aot.ir.types import I8, I16
from aot.lowering.assembly import BYTE_VECTOR_REACH, EVEN, VECTOR, WORD_REACH, Lane, Pointer, Register, Stream
from aot.lowering.microkernels.gemm_loops import GemmTile
from aot.lowering.microkernels.helium.copies import COPIER
from aot.lowering.microkernels.helium.requantize import narrow, output_stages, scale
from aot.lowering.microkernels.records import GemmMicrokernel, by_channel

_STORES = {1: ("vstrb.32", BYTE_VECTOR_REACH), 2: ("vstrh.32", BYTE_VECTOR_REACH), 4: ("vstrw.32", WORD_REACH)}


class _Tile(GemmTile):
    reach = 64

    def start(self, block: Pointer) -> None:
        self.sums = self.asm.registers("sum", self.microkernel.pixels, self.microkernel.channels, EVEN)
        self.block = block
        self.is_started = False

    def step(self, inputs: Sequence[Stream], weights: Stream) -> None:
        asm, kernel = self.asm, self.microkernel
        xs: list[Register] = []
        for channel in range(kernel.channels):
            w = self._weights(weights)
            for pixel, sums in enumerate(self.sums):
                if pixel == len(xs):
                    xs.append(self._inputs(inputs[pixel]))
                if not self.is_started and channel % 2 == 0:
                    asm("ldrd", *sums[channel : channel + 2], self.constants.address(self.block, "bias", channel))
                asm(f"vmladava.s{128 // kernel.depth}", sums[channel], xs[pixel], w)
        self.is_started = True

    def _weights(self, stream: Stream) -> Register:
        if self.microkernel.depth == 16:
            return self.asm.new("weights", "vldrw.32", stream.next(16, WORD_REACH), kind=VECTOR)
        return self.asm.new("weights", "vldrb.s16", stream.next(8, BYTE_VECTOR_REACH), kind=VECTOR)

    def _inputs(self, stream: Stream) -> Register:
        size = self.microkernel.depth * self.microkernel.inputs.itemsize
        load = "vldrb.8" if size == 16 else "vldrb.s16"
        return self.asm.new("inputs", load, stream.next(size, BYTE_VECTOR_REACH), kind=VECTOR)

    def finish(self, block: Pointer, y: Pointer) -> None:
        asm, stage = self.asm, self.gemm.stage
        store, reach = _STORES[stage.dtype.itemsize]
        for first in range(0, self.microkernel.channels, 4):
            vectors = [Register(f"sums{pixel}", VECTOR) for pixel in range(len(self.sums))]
            for vector, sums in zip(vectors, self.sums, strict=True):
                for lane in (0, 1):
                    asm("vmov", Lane(vector, lane + 2), Lane(vector, lane), sums[first + lane], sums[first + lane + 2])
            if stage.kind != "store":
                scale(self.constants, block, first, vectors)
            for pixel, vector in enumerate(vectors):
                if stage.kind != "store":
                    narrow(self.constants, [vector])
                asm(store, vector, y.at(pixel * self.gemm.y_pitch + first * stage.dtype.itemsize, reach))


def _microkernel(inputs: DType, pixels: int, channels: int, depth: int) -> GemmMicrokernel:
    return GemmMicrokernel(
        name=f"gemm_i{8 * inputs.itemsize}_{pixels}x{channels}c{depth}_helium",
        pixels=pixels,
        channels=channels,
        depth=depth,
        inputs=inputs,
        weights=I8,
        order=by_channel(depth, channels),
        packer=COPIER,
        stager=COPIER,
        output_stages=output_stages,
        is_shared=channels == 4,
        write=_Tile.write,
    )


MICROKERNELS = tuple(
    _microkernel(inputs, pixels, channels, depth)
    for inputs, depth in ((I8, 16), (I8, 8), (I16, 8))
    for pixels, channels in ((2, 4), (1, 8), (1, 4))
)
