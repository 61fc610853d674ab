"""Integer microkernels in C, for cores without DSP instructions. They load nothing unaligned, and store plain sums."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from aot.ir import Array, DType
from aot.ir.types import I8, I16, U8
from aot.lowering.microkernels.depthwise_loops import users
from aot.lowering.microkernels.records import (
    Copier,
    Copy,
    Depthwise,
    DepthwiseMicrokernel,
    Encoding,
    Gemm,
    GemmMicrokernel,
    Library,
    Strips,
    by_input,
)
from aot.lowering.microkernels.routines import Routine
from aot.lowering.program import Template
from aot.targets.timings import Timings

_WEIGHTS_HELD = 3
_BYTES_AN_INSTRUCTION = 3


@dataclass(frozen=True)
class _CopyBody(Template):
    file = "routines/copy.c.j2"
    copy: Copy
    nibble_offset: int


@dataclass(frozen=True)
class _GemmBody(Template):
    file = "routines/gemm.c.j2"
    gemm: Gemm


@dataclass(frozen=True)
class _PairedGemmBody(Template):
    file = "routines/gemm_paired.c.j2"
    gemm: Gemm


@dataclass(frozen=True, eq=False)
class _DepthwiseBody(Template):
    file = "routines/depthwise.c.j2"
    depthwise: Depthwise
    passes: Mapping[Strips, Sequence[tuple[range, Mapping[int | None, Sequence[tuple[int, int]]]]]]
    """The taps whose weights are held together, and the users of each input that they reach."""


def copy_parameters(copy: Copy) -> dict[str, str]:
    parameters = {"to": "void *", "from": "const void *"}
    if copy.count is None:
        parameters["count"] = "ptrdiff_t"
    if copy.from_pitch is None:
        parameters["from_pitch"] = "ptrdiff_t"
    return parameters


def _write_copy(nibble_offset: int, copy: Copy, timings: Timings) -> Routine:
    cycles = (6 + 4 * copy.elements + 5 * copy.nibbles) * (copy.count or 1)
    return Routine("copy", copy_parameters(copy), _CopyBody(copy, nibble_offset), cycles, cycles, 48)


def _gemm_routine(gemm: Gemm, body: Template, step: float) -> Routine:
    """`step` is about the instructions of one."""
    kernel = gemm.microkernel
    parameters = {"x": "const void *", "w": "const void *", "y": "void *"}
    if kernel.workspace:
        parameters["workspace"] = "void *"
    if gemm.depth is None:
        parameters |= {"x_pitch": "ptrdiff_t", "trips": "ptrdiff_t", "channels": "ptrdiff_t"}
    steps = (gemm.depth or 0) // kernel.depth
    rest = 20 + 2 * kernel.pixels * kernel.channels
    size = _BYTES_AN_INSTRUCTION * int(rest + step * min(steps, gemm.unroll + 1))
    return Routine(kernel.name, parameters, body, rest + step * steps, rest + step * steps, size)


def _write_gemm(instructions_a_product: int, gemm: Gemm, timings: Timings) -> Routine:
    kernel = gemm.microkernel
    step = kernel.pixels + kernel.channels + kernel.pixels * kernel.channels * instructions_a_product
    return _gemm_routine(gemm, _GemmBody(gemm), step)


def _write_paired_gemm(gemm: Gemm, timings: Timings) -> Routine:
    return _gemm_routine(gemm, _PairedGemmBody(gemm), 6)


def _write_depthwise(depthwise: Depthwise, timings: Timings) -> Routine:
    taps = range(len(depthwise.strips[0].sources[0]))
    batches = [taps[first : first + _WEIGHTS_HELD] for first in taps[::_WEIGHTS_HELD]]
    passes = {each: [(batch, users(each.sources, batch)) for batch in batches] for each in depthwise.strips}
    loads = sum(len(batch) + len(reached) + 1 for each in passes.values() for batch, reached in each)
    pixels = sum(len(each.sources) for each in depthwise.strips)
    instructions = depthwise.rows * (loads + 2 * pixels * len(taps)) + 2 * pixels + 8
    parameters = {"rows": "const uintptr_t *", "w": "const void *", "y": "void *"}
    if depthwise.channels is None:
        parameters["channels"] = "ptrdiff_t"
    body = _DepthwiseBody(depthwise, passes)
    return Routine(
        depthwise.microkernel.name, parameters, body, instructions, instructions, _BYTES_AN_INSTRUCTION * instructions
    )


def _pack_depthwise(weights: Array) -> Array:
    flat = weights.reshape(len(weights), -1)
    return np.pad(flat, [(0, 0), (0, -flat.shape[1] % 4)])


def _unsigned(weights: Array, biases: Array) -> tuple[Array, Array]:
    return weights.view(U8) ^ 128, biases


def _both_unsigned(weights: Array, biases: Array) -> tuple[Array, Array]:
    """The bias makes up for the 128 that is added to the inputs."""
    return weights.view(U8) ^ 128, biases - 128 * weights.sum(1, np.int32, keepdims=True)


COPIER = Copier(write=partial(_write_copy, -8))
_UNSIGNED_COPIER = Copier(write=partial(_write_copy, 120))


def _gemm(inputs: DType, pixels: int, channels: int, instructions: int, *, unsigned: bool = False) -> GemmMicrokernel:
    """Thumb-1 loads unsigned weights faster."""
    return GemmMicrokernel(
        name=f"gemm_i{8 * inputs.itemsize}_{pixels}x{channels}_{'unsigned_' * unsigned}scalar",
        pixels=pixels,
        channels=channels,
        depth=1,
        inputs=inputs,
        weights=I8,
        order=by_input(1, channels),
        encoding=Encoding(encode=_unsigned) if unsigned else None,
        packer=COPIER,
        stager=_UNSIGNED_COPIER if unsigned else COPIER,
        walks=False,
        is_shared=channels <= 4,
        write=partial(_write_gemm, instructions),
    )


def _depthwise(inputs: DType, pixels: int) -> DepthwiseMicrokernel:
    return DepthwiseMicrokernel(
        name=f"depthwise_i{8 * inputs.itemsize}_{pixels}x1_scalar",
        pixels=pixels,
        channels=1,
        inputs=inputs,
        weights=I8,
        pack=_pack_depthwise,
        is_shared=pixels == 1,
        write=_write_depthwise,
    )


_PAIRED = GemmMicrokernel(
    name="gemm_i8_2x1_paired_scalar",
    pixels=2,
    channels=1,
    depth=1,
    inputs=I8,
    weights=I8,
    order=by_input(1, 1),
    encoding=Encoding(encode=_both_unsigned),
    packer=COPIER,
    stager=_UNSIGNED_COPIER,
    walks=False,
    workspace=4,
    is_shared=True,
    write=_write_paired_gemm,
)
"""A word of its workspace has an input of each of two pixels, so that one multiplication gives two products."""

THUMB_1: Library = (
    _PAIRED,
    *(_gemm(inputs, 1, 4, 2, unsigned=True) for inputs in (I8, I16)),
    *(_depthwise(inputs, pixels) for inputs in (I8, I16) for pixels in (3, 1)),
)
THUMB_2: Library = (
    *(_gemm(inputs, *tile, 1) for inputs in (I8, I16) for tile in ((3, 2), (1, 4))),
    *(_depthwise(inputs, pixels) for inputs in (I8, I16) for pixels in (5, 1)),
)
RISC_V: Library = (
    *(_gemm(inputs, *tile, 2) for inputs in (I8, I16) for tile in ((3, 4), (4, 4), (1, 8), (1, 4))),
    *(_depthwise(inputs, pixels) for inputs in (I8, I16) for pixels in (8, 1)),
)
