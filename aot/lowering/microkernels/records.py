"""What a microkernel states about itself, and the jobs that drivers give it. All distances are in bytes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aot.ir import Array, DType
from aot.lowering.microkernels.output_stage import OutputStage, StagePlanner
from aot.lowering.microkernels.routines import Routine
from aot.targets.timings import Timings


@dataclass(frozen=True)
class Copy:
    """Runs of elements to copy. The routine takes `to` and `from`, and if need be `count` and `from_pitch`."""

    dtype: DType
    elements: int
    """In each run."""
    count: int | None = 1
    """Of runs. None if the caller says."""
    to_pitch: int = 0
    from_pitch: int | None = 0
    """None if the caller says."""
    nibbles: int = 0
    """4-bit weights that follow the elements of each run, and become a byte each."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Copier:
    """How inputs come into a panel, or weights into RAM."""

    write: Callable[[Copy, Timings], Routine]
    widens_to: DType | None = None
    order: Callable[[int], Sequence[int]] = range
    """Where each element of a copied run comes from, for a run of so many."""
    nibble_group: int = 1
    """Of each so many bytes, the low halves come out first, and then the high. A half is its weight plus 8."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Encoding:
    """Weights stored as something other than themselves."""

    encode: Callable[[Array, Array], tuple[Array, Array]]
    """From the weights [blocks, bytes] in their stored order and the biases [blocks, channels], the same to store."""
    objection: Callable[[Array], str | None] = lambda weights: None
    """Why it cannot store these weights of [groups, depth, channels]."""


@dataclass(frozen=True, eq=False, kw_only=True)
class GemmMicrokernel:
    """Multiplies a tile of `pixels` by `channels`, `depth` inputs a step.

    Its weights come in blocks of `channels`. A block has the output stage's rows of constants, and then the steps.
    If those do not come out even, the second overlaps the first, whose weights there are zero.
    """

    name: str
    pixels: int
    channels: int
    depth: int
    inputs: DType
    weights: DType
    order: tuple[tuple[int, int], ...]
    """The input and the channel of each weight of a step, as they are stored."""
    encoding: Encoding | None = None
    reads_nibbles: bool = False
    """Whether it takes only 4-bit weights, and reads them as its encoding packs them."""
    packer: Copier
    """Fills the panel. Unless it widens, inputs can also be read where they lie."""
    stager: Copier
    """Brings weights into RAM."""
    output_stages: StagePlanner | None = None
    """None if it stores plain sums."""
    may_lack_bias: bool = False
    """Whether it takes a stage without rows, and starts its sums at zero."""
    walks: bool = True
    """Whether its routine goes through many tiles of pixels. If not it takes one, and whole blocks of channels."""
    parts: int = 1
    """The pixels of a tile are taken in so many parts, one after another, which spares trips of the loop."""
    workspace: int = 0
    """The scratch that its routine needs, in bytes for each input of a pixel."""
    is_shared: bool = False
    """Whether to use it in the kernels that layers of any size share."""
    write: Callable[[Gemm, Timings], Routine]

    @property
    def pixels_at_once(self) -> int:
        return self.pixels // self.parts

    @property
    def panel_type(self) -> DType:
        """Of the inputs as it reads them."""
        return self.packer.widens_to or self.inputs

    @property
    def step_bytes(self) -> int:
        """Of weights."""
        return len(self.order) // 2 if self.reads_nibbles else len(self.order) * self.weights.itemsize


@dataclass(frozen=True, kw_only=True)
class Gemm:
    """Rows of pixels times a matrix. The routine takes `x`, `w` and `y`, and whichever counts can vary."""

    microkernel: GemmMicrokernel
    stage: OutputStage
    depth: int | None
    """None if the caller gives `x_pitch` and the `trips` that follow the first step. There is then one tile."""
    unroll: int
    """The most steps for a trip of the loop over depth."""
    channels: int
    pixels: tuple[int, ...]
    """The numbers of them that a row may have."""
    rows: tuple[int, ...] = (1,)
    x_pitch: int = 0
    y_pitch: int = 0
    x_row_pitch: int = 0
    y_row_pitch: int = 0
    w_row_pitch: int = 0
    """If each row has weights of its own."""

    @property
    def constant_bytes(self) -> int:
        """Of a block."""
        return 4 * len(self.stage.rows) * self.microkernel.channels


@dataclass(frozen=True, eq=False, kw_only=True)
class DepthwiseMicrokernel:
    """Sums a strip of up to `pixels` neighbours, for `channels` at a time.

    Its weights come in blocks of `channels`, each of which starts with the output stage's rows of constants.
    """

    name: str
    pixels: int
    channels: int
    inputs: DType
    weights: DType
    pack: Callable[[Array], Array]
    """From [blocks, rows, taps, channels], the weights of each block as they are stored."""
    lanes: tuple[int, ...] = (0,)
    """The channel of each word in a row of constants."""
    stager: Copier | None = None
    """Brings weights into RAM, for cores whose flash may be slow."""
    objection: Callable[[Array], str | None] | None = None
    """Why it cannot take these weights, if there are any that it cannot."""
    output_stages: StagePlanner | None = None
    is_shared: bool = False
    write: Callable[[Depthwise, Timings], Routine]


@dataclass(frozen=True)
class Strips:
    """Strips that follow each other and have their padding in the same places."""

    count: int
    x_start: int
    x_pitch: int
    """From one strip to the next."""
    sources: tuple[tuple[int | None, ...], ...]
    """For each pixel and tap, the distance from the strip's start to its input, or None on padding."""


