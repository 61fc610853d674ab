"""The statements of the transforms. Each is one pass down the columns and one along the rows."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from aot.ir.expr import arg, literal
from aot.ir.strided import Strided
from aot.lowering.program import Buffer, Tensor
from aot.lowering.statements import Assign, Block, Element, For, Index, element, spans
from aot.lowering.tensors import merged_axes, regrouped
from aot.lowering.vectors import lanes_for
from aot.lowering.winograd.plan import WinogradPlan
from aot.targets import Target

T = TypeVar("T")
Stretches = list[tuple[list[For], Block]]
Cases = list[tuple[int, Stretches]]
"""What to do for each row of tiles, `row`, that comes before the given one."""


@dataclass(frozen=True)
class Passes:
    """`r` counts the rows of tiles in a band, `row` those of the image, and `a` the frequencies down a column."""

    plan: WinogradPlan
    target: Target
    image: Index

    @property
    def held(self) -> dict[str, Tensor]:
        plan, scheme = self.plan, self.plan.scheme
        inputs, outputs, width = plan.layer.depth, plan.layer.channels, plan.columns * scheme.outputs
        shapes = {
            "columns_in": (scheme.size, plan.rows, width + 2, inputs),
            "spectrum": (scheme.size, plan.rows, plan.columns, inputs),
            "sums": (scheme.size, plan.rows, plan.columns, outputs),
            "columns_out": (scheme.size, plan.rows, width, outputs),
        }
        types = dict.fromkeys(shapes, plan.layer.sums) | {"spectrum": plan.layer.x.dtype}
        return {name: Tensor(Buffer(0), types[name], Strided.dense(shape)) for name, shape in shapes.items()}

    @property
    def margins(self) -> list[tuple[int, int]]:
        """The start and size of the padding on either side of a row of `columns_in`."""
        _, _, width, channels = self.held["columns_in"].shape
        before, inputs = self.plan.layer.windows[2].before, self.plan.layer.x.shape[2]
        both = [(0, before), (before + inputs, width - before - inputs)]
        return [(start * channels, size * channels) for start, size in both if size]

    @property
    def down_in(self) -> Cases:
        layer, scheme = self.plan.layer, self.plan.scheme
        held = self.held["columns_in"]
        inside = held.seen_as(held.layout.sliced(2, 0, layer.x.shape[2]))
        x, columns = _rows_merged({"x": layer.x, "columns": inside}).values()
        margin = layer.windows[2].before * layer.depth

        def taken(row: int) -> tuple[bool, ...]:
            first = row * scheme.outputs - layer.windows[1].before
            return tuple(0 <= first + k < layer.x.shape[1] for k in range(scheme.size))

        def stretches(valid: Sequence[bool]) -> Stretches:
            inputs = [arg(k, x.dtype) if valid[k] else literal(0, layer.sums) for k in range(scheme.size)]
            results = scheme.forward([each.cast(layer.sums) for each in inputs])
            top, found = Index.of("row") * scheme.outputs - layer.windows[1].before, []
            for loops, at, count in self._walk(x, self.target.float_lanes):
                reads = [element("x", x, [self.image, top + k, *at], count) for k in range(scheme.size)]
                writes = [
                    element("columns_in", columns, [Index(a), Index.of("r"), *at], count) for a in range(scheme.size)
                ]
                assigns = [
                    Assign(replace(w, index=w.index + margin), e, reads) for w, e in zip(writes, results, strict=True)
                ]
                found.append((loops, Block(assigns, self.target.float_lanes)))
            return found

        return [(stop, stretches(valid)) for stop, valid in self._alike(taken)]

    @property
    def along_in(self) -> Stretches:
        return self._along("columns_in", "spectrum", forward=True)

    @property
    def along_out(self) -> Stretches:
        return self._along("columns_out", "sums", forward=False)

    def _along(self, spatial: str, spectral: str, *, forward: bool) -> Stretches:
        scheme, held, lanes = self.plan.scheme, self.held, self.target.float_lanes
        row, tile, found = For("r", self.plan.rows), For("t", self.plan.columns), []
        given = [arg(k, self.plan.layer.sums) for k in range(scheme.size)]
        results = [x.cast(held[spectral].dtype) for x in (scheme.forward if forward else scheme.backward)(given)]
        for span in spans("i", held[spectral].shape[-1], lanes):
            first, channel = tile.index * scheme.outputs, span.loop.index
            pixels, frequencies = [], []
            for k in range(scheme.size):
                pixels.append(
                    element(spatial, held[spatial], [Index.of("a"), row.index, first + k, channel], span.count)
                )
                frequencies.append(
                    element(spectral, held[spectral], [Index(k), row.index, tile.index, channel], span.count)
                )
            reads, writes = (pixels, frequencies) if forward else (frequencies, pixels)
            assigns = [Assign(write, result, reads) for write, result in zip(writes, results, strict=False)]
            found.append(([row, tile, span.loop], Block(assigns, lanes)))
        return found

    @property
    def down_out(self) -> Cases:
        layer, scheme = self.plan.layer, self.plan.scheme
        held, names = self.held["columns_out"], [*layer.extras, "y"]
        inside = held.seen_as(held.layout.sliced(2, 0, layer.y.shape[2]))
        *operands, columns = _rows_merged({name: layer.operands[name] for name in names} | {"columns": inside}).values()
        extras = [arg(scheme.size + k, tensor.dtype) for k, tensor in enumerate(operands[:-1])]
        totals = map(scheme.unscaled, scheme.backward([arg(k, layer.sums) for k in range(scheme.size)]))
        results = [layer.epilogue.substitute([total, *extras]) for total in totals]
        lanes = lanes_for(results[0], self.target, [element("", tensor, [Index()]) for tensor in operands])

        def stretches(rows: int) -> Stretches:
            found = []
            for loops, at, count in self._walk(operands[-1], lanes):
                reads: list[Element] = [
                    element("columns_out", columns, [Index(a), Index.of("r"), *at], count) for a in range(scheme.size)
                ]
                assigns = []
                for k in range(rows):
                    here = [self.image, Index.of("row") * scheme.outputs + k, *at]
                    *more, y = (element(name, t, here, count) for name, t in zip(names, operands, strict=True))
                    assigns.append(Assign(y, results[k], [*reads, *more]))
                found.append((loops, Block(assigns, lanes)))
            return found

        heights = self._alike(lambda row: min(scheme.outputs, layer.y.shape[1] - row * scheme.outputs))
        return [(stop, stretches(rows)) for stop, rows in heights if rows > 0]

    def _alike(self, kind: Callable[[int], T]) -> list[tuple[int, T]]:
        """Groups the rows of tiles by kind, and gives where each group ends."""
        groups = itertools.groupby(range(self.plan.bands * self.plan.rows), kind)
        return [(max(rows) + 1, found) for found, rows in groups]

    @staticmethod
    def _walk(tensor: Tensor, lanes: int) -> list[tuple[list[For], list[Index], int | None]]:
        """The loops over one row, with the indices and the lanes in use inside them."""
        column = For("j", tensor.shape[2])
        return [([column, s.loop], [column.index, s.loop.index], s.count) for s in spans("i", tensor.shape[3], lanes)]


def _rows_merged(operands: dict[str, Tensor]) -> dict[str, Tensor]:
    """Makes columns and channels one axis, where every operand allows."""
    merges = merged_axes(operands, [2, 3]) == [[2, 3]]
    return regrouped(operands, [[0], [1], [], [2, 3]]) if merges else operands
