"""A `matmul` or a pointwise `conv` whose constant matrix is mostly blocks of zeros."""

from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.ir import Array, Value
from aot.ir.expr import Expr, arg
from aot.ir.types import F32, I8, I16, I32, type_label
from aot.lowering.builder import Builder, kernel
from aot.lowering.program import Tensor
from aot.lowering.statements import Element, Index
from aot.lowering.tables import Tables
from aot.lowering.vectors import lanes_for
from aot.lowering.zero_blocks import SparseMatrix, SparseTile, dense_cycles, multiply_add, sparse_call

_FEWEST_WEIGHTS = 512
_HIGHEST_PRICE = 1000
"""Of a byte, in cycles. --optimize flash has an infinite one, under which all tiles would cost the same."""
_DENSEST = 0.5
_LEAST_GAIN = 1.25
"""Estimates are rough, and the dense kernels are tuned."""
_TILE_SHAPES = ((1, 1), (2, 1), (4, 1), (1, 4), (2, 2), (1, 3), (1, 2))
"""Vectors and pixels."""


@dataclass(frozen=True)
class _TimesMatrix:
    """A layer as x times a matrix."""

    x: Value
    weights: Array
    is_transposed: bool = False
    """Whether the node has the matrix on the left."""


def _as_product(node: ops.Product) -> _TimesMatrix | None:
    left, right = (value.data for value in node.inputs[:2])
    if isinstance(node, ops.Conv):
        if right is None or node.groups > 1 or not all(window.is_pointwise for window in node.windows):
            return None
        return _TimesMatrix(node.inputs[0], right.reshape(len(right), right.shape[-1]).T)
    if right is not None and right.size == np.prod(right.shape[-2:]):
        return _TimesMatrix(node.inputs[0], right.reshape(right.shape[-2:]))
    if left is not None and left.size == np.prod(left.shape[-2:]):
        return _TimesMatrix(node.inputs[1], left.reshape(left.shape[-2:]).T, is_transposed=True)
    return None


def _epilogue(node: ops.Product) -> Expr:
    return arg(0, node.inputs[2].dtype) if node.epilogue is None else node.epilogue


def _matrix(builder: Builder, node: ops.Product) -> SparseMatrix | None:
    """The quickest way to skip zeros, if it is well ahead of multiplying them."""
    options, target, product = builder.options, builder.target, _as_product(node)
    if not product or product.weights.size < _FEWEST_WEIGHTS or options.updatable:
        return None
    x, weights, sums = product.x, product.weights, node.inputs[2].dtype
    if (x.dtype, weights.dtype, sums) not in ((F32, F32, F32), (I8, I8, I32), (I16, I8, I32)):
        return None
    if not 0 < np.count_nonzero(weights) <= _DENSEST * weights.size:
        return None
    columns = weights.shape[1]
    saves_ram = options.optimize == "ram" or options.max_ram is not None
    if (saves_ram or options.threads > 1) and node.output.size > columns:  # the dense kernels can roll and divide
        return None

    dtypes = [value.dtype for value in (*node.inputs, node.output)]
    places = [Element("", dtype, Index()) for dtype in dtypes]
    lanes = min(
        lanes_for(expr, target, places) for expr in (multiply_add(x.dtype, weights.dtype, sums), _epilogue(node))
    )
    if product.is_transposed or not all(builder.read(value).has_dense_rows for value in node.inputs[2:]):
        lanes = 1
    pixels = node.output.shape[-1 if product.is_transposed else -2]
    tiles = [SparseTile(n, *shape) for n in sorted({1, lanes}) for shape in _TILE_SHAPES]
    choices = [SparseMatrix(weights, tile) for tile in tiles if columns % tile.width == pixels % tile.pixels == 0]
    rows = node.output.size // columns
    price = min(builder.price, _HIGHEST_PRICE) if target.is_microcontroller else 0
    best = min(choices, key=lambda matrix: matrix.cycles * rows + price * matrix.packed.nbytes)
    # A microcontroller would take as long, for half the flash.
    needed = 1 if target.is_microcontroller and best.packed.size <= weights.size / 2 else _LEAST_GAIN
    return best if best.cycles * needed <= dense_cycles(weights, target) else None


@kernel(ops.Product, when=lambda builder, node: not builder.varies(node) and _matrix(builder, node) is not None)
def _sparse(builder: Builder, node: ops.Product) -> None:
    matrix, product = _matrix(builder, node), _as_product(node)
    assert matrix and product
    y = builder.result(node.output, lambda tensor: tensor.has_dense_rows)
    x = builder.read(product.x)
    bias = builder.read(node.inputs[2]).broadcast(y.shape)
    extras = {f"e{k}": builder.read(value).broadcast(y.shape) for k, value in enumerate(node.extras, 1)}
    operands = {"x": x.broadcast((*y.shape[:-2], *x.shape[-2:])), "bias": bias, **extras, "y": y}
    walked = {name: _transposed(tensor) for name, tensor in operands.items()} if product.is_transposed else operands
    tables = Tables()
    call = sparse_call(matrix, walked, node.inputs[2].dtype, tables.bound(_epilogue(node)), builder.target)
    call.operands |= operands | tables.operands
    call.label = f"sparse_matmul_{type_label(x.dtype)}"
    builder.add(call)


def _transposed(tensor: Tensor) -> Tensor:
    *batch, rows, columns = range(len(tensor.shape))
    return tensor.seen_as(tensor.layout.transposed([*batch, columns, rows]))
