"""Microkernels for the DSP extension of the Cortex-M4, M7 and M33, whose `smlad` sums two products of int16."""

from aot.lowering.microkernels.dsp import depthwise, gemm, nibbles, winograd
from aot.lowering.microkernels.records import Library

MICROKERNELS: Library = (*gemm.MICROKERNELS, nibbles.MICROKERNEL, *depthwise.MICROKERNELS, winograd.MICROKERNEL)
