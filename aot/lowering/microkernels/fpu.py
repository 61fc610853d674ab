"""Float microkernels for a scalar floating-point unit."""

from collections.abc import Sequence
from functools import partial

from aot.ir.types import F32
from aot.lowering.assembly import FLOAT, SCALAR_REACH, Assembler, Cursor, Pointer, Register
from aot.lowering.microkernels.constants import ConstantLoader
from aot.lowering.microkernels.copy_loops import SCALAR_MOVES, CopyLoops
from aot.lowering.microkernels.depthwise_loops import DepthwiseStrip, Rows, TapSources, users
from aot.lowering.microkernels.gemm_loops import GemmTile
from aot.lowering.microkernels.output_stage import rectifier_stages
from aot.lowering.microkernels.records import (
    Copier,
    DepthwiseMicrokernel,
    GemmMicrokernel,
    Library,
    WinogradMicrokernel,
    by_input,
)
from aot.lowering.microkernels.winograd_loops import WordArithmetic, write_inputs, write_outputs
from aot.targets.timings import TimingClass

_REACH = range(-1020, 1021)
_WEIGHTS_HELD = 8
_FLOATS = WordArithmetic(load="vldr", store="vstr", add="vadd.f32", subtract="vsub.f32", kind=FLOAT, reach=_REACH)
_COPIER = Copier(write=CopyLoops("copy", SCALAR_MOVES).write)


class _Sums:
    """Where `vfma` takes three cycles, `vmul` and `vadd` take two, as long as each sum is one product behind."""

    def __init__(self, asm: Assembler) -> None:
        self.asm = asm
        rule = asm.timings.rules.get(TimingClass.FLOAT_MULTIPLY_ADD)
        self._fuses = rule is None or rule.cycles <= 2
        self._pending: list[tuple[Register, Register, Register]] = []

    def add_product(self, total: Register, so_far: Register, x: Register, weight: Register) -> None:
        if self._fuses:
            if so_far is not total:
                self.asm("vmov.f32", total, so_far)
            self.asm("vfma.f32", total, x, weight)
            return
        product = self.asm.new("product", "vmul.f32", x, weight, kind=FLOAT)
        self.settle()
        self._pending.append((total, so_far, product))

    def settle(self) -> None:
        while self._pending:
            self.asm("vadd.f32", *self._pending.pop())


def _load(asm: Assembler, name: str, cursor: Cursor) -> Register:
    return asm.new(name, "vldr", cursor.next(4, _REACH), kind=FLOAT)


def _store(constants: ConstantLoader, sums: dict[int, Register], y: Pointer) -> None:
    """Each at its key's offset. A NaN stays."""
    asm, stage = constants.asm, constants.stage
    if stage.kind != "rectify":
        for offset, total in sums.items():
            asm("vstr", total, y.at(offset, _REACH))
        return
    if stage.has("ceiling"):
        ceiling = asm.new("ceiling", "vmov", constants.literal("ceiling"), kind=FLOAT)
        for total in sums.values():
            asm("vcmp.f32", total, ceiling)
            asm("vmrs", "APSR_nzcv", "fpscr")
            asm("it", "gt")
            asm("vmovgt.f32", total, ceiling)
    # As integers, negative numbers lie below -2^23, and negative NaNs above it.
    mantissa = asm.constant("mantissa", 2**23 - 1)
    for offset, total in sums.items():
        bits = asm.new("bits", "vmov", total)
        is_negative = asm.new("is_negative", "qadd", bits, mantissa)
        asm("bic", bits, bits, is_negative, "asr #31")
        asm("str", bits, y.at(offset, SCALAR_REACH))


