"""What the routines of each instruction set are asked to do."""

from dataclasses import dataclass

from aot.ir import Array
from aot.lowering.cortex.requantization import Requantization


@dataclass(frozen=True)
class Parameters:
    """The constants of one layer, or of one of its groups."""

    weights: Array
    """[depth, channels], or for a depthwise layer [rows, taps, channels]."""
    bias: Array
    multipliers: Array | None


@dataclass(frozen=True)
class Product:
    """A few pixels times a matrix. The routine reads `in[pixel]` and `weights`, and writes `out[pixel]`.

    The first pixel is written last, so that the places of missing pixels may point at it.
    """

    pixels: int
    channels: int
    """That are summed at once."""
    depth: int | None
    """None if the C variable `depth` has it, as a multiple of the routine's step."""
    requantization: Requantization | None
    """Without one, the results are int32."""


@dataclass(frozen=True)
class Strip:
    """Neighbouring pixels of a depthwise layer. The routine reads `in[row]` and `weights`, and writes `out`."""

    rows: int
    sources: tuple[tuple[int | None, ...], ...]
    """For each pixel and tap, the input's distance from `in[row]`, or None on padding."""
    fill: int
    pitch: int
    """Bytes from one pixel's results to the next one's."""
    channels: int | None
    """None if the C variable `channels` has it."""
    requantization: Requantization | None
