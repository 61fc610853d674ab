"""Microkernels for Helium, the vector extension of the Cortex-M55 and M85.

A vector instruction holds its unit for two cycles, so loads, multiplications and the rest take turns.
"""

from aot.lowering.microkernels import fpu
from aot.lowering.microkernels.dsp import depthwise as dsp_depthwise
from aot.lowering.microkernels.helium import depthwise, floats, gemm
from aot.lowering.microkernels.records import Library

# Depthwise layers with fewer channels than a vector has take the scalar microkernels.
INTEGER_MICROKERNELS: Library = (*gemm.MICROKERNELS, *depthwise.MICROKERNELS, *dsp_depthwise.MICROKERNELS)
FLOAT_MICROKERNELS: Library = (*floats.MICROKERNELS, *fpu.DEPTHWISE)
