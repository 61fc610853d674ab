"""Integer microkernels in plain C, whose loop over depth compilers turn into a CPU's dot products of int16."""

from dataclasses import dataclass

from aot.ir import DType
from aot.ir.types import I8, I16
from aot.lowering.microkernels.records import Copier, Copy, Gemm, GemmMicrokernel, by_input
from aot.lowering.microkernels.routines import Routine
from aot.lowering.microkernels.scalar import COPIER, copy_parameters
from aot.lowering.program import Template
from aot.rounding import ceil_div
from aot.targets.timings import Timings

_STEP = 16
"""A vector of int8 weights. At -O2, gcc vectorises only a loop that has a whole number of them."""
_INSTRUCTIONS_TO_ADD_LANES = 8
_BYTES_AN_INSTRUCTION = 4


@dataclass(frozen=True)
class _WideningBody(Template):
    file = "routines/widen.c.j2"
    copy: Copy


@dataclass(frozen=True)
class _DotProductsBody(Template):
    file = "routines/gemm_dots.c.j2"
    gemm: Gemm


def _write_widening(copy: Copy, timings: Timings) -> Routine:
    vectors, rest = divmod(copy.elements, _STEP // 2)
    cycles = (6 + 4 * vectors + 3 * rest) * (copy.count or 1)
    return Routine("widen", copy_parameters(copy), _WideningBody(copy), cycles, cycles, 80)


def _write_gemm(gemm: Gemm, timings: Timings) -> Routine:
    assert gemm.depth is not None, "no kernel shares it"
    kernel = gemm.microkernel
    step, rest = 4 + 4 * kernel.pixels, 6 + _INSTRUCTIONS_TO_ADD_LANES * kernel.pixels
    cycles = rest + step * ceil_div(gemm.depth, _STEP)
    parameters = {"x": "const void *", "w": "const void *", "y": "void *", "pitch": "ptrdiff_t"}
    # If gcc knew that the pixels' rows overlap, it would carry their inputs from trip to trip on the stack.
    arguments = {"pitch": gemm.x_pitch // I16.itemsize}
    size = _BYTES_AN_INSTRUCTION * (step + rest)
    return Routine(kernel.name, parameters, _DotProductsBody(gemm), cycles, cycles, size, arguments)


_WIDENER = Copier(write=_write_widening, widens_to=I16)


def _gemm(inputs: DType, pixels: int) -> GemmMicrokernel:
    """With one channel, both operands of the loop are plain rows."""
    return GemmMicrokernel(
        name=f"gemm_i{8 * inputs.itemsize}_{pixels}x1c{_STEP}_dots",
        pixels=pixels,
        channels=1,
        depth=_STEP,
        inputs=inputs,
        weights=I8,
        order=by_input(_STEP, 1),
        packer=COPIER if inputs == I16 else _WIDENER,
        stager=COPIER,
        walks=False,
        write=_write_gemm,
    )


MICROKERNELS = tuple(_gemm(inputs, pixels) for inputs in (I8, I16) for pixels in (8, 5, 4, 1))
