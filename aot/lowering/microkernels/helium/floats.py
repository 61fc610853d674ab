"""Float microkernels. A vector holds four output channels."""

from collections.abc import Sequence

from aot.ir.types import F32
from aot.lowering.assembly import SCALAR_REACH, VECTOR, WORD_REACH, Assembler, Cursor, Pointer, Register
from aot.lowering.microkernels.constants import ConstantLoader
from aot.lowering.microkernels.depthwise_loops import DepthwiseStrip, Rows, TapSources, users
from aot.lowering.microkernels.gemm_loops import GemmTile
from aot.lowering.microkernels.helium.copies import COPIER
from aot.lowering.microkernels.output_stage import rectifier_stages
from aot.lowering.microkernels.records import DepthwiseMicrokernel, GemmMicrokernel, Library, by_input

_WEIGHTS_HELD = 3


def _load(asm: Assembler, name: str, cursor: Cursor) -> Register:
    return asm.new(name, "vldrw.32", cursor.next(16, WORD_REACH), kind=VECTOR)


def _store(constants: ConstantLoader, sums: dict[int, Register], y: Pointer) -> None:
    """Each at its key's offset."""
    asm, stage = constants.asm, constants.stage
    zero = asm.new("zero", "vmov.i32", 0, kind=VECTOR) if stage.kind == "rectify" else None
    for offset, total in sums.items():
        if zero:
            # As integers, negative floats are below zero and the one NaN that `vfma` makes is above.
            asm("vmax.s32", total, total, zero)
        if stage.has("ceiling"):
            asm("vpt.f32", "ge", total, constants.literal("ceiling"))
            asm("vdupt.32", total, constants.literal("ceiling"))
        asm("vstrw.32", total, y.at(offset, WORD_REACH))


class _Tile(GemmTile):
    reach = 256
    spares_link_register = True

    def start(self, block: Pointer) -> None:
        asm, firsts = self.asm, range(0, self.microkernel.channels, 4)
        biases = [self.constants.vector(block, "bias", first) for first in firsts]
        copies = range(1, self.microkernel.pixels)
        self.sums = [biases, *([asm.new("sums", "vmov", bias, kind=VECTOR) for bias in biases] for _ in copies)]

    def step(self, inputs: Sequence[Cursor], weights: Cursor) -> None:
        asm = self.asm
        xs = [asm.new("input", "ldr", cursor.next(4, SCALAR_REACH)) for cursor in inputs]
        for vector in range(len(self.sums[0])):
            w = _load(asm, "weights", weights)
            for sums, x in zip(self.sums, xs, strict=True):
                asm("vfma.f32", sums[vector], w, x)

    def finish(self, block: Pointer, y: Pointer) -> None:
        pitch = self.gemm.y_pitch
        places = {p * pitch + 16 * v: total for p, sums in enumerate(self.sums) for v, total in enumerate(sums)}
        _store(self.constants, places, y)


class _Strip(DepthwiseStrip):
    def block(self, sources: TapSources, rows: Rows, w: Pointer, y: Pointer) -> None:
        asm, weights = self.asm, Cursor(w)
        bias = _load(asm, "sums", weights)
        sums = [bias, *(asm.new("sums", "vmov", bias, kind=VECTOR) for _ in sources[1:])]
        taps = range(len(sources[0]))
        for row in map(rows, range(self.depthwise.rows)):
            for first in taps[::_WEIGHTS_HELD]:
                batch = taps[first : first + _WEIGHTS_HELD]
                held = {tap: _load(asm, "weights", weights) for tap in batch}
                reached = users(sources, batch)
                for source in sorted(source for source in reached if source is not None):
                    x = asm.new("inputs", "vldrw.32", row.at(source, WORD_REACH), kind=VECTOR)
                    for pixel, tap in reached[source]:
                        asm("vfma.f32", sums[pixel], x, held[tap])
        _store(self.constants, {pixel * self.depthwise.y_pitch: total for pixel, total in enumerate(sums)}, y)


def _gemm(pixels: int, channels: int) -> GemmMicrokernel:
    return GemmMicrokernel(
        name=f"gemm_f32_{pixels}x{channels}_helium",
        pixels=pixels,
        channels=channels,
        depth=1,
        inputs=F32,
        weights=F32,
        order=by_input(1, channels),
        packer=COPIER,
        stager=COPIER,
        output_stages=rectifier_stages,
        write=_Tile.write,
    )


def _depthwise(pixels: int) -> DepthwiseMicrokernel:
    return DepthwiseMicrokernel(
        name=f"depthwise_f32_{pixels}x4_helium",
        pixels=pixels,
        channels=4,
        inputs=F32,
        weights=F32,
        pack=lambda weights: weights,
        lanes=(0, 1, 2, 3),
        output_stages=rectifier_stages,
        write=_Strip.write,
    )


MICROKERNELS: Library = (
    *(_gemm(*tile) for tile in ((3, 8), (2, 8), (5, 4), (1, 16), (1, 8), (1, 4))),
    *map(_depthwise, (4, 3, 1)),
)