class _Tile(GemmTile):
    reach = 900
    spares_link_register = True

    def start(self, block: Pointer) -> None:
        asm, kernel = self.asm, self.microkernel
        self.sums = asm.registers("sum", kernel.pixels, kernel.channels, FLOAT)
        self.biases = Cursor(block) if self.gemm.stage.rows else None
        self.is_started = False

    def step(self, inputs: Sequence[Cursor], weights: Cursor) -> None:
        asm, adder = self.asm, _Sums(self.asm)
        channels = range(self.microkernel.channels)
        xs = [_load(asm, "input", cursor) for cursor in inputs]
        together = _WEIGHTS_HELD if self.is_started else 1
        for first in channels[::together]:
            held = {channel: _load(asm, "weight", weights) for channel in channels[first : first + together]}
            for channel, weight in held.items():
                bias = _load(asm, "bias", self.biases) if self.biases and not self.is_started else None
                for sums, x in zip(self.sums, xs, strict=True):
                    if self.is_started or bias:
                        adder.add_product(sums[channel], bias or sums[channel], x, weight)
                    else:
                        asm("vmul.f32", sums[channel], x, weight)
        adder.settle()
        self.is_started = True

    def finish(self, block: Pointer, y: Pointer) -> None:
        pitch = self.gemm.y_pitch
        places = {p * pitch + 4 * c: total for p, sums in enumerate(self.sums) for c, total in enumerate(sums)}
        _store(self.constants, places, y)


class _Strip(DepthwiseStrip):
    def block(self, sources: TapSources, rows: Rows, w: Pointer, y: Pointer) -> None:
        asm, adder, weights = self.asm, _Sums(self.asm), Cursor(w)
        sums = [Register(f"sum{pixel}", FLOAT) for pixel in range(len(sources))]
        so_far = [_load(asm, "bias", weights)] * len(sums)
        taps = range(len(sources[0]))
        for row in map(rows, range(self.depthwise.rows)):
            for first in taps[::_WEIGHTS_HELD]:
                batch = taps[first : first + _WEIGHTS_HELD]
                held = {tap: _load(asm, "weight", weights) for tap in batch}
                reached = users(sources, batch)
                for source in sorted(source for source in reached if source is not None):
                    x = asm.new("input", "vldr", row.at(source, _REACH), kind=FLOAT)
                    for pixel, tap in reached[source]:
                        adder.add_product(sums[pixel], so_far[pixel], x, held[tap])
                        so_far[pixel] = sums[pixel]
        adder.settle()
        _store(self.constants, {pixel * self.depthwise.y_pitch: total for pixel, total in enumerate(so_far)}, y)


def _gemm(pixels: int, channels: int) -> GemmMicrokernel:
    return GemmMicrokernel(
        name=f"gemm_f32_{pixels}x{channels}_fpu",
        pixels=pixels,
        channels=channels,
        depth=1,
        inputs=F32,
        weights=F32,
        order=by_input(1, channels),
        packer=_COPIER,
        stager=_COPIER,
        output_stages=rectifier_stages,
        may_lack_bias=True,
        write=_Tile.write,
    )


def _depthwise(pixels: int) -> DepthwiseMicrokernel:
    return DepthwiseMicrokernel(
        name=f"depthwise_f32_{pixels}x1_fpu",
        pixels=pixels,
        channels=1,
        inputs=F32,
        weights=F32,
        pack=lambda weights: weights,
        stager=_COPIER,
        output_stages=rectifier_stages,
        write=_Strip.write,
    )


def _reduce(asm: Assembler, values: Sequence[Register]) -> tuple[Register, Register]:
    a, b, c, d = values
    first, second = _FLOATS.plus(asm, a, b), _FLOATS.minus(asm, b, d)
    return _FLOATS.plus(asm, first, c), _FLOATS.minus(asm, second, c)


_WINOGRAD = WinogradMicrokernel(
    name="winograd_f32_2x2_fpu",
    inputs=F32,
    weights=F32,
    filter=((1, 0, 0), (0.5, 0.5, 0.5), (0.5, -0.5, 0.5), (0, 0, 1)),
    packer=_COPIER,
    gemm=_gemm(4, 4),
    output_stages=rectifier_stages,
    write_inputs=partial(write_inputs, "winograd_inputs_f32_fpu", _FLOATS),
    write_outputs=partial(
        write_outputs,
        "winograd_outputs_f32_fpu",
        _FLOATS,
        _reduce,
        lambda constants, _, sums, y: _store(constants, sums, y),
    ),
)

DEPTHWISE = tuple(map(_depthwise, (8, 6, 4, 1)))
MICROKERNELS: Library = (
    *(_gemm(*tile) for tile in ((5, 4), (4, 5), (4, 4), (3, 6), (2, 8), (8, 1), (1, 16), (1, 8), (1, 4), (1, 1))),
    *DEPTHWISE,
    _WINOGRAD,
)