@dataclass(frozen=True, kw_only=True)
class Depthwise:
    """A row of pixels. The routine takes `rows`, `w` and `y`.

    `rows` has a pair of words for each row of taps: the address of its inputs and 1, or that of some padding and 0.
    """

    microkernel: DepthwiseMicrokernel
    stage: OutputStage
    rows: int
    strips: tuple[Strips, ...]
    channels: int | None
    """None if the caller says."""
    fill: int = 0
    y_pitch: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class WinogradMicrokernel:
    """The routines of F(2x2, 3x3). Each takes `x`, `w` and `y`, or two of them."""

    name: str
    inputs: DType
    weights: DType
    filter: tuple[tuple[float, ...], ...]
    """The matrix that transforms three weights to four."""
    most_inputs: float = math.inf
    """The channels up to which no sum can overflow."""
    packer: Copier
    gemm: GemmMicrokernel
    """For transformed inputs and weights, without a bias."""
    output_stages: StagePlanner
    write_inputs: Callable[[WinogradInputs, Timings], Routine]
    write_outputs: Callable[[WinogradOutputs, Timings], Routine]
    write_weights: Callable[[int, Timings], Routine] | None = None
    """Transforms a block with so many inputs at run time."""


@dataclass(frozen=True)
class WinogradInputs:
    """A row of tiles, from a panel of four rows to 16 matrices of [tiles, channels]."""

    size: int
    """Of a pixel's channels."""
    tiles: int
    pitch: int
    """From one matrix to the next."""


@dataclass(frozen=True)
class WinogradOutputs:
    """A row of tiles, from 16 matrices of [tiles, channels] through the output stage."""

    stage: OutputStage
    channels: int
    tiles: int
    pitch: int
    y_pitch: int
    y_row_pitch: int


Microkernel = GemmMicrokernel | DepthwiseMicrokernel | WinogradMicrokernel
Library = Sequence[Microkernel]


def by_input(depth: int, channels: int) -> tuple[tuple[int, int], ...]:
    """The order of weights in which the channels of one input are together."""
    return tuple((k, channel) for k in range(depth) for channel in range(channels))


def by_channel(depth: int, channels: int) -> tuple[tuple[int, int], ...]:
    return tuple((k, channel) for channel in range(channels) for k in range(depth))
