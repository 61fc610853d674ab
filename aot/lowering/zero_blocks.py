"""Multiplies by a constant matrix without its blocks of zeros, as of a mel filter bank or a pruned layer.

The columns are taken a tile at a time. A tile keeps runs of rows, and only their weights are stored.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aot.ir import Array, DType
from aot.ir.expr import Expr, arg
from aot.ir.types import is_float
from aot.lowering.program import Call
from aot.lowering.statements import (
    Assign,
    Block,
    Cursor,
    Element,
    For,
    Index,
    LoopNest,
    Nest,
    Statement,
    Variable,
    element,
)
from aot.lowering.tensors import Operands, constant_tensor
from aot.lowering.unrolling import LOOP_CYCLES
from aot.targets import Target

_RUN_CYCLES = 12
_MULTIPLY_ADD_CYCLES = 2


@dataclass(frozen=True)
class SparseTile:
    lanes: int
    vectors: int
    """Or scalars, with one lane."""
    pixels: int
    """The rows of the input that share each weight."""

    @property
    def width(self) -> int:
        return self.lanes * self.vectors

    @property
    def row_cycles(self) -> int:
        """For one row of weights: its loads, its products and the loop's own."""
        products = self.pixels * self.vectors * _MULTIPLY_ADD_CYCLES
        return self.pixels + self.vectors + products + LOOP_CYCLES


@dataclass(frozen=True)
class SparseMatrix:
    weights: Array
    tile: SparseTile

    @cached_property
    def kept(self) -> Array:
        """For each tile, whether each row is multiplied. A lone row of zeros costs less than a new run."""
        depth = len(self.weights)
        used = (self.weights.reshape(depth, -1, self.tile.width) != 0).any(axis=2).T
        used[:, 1:-1] |= used[:, :-2] & used[:, 2:]
        return np.asarray(used)

    @cached_property
    def _edges(self) -> tuple[Array, Array]:
        """The tile and the row at which each run starts, and then ends."""
        tiles, rows = np.nonzero(np.diff(self.kept, axis=1, prepend=False, append=False))
        return tiles, rows

    @property
    def cycles(self) -> float:
        """For one row of the input."""
        runs = len(self._edges[0]) // 2 + len(self.kept)
        return (int(self.kept.sum()) * self.tile.row_cycles + runs * _RUN_CYCLES) / self.tile.pixels

    @property
    def packed(self) -> Array:
        blocks = self.weights.reshape(len(self.weights), -1, self.tile.width).transpose(1, 0, 2)
        return np.asarray(blocks[self.kept])

    @property
    def runs(self) -> Array:
        """For each tile, its number of runs, and then each run's first row and the row after its last."""
        tiles, rows = self._edges
        counts = np.bincount(tiles, minlength=len(self.kept))
        listed = np.insert(rows, np.cumsum(counts) - counts, counts // 2)
        return listed.astype(np.uint16 if len(self.weights) < 2**16 else np.int32)


def dense_cycles(weights: Array, target: Target) -> float:
    """About what one row of the input takes with a tuned kernel. Integers have dot products."""
    products_at_once = target.lanes * (1 if is_float(weights.dtype) else 4 if target.lanes > 1 else 2)
    return (_MULTIPLY_ADD_CYCLES + 0.5) * weights.size / products_at_once


def sparse_call(matrix: SparseMatrix, operands: Operands, sums: DType, epilogue: Expr, target: Target) -> Call:
    """The operands are `x`, `bias`, the epilogue's and `y`. All but `x` have the shape of `y`."""
    tile, x, y = matrix.tile, operands["x"], operands["y"]
    *sizes, pixels, columns = y.shape
    outer = [*(For(f"i{axis}", size) for axis, size in enumerate(sizes)), For("pixel", pixels, 0, tile.pixels)]
    column = For("column", columns, 0, tile.width)
    *batch, first_pixel = (loop.index for loop in outer)
    products, starts, stores = [], [], []
    for pixel, vector in np.ndindex(tile.pixels, tile.vectors):
        total = Variable(f"sum{pixel}_{vector}", sums)
        at = [*batch, first_pixel + pixel, column.index + vector * tile.lanes]
        bias, *extras, result = (element(name, tensor, at) for name, tensor in operands.items() if name != "x")
        starts.append(Assign(total, arg(0, sums), [bias], declares=True))
        given = Element("x", x.dtype, element("x", x, [*at[:-1], Index.of("k")]).index, step=0)
        weight = Element("weight", matrix.weights.dtype, Index(vector * tile.lanes))
        products.append(Assign(total, multiply_add(x.dtype, weight.dtype, sums), [given, weight, total]))
        stores.append(Assign(result, epilogue, [total, *extras]))

    # `run` goes through `SparseMatrix.runs`, and `weight` through the packed weights.
    run = Nest([For("k", "run[1]", "run[0]")], [Block(products, tile.lanes), f"weight += {tile.width};"])
    body: list[Statement] = [
        Block(starts, tile.lanes),
        "const ptrdiff_t count = *run++;",
        Nest([For("r", "count")], [run, "run += 2;"]),
        Block(stores, tile.lanes),
    ]
    tables = {"runs": constant_tensor(matrix.runs), "weights": constant_tensor(matrix.packed, target.align)}
    cursors = [Cursor("run", tables["runs"].dtype, "runs"), Cursor("weight", matrix.weights.dtype, "weights")]
    nest = Nest(outer, [*cursors, Nest([column], body)])
    return Call(LoopNest([nest]), tables | operands, macs=matrix.packed.size * math.prod(y.shape[:-1]))


def multiply_add(x: DType, weight: DType, sums: DType) -> Expr:
    left, right, total = arg(0, x).cast(sums), arg(1, weight).cast(sums), arg(2, sums)
    return right * left + total
