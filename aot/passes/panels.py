"""Builds a loop that multiplies by a matrix a panel of columns at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from aot import ops
from aot.ir import Array, Value, constant
from aot.ir.types import F32
from aot.passes.chunks import ChunkInputs, in_chunks


def in_panels(matrix: Array, width: int, name: str = "") -> Value:
    """One after another, each as [rows, width]. The last may be narrower."""
    panels = [matrix[:, first : first + width].ravel() for first in range(0, matrix.shape[1], width)]
    return constant(np.concatenate(panels), name=name)


def product_by_panels(node: ops.MatMul, stored: Sequence[Value], width: int, unpack: Callable[..., Value]) -> Value:
    """`unpack` makes a panel of the node's weights from the same panel of each of `stored`, which `in_panels` gave."""
    x, weights, *others = node.inputs
    columns, last = weights.shape[-1], node.output.rank - 1
    cut = {k: operand for k, operand in enumerate(others) if operand.shape[-1] == columns}
    whole = {k: operand for k, operand in enumerate(others) if k not in cut}
    if (bias := others[0].data) is not None and not bias.any():
        del cut[0]

    def part(chunk: ChunkInputs, count: int) -> ChunkInputs:
        pieces = [piece for piece, _ in chunk.sequences]
        panels = [ops.reshape(panel, (-1, count)) for panel in pieces[: len(stored)]]
        own = dict(zip([*cut, *whole], [*pieces[len(stored) :], *chunk.captured[1:]], strict=True))
        own.setdefault(0, constant(np.zeros(count, F32)))
        matrix = ops.reshape(unpack(*panels), (*weights.shape[:-1], count))
        inputs = [chunk.captured[0], matrix, *(own[k] for k in range(len(others)))]
        return ChunkInputs([], [(ops.rebuild(node, inputs).output, last)])

    sequences = [*((panels, 0) for panels in stored), *((operand, operand.rank - 1) for operand in cut.values())]
    ((result, _),) = in_chunks(part, ChunkInputs([], sequences, [x, *whole.values()]), columns, width).sequences
    return result
