"""The sigmoid and tanh of a 16-bit value, from one table for all gates.

TensorFlow Lite's gates fold their argument to halve the table, and take twice the cycles.
"""

import numpy as np

from aot import ops
from aot.ir import Array, Value
from aot.ir.expr import Expr
from aot.ir.types import F32, I8, I16, I32
from aot.passes.quantization.tables import every_value, gather_from_table
from aot.quantizer.grids import Grid

ARGUMENTS = {"sigmoid": Grid(I16, np.array(2**-12, F32)), "tanh": Grid(I16, np.array(2**-13, F32))}
"""On these grids they are one curve, as sigmoid(2 * x) is (tanh(x) + 1) / 2. Beyond them they are flat to 7e-4."""
RESULT = Grid(I16, np.array(2**-15, F32))


def _segments() -> Array:
    """For each high byte: where its line starts, with 16 more fraction bits, of which the low 12 hold its rise."""
    start, middle, end = (np.tanh((every_value(I8) + part) / 32) * 2**15 for part in (0.0, 0.5, 1.0))
    centred = start + (middle - (start + end) / 2) / 2
    return np.asarray(np.rint((centred + 0.5) * 16).astype(I32) << 12 | np.rint(end - start).astype(I32))


def gate(name: str, x: Value) -> Value:
    """From the integers of `ARGUMENTS[name]` to those of `RESULT`."""

    def formula(q: Expr, segment: Expr) -> Expr:
        height = segment + (segment & 0xFFF) * (q.cast(I32) & 0xFF) * 256
        return (height >> 16 if name == "tanh" else (height >> 17) + 2**14).cast(I16)

    return ops.compute(
        formula, x, gather_from_table(_segments(), ops.compute(lambda q: (q.cast(I32) >> 8).cast(I8), x))
    )
