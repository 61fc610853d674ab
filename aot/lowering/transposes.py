"""Copies that swap two axes, a square of vectors at a time."""

from collections.abc import Sequence

from aot.ir.expr import arg, call
from aot.ir.types import F32
from aot.lowering.statements import Assign, Block, Index, Nest, element, spans
from aot.lowering.tensors import Operands
from aot.targets import Target
from aot.targets.definitions import offers


def transposition(source: str, operands: Operands, outer: Sequence[Index], target: Target) -> list[Nest]:
    """Nothing, unless the source is dense along the last axis but one, and `y` along the last."""
    x, y, lanes = operands[source], operands["y"], target.float_lanes
    swaps = x.strides[-2] == y.strides[-1] == 1 and x.strides[-1] != 1
    fills_lanes = 2 * min(y.shape[-2:]) > lanes
    if x.dtype != F32 or not swaps or not fills_lanes or not offers(target, "aot_vf_zip_low"):
        return []
    squares = []
    for down in spans("j", y.shape[-2], lanes, y.limit(-2)):
        for along in spans("i", y.shape[-1], lanes, y.limit(-1)):
            row, column, columns = down.loop.index, along.loop.index, along.count or lanes
            reads = [element(source, x, [*outer, row, column + k], down.count, axis=-2) for k in range(columns)]
            # Each round of interleaving the first half with the second rotates the bits of an element's position.
            vectors = [arg(min(k, columns - 1), F32) for k in range(lanes)]
            for _ in range(lanes.bit_length() - 1):
                pairs = zip(vectors[: lanes // 2], vectors[lanes // 2 :], strict=True)
                vectors = [call(half, *pair) for pair in pairs for half in ("zip_low", "zip_high")]
            writes = [element("y", y, [*outer, row + k, column], along.count) for k in range(down.count or lanes)]
            assigns = [Assign(write, vector, reads) for write, vector in zip(writes, vectors, strict=False)]
            squares.append(Nest([down.loop, along.loop], [Block(assigns, lanes)]))
    return squares
