"""`fft`, by Stockham's method, which needs no reordering. Real samples go in pairs, as half as many complex ones."""

import math
from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.ir import Array, DType
from aot.ir.types import F32, type_label
from aot.lowering.builder import Builder, kernel
from aot.lowering.program import Call, Template
from aot.ops.special import roots_of_unity
from aot.targets import Target
from aot.targets.definitions import offers


@dataclass(frozen=True)
class RadixStage:
    radix: int
    step: int
    """The product of the earlier radices."""
    source: str
    destination: str
    function: str = ""
    """Of runtime_c, if there is one for this stage."""


@dataclass(frozen=True)
class Fourier(Template):
    file = "fft.c.j2"
    rows: int
    size: int
    """In complex numbers."""
    stages: list[RadixStage]
    real: bool


def _radices(size: int, dtype: DType) -> list[int]:
    """Its prime factors, with fours first in float32, for which runtime_c has functions."""
    radices = []
    for radix in (4 if dtype == F32 else 2, *range(2, math.isqrt(size) + 1)):
        while size % radix == 0:
            radices.append(radix)
            size //= radix
    return radices if size == 1 and radices else [*radices, size]


def _radix_4(size: int, step: int, target: Target) -> str:
    """Vectors hold two numbers, which are neighbours in the first stage, and share their roots in the others."""
    if size % 8 == 0 and offers(target, "aot_fft_first_pairs"):
        return "aot_fft_first_pairs" if step == 1 else "aot_fft_later_pairs"
    return "aot_fft_last_radix4" if 4 * step == size else "aot_fft_radix4"


def _turns(size: int) -> Array:
    """Half the cosines from the start, and half the sines from the end. For an even size they are the same numbers."""
    cosines, negated_sines = roots_of_unity(2 * size)[: size // 2 + 1].T / 2
    return np.concatenate([cosines, -negated_sines[::-1]]) if size % 2 else np.append(cosines[:-1], 0)


@kernel(ops.Fft)
def _fft(builder: Builder, node: ops.Fft) -> None:
    (x,) = node.inputs
    real, size = x.shape[-1] == 1, math.prod(x.shape[-2:]) // 2
    radices = _radices(size, x.dtype)
    # Stages write the two buffers in turn, and the last one writes the result.
    buffers = ["in", *("work" if left % 2 else "out" for left in reversed(range(len(radices))))]
    stages = []
    for k, radix in enumerate(radices):
        step = math.prod(radices[:k])
        function = _radix_4(size, step, builder.target) if radix == 4 else ""
        stages.append(RadixStage(radix, step, buffers[k], buffers[k + 1], function))

    roots = roots_of_unity(size)[: size - size // max(radices) + 1]  # no stage reads the rest
    operands = {"x": builder.dense(x), "roots": builder.constant(roots.astype(x.dtype))}
    if real:
        operands["turns"] = builder.constant(_turns(size).astype(x.dtype))
    operands |= {"work": builder.temporary(x.dtype, (size, 2)), "y": builder.result(node.output)}
    call = Call(Fourier(x.size // (2 * size), size, stages, real), operands, temporaries=("work",))
    if stages[0].destination == "work":  # a row is then read before any of its result is written
        call.overlap_distances = {"x": node.output.nbytes - x.nbytes}
    call.label = f"{'real_fft' if real else 'fft'}{x.shape[-2]}_{type_label(x.dtype)}"
    call.macs = x.size * sum(2 * radix if radix % 2 else 2 for radix in radices)
    builder.add(call)
