"""Puts a random graph through the quantiser, so that the passes and the C are held to the integers that it writes."""

from dataclasses import replace

import numpy as np

from aot.compiler import silent, without_numpy_warnings
from aot.ir import Model, Port
from aot.ir.types import is_float
from aot.quantizer import Calibration, quantize
from fuzz.checks import check_passes, stage
from fuzz.tolerance import Tolerance

_SAMPLES = 4


@without_numpy_warnings
def quantized(optimized, setting):
    """A graph without float inputs, or that leaves the usual range of numbers, stays as it is."""
    graph, inputs = optimized.graph, optimized.tolerance.inputs
    if not (setting.quantize and optimized.tolerance.is_tame and any(is_float(x.dtype) and x.size for x in inputs)):
        return optimized
    ports = (
        tuple(Port(f"{side}{k}", x.type) for k, x in enumerate(getattr(graph, side))) for side in ("inputs", "outputs")
    )
    model = Model(graph, *ports)
    # Repeats keep every index and length valid.
    samples = {port.name: np.stack([x] * _SAMPLES) for port, x in zip(model.inputs, inputs, strict=True)}
    options = replace(setting.options, quantize=setting.quantize, calibration=(samples,))
    with stage("quantising"):
        written = quantize(model, Calibration(model, options, None, silent), options).model
        tolerance = Tolerance(written.graph, inputs)
    return replace(check_passes(written, tolerance, options, has_oracle=optimized.has_oracle), is_quantized=True)
