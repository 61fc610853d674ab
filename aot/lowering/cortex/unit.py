"""What an instruction set offers the kernels, and what its routines are asked to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aot.ir import Array
from aot.lowering.cortex.assembly import Routine
from aot.lowering.cortex.endings import Rectifier, Requantization


@dataclass(frozen=True)
class Parameters:
    """The constants of one layer, or of one of its groups."""

    weights: Array
    """[depth, channels], or for a depthwise layer [rows, taps, channels]."""
    bias: Array
    multipliers: Array | None


@dataclass(frozen=True)
class Product:
    """A few pixels times a matrix. The routine reads `in[pixel]` or `panel`, and `weights`, and writes `out[pixel]`.

    The first pixel is written last, so that the places of missing pixels may point at it.
    """

    pixels: int
    channels: int
    """That are summed at once."""
    depth: int | None
    """None if the C variable `depth` has it, as a multiple of the unit's step."""
    requantization: Requantization | None = None
    rectifier: Rectifier | None = None


@dataclass(frozen=True)
class Strip:
    """Neighbouring pixels of a depthwise layer. The routine reads `in[row]` and `weights`, and writes `out`."""

    rows: int
    sources: tuple[tuple[int | None, ...], ...]
    """For each pixel and tap, the bytes from `in[row]` to its input, or None on padding."""
    fill: int
    pitch: int
    """Bytes from one pixel's results to the next one's."""
    channels: int | None
    """None if the C variable `channels` has it."""
    requantization: Requantization | None = None
    rectifier: Rectifier | None = None


@dataclass(frozen=True, kw_only=True)
class Dense:
    """A way to compute a `Product`."""

    pixels: int
    blocks: tuple[int, ...]
    """The numbers of channels that it can sum at once, the best first."""
    step: int
    """Inputs that it takes at once."""
    cost: float
    """Instructions for a multiply-add."""
    build: Callable[[Product, Sequence[Parameters]], tuple[Routine | str, list[Array]]]
    """Gives assembly or a C statement, and the stream of each group."""
    panel: int = 0
    """If it reads a panel that `aot_widen` fills: the panel's bytes for each step of depth, over all pixels."""
    granule: int = 1
    """Inputs are read where they lie only in runs of a multiple of this."""


@dataclass(frozen=True, kw_only=True)
class Depthwise:
    """A way to compute a `Strip`."""

    pixels: int
    """At most."""
    channels: int
    """At least."""
    pack: Callable[[Parameters], Array]
    build: Callable[[Strip], Routine | str]


@dataclass(frozen=True, kw_only=True)
class Unit:
    dense: tuple[Dense, ...]
    depthwise: Depthwise
    has_endings: bool = True
    """Whether its routines requantise or rectify. Otherwise they give plain sums."""
