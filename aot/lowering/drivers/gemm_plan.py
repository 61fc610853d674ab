"""One way to run a convolution or matmul on a GEMM microkernel, and the sizes that follow from it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from aot.ir import DType
from aot.lowering.drivers.panels import Panel
from aot.lowering.drivers.request import Fused, Request, Weights
from aot.lowering.layers.layer import Layer
from aot.lowering.microkernels.records import GemmMicrokernel
from aot.rounding import ceil_div, round_up


class Staging(Enum):
    """Which weights are brought into RAM."""

    NONE = ""
    BLOCK = "a block of weights in RAM"
    """Again for each chunk of pixels."""
    ALL = "all weights in RAM"


@dataclass(frozen=True, eq=False)
class MatrixProduct:
    """A layer as a matrix product for one microkernel. The axis before the channels holds the *columns* of pixels."""

    request: Request
    fused: Fused
    microkernel: GemmMicrokernel
    has_panel: bool
    is_transposed: bool = False

    @property
    def layer(self) -> Layer:
        return self.fused.layer

    @property
    def weights(self) -> Weights:
        """To a microkernel that reads nibbles, they are constants like any others."""
        return Weights.CONSTANT if self.microkernel.reads_nibbles else self.request.weights

    @cached_property
    def dtype(self) -> DType:
        """Of the inputs that the microkernel reads."""
        return self.microkernel.panel_type

    @cached_property
    def panel(self) -> Panel:
        """Pairs of halves are kept within words."""
        granule = 2 if self.has_panel and self.microkernel.depth == self.dtype.itemsize == 2 else 1
        return Panel(self.layer, self.microkernel.packer, self.request.target.tuning, granule)

    @cached_property
    def depth(self) -> int:
        return self.panel.depth

    @cached_property
    def pixel_pitch(self) -> int:
        """Elements from one pixel's inputs to the next one's."""
        return self.panel.pixel_pitch if self.has_panel else self.layer.windows[-1].stride * self.layer.x.strides[-2]

    @cached_property
    def steps(self) -> int:
        return ceil_div(self.depth, self.microkernel.depth)

    @cached_property
    def blocks(self) -> int:
        return ceil_div(self.layer.channels, self.microkernel.channels)

    @cached_property
    def pads_channels(self) -> bool:
        kernel, channels = self.microkernel, self.layer.channels
        return channels < kernel.channels or (not kernel.walks and channels % kernel.channels > 0)

    @cached_property
    def channels(self) -> int:
        """That are computed."""
        return self.blocks * self.microkernel.channels if self.pads_channels else self.layer.channels

    @cached_property
    def has_tile(self) -> bool:
        """Whether results go to scratch, for C to finish."""
        return self.pads_channels or not self.layer.is_finished

    @cached_property
    def constant_bytes(self) -> int:
        """Of a block, as are the next three."""
        return 4 * len(self.fused.stage.rows) * self.microkernel.channels

    @cached_property
    def weight_bytes(self) -> int:
        return self.steps * self.microkernel.step_bytes

    @cached_property
    def block_bytes(self) -> int:
        return round_up(self.constant_bytes + self.weight_bytes, 4)

    @cached_property
    def stored_bytes(self) -> int:
        """In flash."""
        if self.weights is Weights.NIBBLES:
            return round_up(self.constant_bytes + self.nibbles // 2, 4)
        return self.constant_bytes if self.weights is Weights.VARIABLE else self.block_bytes

    @cached_property
    def nibbles(self) -> int:
        group = 2 * self.microkernel.stager.nibble_group
        return round_up(self.weight_bytes, group) if self.weights is Weights.NIBBLES else 0


@dataclass(frozen=True, eq=False)
class GemmPlan:
    """The layer goes by in *chunks* of `rows` by `columns` pixels. One of several rows has all the columns."""

    product: MatrixProduct
    rows: int
    columns: int
    staging: Staging

    @property
    def column_counts(self) -> tuple[int, ...]:
        """Of a chunk. A last one that is narrower than a tile starts further back."""
        rest = self.product.layer.y.shape[-2] % self.columns
        return (self.columns, max(rest, self.product.microkernel.pixels)) if rest else (self.columns,)

    @property
    def scratch(self) -> dict[str, int]:
        """Bytes for each temporary."""
        product, kernel = self.product, self.product.microkernel
        sizes = {"workspace": kernel.workspace * product.depth}
        if product.has_panel:
            overrun = max(kernel.depth - product.depth, 0)
            sizes["panel"] = (self.rows * product.panel.row(self.columns) + overrun) * product.dtype.itemsize
        if self.staging is not Staging.NONE:
            overrun = max(product.nibbles - product.weight_bytes, 0)
            sizes["staged"] = product.block_bytes * (product.blocks if self.staging is Staging.ALL else 1) + overrun
        if product.has_tile:
            sizes["tile"] = self.rows * self.columns * product.channels * product.fused.stage.dtype.itemsize
        return {name: round_up(size, 4) for name, size in sizes.items() if size}

    @property
    def overlap_distance(self) -> int | None:
        product = self.product
        if product.is_transposed:
            return None
        if not product.has_panel and not product.has_tile:
            return product.request.overlap_distance(self.rows * self.columns)
        rest = product.layer.y.shape[-2] % self.columns
        return product.request.overlap_distance(max(product.microkernel.pixels - rest, 0) if rest else 0)
