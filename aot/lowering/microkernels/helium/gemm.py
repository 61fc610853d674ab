"""Integer matrix products. `vmladava` sums the products of two vectors into an even register."""

from collections.abc import Sequence

from aot.ir import DType
from aot.ir.types import I8, I16
from aot.lowering.assembly import (
    BYTE_VECTOR_REACH,
    EVEN,
    VECTOR,
    WORD_REACH,
    Assembler,
    Cursor,
    Lane,
    Pointer,
    Register,
)
from aot.lowering.microkernels.gemm_loops import GemmTile
from aot.lowering.microkernels.helium.copies import COPIER
from aot.lowering.microkernels.helium.requantize import narrow, output_stages, scale
from aot.lowering.microkernels.records import Gemm, GemmMicrokernel
from aot.rounding import ceil_div

_STORES = {1: ("vstrb.32", BYTE_VECTOR_REACH), 2: ("vstrh.32", BYTE_VECTOR_REACH), 4: ("vstrw.32", WORD_REACH)}
_MOST_VECTORS_HELD = 4


def _in_pairs(channels: int) -> list[int]:
    """`vmov` fills every other lane, so in this order the first can start before the last sums are done."""
    return [first + lane for first in range(0, channels, 4) for lane in (0, 2, 1, 3)]


class _Tile(GemmTile):
    reach = 64
    has_last_step = True

    def __init__(self, asm: Assembler, gemm: Gemm) -> None:
        super().__init__(asm, gemm)
        if self.microkernel.pixels == 1:
            self.constants.hold_vector("multiplier")
        self.held: dict[int, Register] = {}
        self.held_inputs: dict[int, Register] = {}

    def hold_inputs(self, x: Pointer) -> None:
        """A lone pixel is bound by its loads."""
        cursor, (steps, rest) = Cursor(x), divmod(self.gemm.depth or 0, self.microkernel.depth)
        for _ in range(0 if rest else min(steps, _MOST_VECTORS_HELD)):
            offset = cursor.offset
            self.held_inputs[offset] = self._inputs(cursor)

    def hold(self, block: Pointer) -> None:
        """The weights of a shallow layer."""
        kernel, depth = self.microkernel, self.gemm.depth
        if depth and depth <= kernel.depth and kernel.channels <= _MOST_VECTORS_HELD:
            cursor = Cursor(block, self.gemm.constant_bytes)
            self.held = {channel: self._weights(cursor) for channel in _in_pairs(kernel.channels)}

    def start(self, block: Pointer) -> None:
        """The biases are added later, four at a time."""
        self.sums = self.asm.registers("sum", self.microkernel.pixels_at_once, self.microkernel.channels, EVEN)
        self.started: set[Register] = set()
        self.last_inputs: list[Register] = []
        self.last_weights: dict[int, Register] = {}

    def step(self, inputs: Sequence[Cursor], weights: Cursor) -> None:
        xs: list[Register] = []
        for channel in _in_pairs(self.microkernel.channels):
            w = self._weights(weights)
            for pixel, cursor in enumerate(inputs):
                if pixel == len(xs):
                    xs.append(self._inputs(cursor))
                self._multiply(self.sums[pixel][channel], xs[pixel], w)

    def last_step(self, inputs: Sequence[Cursor], weights: Cursor) -> None:
        """Leaves the second pixel to `finish`, where it fills the gaps in the first one's output stage."""
        x = self._inputs(inputs[0])
        for channel in _in_pairs(self.microkernel.channels):
            self.last_weights[channel] = self.held.get(channel) or self._weights(weights)
            self._multiply(self.sums[0][channel], x, self.last_weights[channel])
        self.last_inputs = [self._inputs(cursor) for cursor in inputs[1:]]

    def _multiply(self, total: Register, x: Register, w: Register) -> None:
        mnemonic = "vmladava" if total in self.started else "vmladav"
        self.asm(f"{mnemonic}.s{128 // self.microkernel.depth}", total, x, w)
        self.started.add(total)

    def _weights(self, cursor: Cursor) -> Register:
        if self.microkernel.depth == 16:
            return self.asm.new("weights", "vldrw.32", cursor.next(16, WORD_REACH), kind=VECTOR)
        return self.asm.new("weights", "vldrb.s16", cursor.next(8, BYTE_VECTOR_REACH), kind=VECTOR)

    def _inputs(self, cursor: Cursor) -> Register:
        size = self.microkernel.depth * self.microkernel.inputs.itemsize
        if held := self.held_inputs.get(cursor.offset):
            cursor.offset += size
            return held
        load = "vldrb.8" if size == 16 else "vldrb.s16"
        return self.asm.new("inputs", load, cursor.next(size, BYTE_VECTOR_REACH), kind=VECTOR)

    def finish(self, block: Pointer, y: Pointer) -> None:
        asm, stage = self.asm, self.gemm.stage
        store, reach = _STORES[stage.dtype.itemsize]
        for pixel, sums in enumerate(self.sums):
            if pixel and self.last_inputs:
                for channel, w in self.last_weights.items():
                    self._multiply(sums[channel], self.last_inputs[pixel - 1], w)
            for first in range(0, len(sums), 4):
                vector = Register("sums", VECTOR)
                for lane in (0, 1):
                    asm("vmov", Lane(vector, lane + 2), Lane(vector, lane), sums[first + lane], sums[first + lane + 2])
                asm("vadd.i32", vector, vector, self.constants.vector(block, "bias", first))
                if stage.kind != "store":
                    scale(self.constants, block, first, [vector])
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
        order=tuple((k, channel) for channel in _in_pairs(channels) for k in range(depth)),
        packer=COPIER,
        stager=COPIER,
        output_stages=output_stages,
        parts=ceil_div(pixels, 2),
        is_shared=channels == 4 and pixels <= 2,
        write=_Tile.write,
    )


MICROKERNELS = tuple(
    _microkernel(inputs, pixels, channels, depth)
    for inputs, depth in ((I8, 16), (I8, 8), (I16, 8))
    for pixels, channels in ((4, 4), (2, 4), (1, 8), (1, 4))
)
