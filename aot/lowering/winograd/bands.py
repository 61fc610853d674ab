"""The statements that transform a band of tiles: down the columns and along the rows, and then back."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

from aot.ir import DType
from aot.ir.expr import Expr, arg, literal
from aot.ir.strided import Strided
from aot.lowering.program import Buffer, Tensor
from aot.lowering.statements import Assign, Block, Element, For, Index, Nest, element, spans
from aot.lowering.tensors import Operands, merged_axes, regrouped
from aot.lowering.vectors import lanes_for
from aot.lowering.winograd.plan import WinogradPlan
from aot.targets import Target

T = TypeVar("T")
Cases = list[tuple[int, list[Nest]]]
"""What to do for each row of tiles, `row`, that comes before the given one."""
_IN_BAND = Index.of("r")
_IN_IMAGE = Index.of("row")


@dataclass(frozen=True)
class BandTransforms:
    """Data goes from `x` through the `buffers`, in their order, to `y`. Matmuls lead from `spectrum` to `sums`.

    In C, `r` counts the rows of tiles in a band, `row` those of the image, and `a` the frequencies down a column.
    """

    plan: WinogradPlan
    target: Target
    image: Index

    @cached_property
    def buffers(self) -> Operands:
        plan, scheme = self.plan, self.plan.scheme
        inputs, outputs, width = plan.layer.depth, plan.layer.channels, plan.columns * scheme.outputs

        def buffer(dtype: DType, columns: int, channels: int) -> Tensor:
            return Tensor(Buffer(0), dtype, Strided.dense((scheme.size, plan.rows, columns, channels)))

        return {
            "columns_in": buffer(plan.layer.sums, width + 2, inputs),
            "spectrum": buffer(plan.layer.x.dtype, plan.columns, inputs),
            "sums": buffer(plan.layer.sums, plan.columns, outputs),
            "columns_out": buffer(plan.layer.sums, width, outputs),
        }

    @property
    def margins(self) -> list[tuple[int, int]]:
        """The start and size of the padding on either side of a row of `columns_in`."""
        _, _, width, channels = self.buffers["columns_in"].shape
        before, inputs = self.plan.layer.windows[2].before, self.plan.layer.x.shape[2]
        both = [(0, before), (before + inputs, width - before - inputs)]
        return [(start * channels, size * channels) for start, size in both if size]

    @property
    def down_inputs(self) -> Cases:
        """From `x` to `columns_in`."""
        layer, scheme = self.plan.layer, self.plan.scheme

        def rows_inside(row: int) -> tuple[bool, ...]:
            first = row * scheme.outputs - layer.windows[1].before
            return tuple(0 <= first + k < layer.x.shape[1] for k in range(scheme.size))

        return [(stop, self._down_inputs(inside)) for stop, inside in self._alike(rows_inside)]

    def _down_inputs(self, inside: Sequence[bool]) -> list[Nest]:
        """For a row of tiles, given which of its rows of inputs are not padding."""
        layer, scheme, lanes = self.plan.layer, self.plan.scheme, self.target.float_lanes
        x, columns = _rows_merged({"x": layer.x, "columns": self._as_wide_as("columns_in", layer.x)}).values()
        inputs = [arg(k, x.dtype).cast(layer.sums) if inside[k] else literal(0, layer.sums) for k in range(scheme.size)]
        top = _IN_IMAGE * scheme.outputs - layer.windows[1].before
        margin = layer.windows[2].before * layer.depth
        nests = []
        for loops, at, count in _along_row(x, lanes):
            reads = [element("x", x, [self.image, top + k, *at], count) for k in range(scheme.size)]
            assigns = []
            for frequency, result in enumerate(scheme.forward(inputs)):
                write = element("columns_in", columns, [Index(frequency), _IN_BAND, *at], count)
                assigns.append(Assign(replace(write, index=write.index + margin), result, reads))
            nests.append(Nest(loops, [Block(assigns, lanes)]))
        return nests

    @property
    def along_inputs(self) -> list[Nest]:
        """From `columns_in` to `spectrum`."""
        results = [x.cast(self.plan.layer.x.dtype) for x in self.plan.scheme.forward(self._arguments)]
        tiles = self._tiles("columns_in", "spectrum")
        return [self._nest(loops, pixels, results, frequencies) for loops, pixels, frequencies in tiles]

    @property
    def along_outputs(self) -> list[Nest]:
        """From `sums` to `columns_out`."""
        results = self.plan.scheme.backward(self._arguments)
        tiles = self._tiles("columns_out", "sums")
        return [self._nest(loops, frequencies, results, pixels) for loops, pixels, frequencies in tiles]

    def _tiles(self, spatial: str, spectral: str) -> Iterator[tuple[list[For], list[Element], list[Element]]]:
        """Loops over a band's tiles and channels, each with a tile's pixels and frequencies along one row."""
        scheme, buffers = self.plan.scheme, self.buffers
        row, tile = For("r", self.plan.rows), For("t", self.plan.columns)
        for span in spans("i", buffers[spectral].shape[-1], self.target.float_lanes):
            pixels, frequencies = [], []
            for k in range(scheme.size):
                pixel = [Index.of("a"), row.index, tile.index * scheme.outputs + k, span.loop.index]
                frequency = [Index(k), row.index, tile.index, span.loop.index]
                pixels.append(element(spatial, buffers[spatial], pixel, span.count))
                frequencies.append(element(spectral, buffers[spectral], frequency, span.count))
            yield [row, tile, span.loop], pixels, frequencies

    def _nest(self, loops: list[For], reads: list[Element], results: list[Expr], writes: list[Element]) -> Nest:
        assigns = [Assign(write, result, reads) for write, result in zip(writes, results, strict=False)]
        return Nest(loops, [Block(assigns, self.target.float_lanes)])

    @property
    def down_outputs(self) -> Cases:
        """From `columns_out` through the epilogue to `y`."""
        outputs, height = self.plan.scheme.outputs, self.plan.layer.y.shape[1]
        heights = self._alike(lambda row: min(outputs, height - row * outputs))
        return [(stop, self._down_outputs(rows)) for stop, rows in heights if rows > 0]

    def _down_outputs(self, rows: int) -> list[Nest]:
        """For a row of tiles, of which so many rows of outputs lie inside the image."""
        layer, scheme = self.plan.layer, self.plan.scheme
        operands = {name: layer.operands[name] for name in (*layer.extras, "y")}
        operands = _rows_merged(operands | {"columns": self._as_wide_as("columns_out", layer.y)})
        columns = operands.pop("columns")
        extras = [arg(scheme.size + k, operands[name].dtype) for k, name in enumerate(layer.extras)]
        totals = map(scheme.unscaled, scheme.backward(self._arguments))
        results = [layer.epilogue.substitute([total, *extras]) for total in totals]
        lanes = lanes_for(results[0], self.target, [element("", tensor, [Index()]) for tensor in operands.values()])
        nests = []
        for loops, at, count in _along_row(operands["y"], lanes):
            reads = [element("columns_out", columns, [Index(a), _IN_BAND, *at], count) for a in range(scheme.size)]
            assigns = []
            for k in range(rows):
                here = [self.image, _IN_IMAGE * scheme.outputs + k, *at]
                *more, y = (element(name, tensor, here, count) for name, tensor in operands.items())
                assigns.append(Assign(y, results[k], [*reads, *more]))
            nests.append(Nest(loops, [Block(assigns, lanes)]))
        return nests

    @property
    def _arguments(self) -> list[Expr]:
        return [arg(k, self.plan.layer.sums) for k in range(self.plan.scheme.size)]

    def _as_wide_as(self, name: str, image: Tensor) -> Tensor:
        buffer = self.buffers[name]
        return buffer.seen_as(buffer.layout.sliced(2, 0, image.shape[2]))

    def _alike(self, kind: Callable[[int], T]) -> list[tuple[int, T]]:
        """Groups the rows of tiles by kind, and gives where each group ends."""
        groups = itertools.groupby(range(self.plan.bands * self.plan.rows), kind)
        return [(max(rows) + 1, found) for found, rows in groups]


def _along_row(tensor: Tensor, lanes: int) -> list[tuple[list[For], list[Index], int | None]]:
    """The loops over one row, with the indices and the lanes in use inside them."""
    column = For("j", tensor.shape[2])
    return [([column, s.loop], [column.index, s.loop.index], s.count) for s in spans("i", tensor.shape[3], lanes)]


def _rows_merged(operands: Operands) -> Operands:
    """Makes columns and channels one axis, where every operand allows."""
    merges = merged_axes(operands, [2, 3]) == [[2, 3]]
    return regrouped(operands, [[0], [1], [], [2, 3]]) if merges else operands
