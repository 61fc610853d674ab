"""Functions of int16, as 512 straight pieces."""

from collections.abc import Callable

import numpy as np

from aot import ops
from aot.frontend.common.fixed_point import round_away
from aot.ir import Array, Value, constant
from aot.ir.types import F32, I16, I32

_PIECES = 512


def pieces(function: Callable[[Array], Array], source: tuple[float, int], result: tuple[float, int]) -> Array:
    """The ends of the pieces. `source` and `result` are scales and zero points. Every step is taken in float32."""

    def ends(scale: float, zero_point: int) -> Array:
        return np.asarray(F32.type(scale) * np.array([-32768 - zero_point, 32767 - zero_point], F32))

    (first, last), (lowest, highest) = ends(*source), ends(*result)
    step, steps_per_unit = (last - first) / _PIECES, 65536 / (highest - lowest)
    starts = first + np.arange(_PIECES + 1, dtype=F32) * step

    def level(x: Array) -> Array:
        return np.asarray(function(x).astype(F32) * steps_per_unit)

    samples = round_away(level(starts[:-1]))
    error = round_away((level(starts[1:]) + samples) / 2) - round_away(level(starts[:-1] + step / 2))
    table = np.append(samples - round_away(error / 2), round_away(level(last)))
    return np.asarray(table.clip(-32768, 32767), I16)


def on_curve(table: Array, x: Value) -> Value:
    piece = ops.compute(lambda element: (element.cast(I32) >> 7) + _PIECES // 2, x)
    following = ops.compute(lambda index: index + 1, piece)
    ends = constant(table)
    return ops.compute(
        lambda element, start, end: start + (((end - start).cast(I32) * (element & 127).cast(I32) + 64) >> 7).cast(I16),
        x,
        ops.gather(ends, piece),
        ops.gather(ends, following),
    )
