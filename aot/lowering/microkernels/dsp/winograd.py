"""Winograd's F(2x2, 3x3) for int8, in pairs of int16. It is exact."""

from collections.abc import Sequence
from functools import partial

from aot.ir.types import I8, I16
from aot.lowering.assembly import ACCUMULATOR, CORE, SCALAR_REACH, Assembler, Cursor, Pointer, Register, tiles
from aot.lowering.microkernels.constants import ConstantLoader
from aot.lowering.microkernels.dsp.copies import COPIER, WIDENER
from aot.lowering.microkernels.dsp.requantize import output_stages, store_channels
from aot.lowering.microkernels.gemm_loops import GemmTile
from aot.lowering.microkernels.records import GemmMicrokernel, WinogradMicrokernel, by_channel
from aot.lowering.microkernels.routines import Routine
from aot.lowering.microkernels.winograd_loops import PARAMETERS, WordArithmetic, write_inputs, write_outputs
from aot.targets.timings import Timings

_CHANNELS = 4
_PAIRS = WordArithmetic(load="ldr", store="str", add="sadd16", subtract="ssub16", kind=CORE, reach=SCALAR_REACH)
_WORDS = WordArithmetic(load="ldr", store="str", add="add", subtract="sub", kind=CORE, reach=SCALAR_REACH)
_FILTER = ((1, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 1))
"""The middle rows are doubled to make them whole, and `_reduce` halves what comes of them."""


class _Tile(GemmTile):
    """Of int16 by int16, without a bias."""

    reach = 3072

    def start(self, block: Pointer) -> None:
        self.sums = self.asm.registers("sum", self.microkernel.pixels, _CHANNELS, ACCUMULATOR)
        self.is_started = False

    def step(self, inputs: Sequence[Cursor], weights: Cursor) -> None:
        asm = self.asm
        xs = [asm.new("inputs", "ldr", cursor.next(4, SCALAR_REACH)) for cursor in inputs]
        for first in range(0, _CHANNELS, 2):
            words = [asm.new("weights", "ldr", weights.next(4, SCALAR_REACH)) for _ in range(2)]
            for channel, word in enumerate(words, first):
                for sums, x in zip(self.sums, xs, strict=True):
                    if self.is_started:
                        asm("smlad", sums[channel], x, word, sums[channel])
                    else:
                        asm("smuad", sums[channel], x, word)
        self.is_started = True

    def finish(self, block: Pointer, y: Pointer) -> None:
        for pixel, sums in enumerate(self.sums):
            for channel, total in enumerate(sums):
                self.asm("str", total, y.at(pixel * self.gemm.y_pitch + 4 * channel, SCALAR_REACH))


def _reduce(asm: Assembler, values: Sequence[Register]) -> tuple[Register, Register]:
    a, b, c, d = values
    first = asm.new("first", "add", a, _WORDS.plus(asm, b, c), "asr #1")
    return first, asm.new("second", "rsb", d, _WORDS.minus(asm, b, c), "asr #1")


def _store(constants: ConstantLoader, block: Pointer, sums: dict[int, Register], y: Pointer) -> None:
    store_channels(constants, block, [(0, sums)], y)


def _write_weights(depth: int, timings: Timings) -> Routine:
    """A word of `w` has a tap of two inputs by two channels, and the nine taps follow each other."""
    asm = Assembler(timings)
    w, y = (Pointer(asm, asm.argument(name)) for name in "wy")
    pitch = 2 * depth * _CHANNELS
    with tiles(asm, "each two inputs by two channels", [depth * _CHANNELS // 4], 1, {y: 8, w: 36}, {}) as word:
        for channel, rotation in enumerate(([], ["ror #8"])):

            def row(number: int, rotation: list[str] = rotation) -> list[Register]:
                taps = [_PAIRS.loaded("taps", word[w], 4 * (3 * number + tap)) for tap in range(3)]
                return [asm.new("tap", "sxtb16", tap, *rotation) for tap in taps]

            store = partial(_store_row, word[y], 4 * channel, pitch)
            top = row(0)
            store(0, top)
            bottom = row(2)
            store(3, bottom)
            outer = [_PAIRS.plus(asm, *pair) for pair in zip(top, bottom, strict=True)]
            middle = row(1)
            store(1, [_PAIRS.plus(asm, *pair) for pair in zip(outer, middle, strict=True)])
            store(2, [_PAIRS.minus(asm, *pair) for pair in zip(outer, middle, strict=True)])
    return Routine.of("winograd_weights_i8_dsp", PARAMETERS, asm.finish())


def _store_row(y: Pointer, start: int, pitch: int, row: int, taps: Sequence[Register]) -> None:
    asm, (a, b, c) = y.asm, taps
    outer = _PAIRS.plus(asm, a, c)
    for column, value in enumerate((a, _PAIRS.plus(asm, outer, b), _PAIRS.minus(asm, outer, b), c)):
        asm("str", value, y.at(start + (4 * row + column) * pitch, SCALAR_REACH))


MICROKERNEL = WinogradMicrokernel(
    name="winograd_i8_2x2_dsp",
    inputs=I8,
    weights=I8,
    filter=_FILTER,
    most_inputs=768,
    packer=WIDENER,
    gemm=GemmMicrokernel(
        name="gemm_i16_i16_2x4c2_dsp",
        pixels=2,
        channels=_CHANNELS,
        depth=2,
        inputs=I16,
        weights=I16,
        order=by_channel(2, _CHANNELS),
        packer=COPIER,
        stager=COPIER,
        write=_Tile.write,
    ),
    output_stages=output_stages,
    write_inputs=partial(write_inputs, "winograd_inputs_i16_dsp", _PAIRS),
    write_outputs=partial(write_outputs, "winograd_outputs_i32_dsp", _WORDS, _reduce, _store),
    write_weights=_write_weights,
)
