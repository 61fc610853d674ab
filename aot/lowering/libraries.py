"""The libraries of kernels for layers, by the names that targets know them by."""

from collections.abc import Sequence
from functools import partial

from aot.lowering.drivers.compact import compact_candidates
from aot.lowering.drivers.depthwise import depthwise_candidates
from aot.lowering.drivers.gemm import gemm_candidates, large_core_gemm_candidates
from aot.lowering.drivers.register_tiles import winograd_candidates, zero_skipping_candidates
from aot.lowering.drivers.request import Driver
from aot.lowering.drivers.winograd import winograd_tile_candidates
from aot.lowering.microkernels import dot_products, dsp, fpu, helium, scalar
from aot.lowering.microkernels.records import DepthwiseMicrokernel, GemmMicrokernel, Microkernel, WinogradMicrokernel


def drivers_of(microkernels: Sequence[Microkernel]) -> list[Driver]:
    return [
        partial(gemm_candidates, [each for each in microkernels if isinstance(each, GemmMicrokernel)]),
        partial(depthwise_candidates, [each for each in microkernels if isinstance(each, DepthwiseMicrokernel)]),
        partial(winograd_tile_candidates, [each for each in microkernels if isinstance(each, WinogradMicrokernel)]),
        partial(compact_candidates, [each for each in microkernels if not isinstance(each, WinogradMicrokernel)]),
    ]


MICROKERNELS: dict[str, Sequence[Microkernel]] = {
    "dsp": dsp.MICROKERNELS,
    "fpu": fpu.MICROKERNELS,
    "helium": helium.INTEGER_MICROKERNELS,
    "helium_float": helium.FLOAT_MICROKERNELS,
    "thumb1": scalar.THUMB_1,
    "thumb2": scalar.THUMB_2,
    "risc_v": scalar.RISC_V,
}
LIBRARIES: dict[str, Sequence[Driver]] = {
    **{name: drivers_of(microkernels) for name, microkernels in MICROKERNELS.items()},
    "dot_products": [partial(large_core_gemm_candidates, dot_products.MICROKERNELS)],
    "large_core": [winograd_candidates, zero_skipping_candidates],
}
