"""`view`: every reshape, transpose, slice, flip and broadcast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from aot.ir import TensorType, Value
from aot.ir.strided import Strided
from aot.ops.core import Primitive, require


def view(x: Value, layout: Strided) -> Value:
    """Selects from the elements of `x` in row-major order."""
    if layout.shape == x.shape and layout.offset == 0 and layout.is_contiguous:
        return x
    return View((x,), layout=layout).output


@dataclass(frozen=True, eq=False)
class View(Primitive):
    op = "view"
    layout: Strided

    def shape_rule(self) -> TensorType:
        (x,), layout = self.inputs, self.layout
        require(min(layout.shape, default=0) >= 0, f"the shape {list(layout.shape)} has a negative size")
        low, high = layout.span
        require(low >= 0 and high <= x.size, "the view reaches outside its operand")
        return TensorType(x.dtype, layout.shape)


def reshape(x: Value, shape: Sequence[int]) -> Value:
    """One size may be -1."""
    rest = math.prod(size for size in shape if size != -1)
    sizes = [x.size // max(rest, 1) if size == -1 else int(size) for size in shape]
    require(math.prod(sizes) == x.size and list(shape).count(-1) < 2, f"cannot reshape {x.type} to {list(shape)}")
    return view(x, Strided.dense(sizes))


def with_rank(x: Value, rank: int) -> Value:
    return reshape(x, (1,) * (rank - x.rank) + x.shape)


def transpose(x: Value, order: Sequence[int]) -> Value:
    require(sorted(order) == list(range(x.rank)), f"{list(order)} is not a permutation of the axes of {x.type}")
    return view(x, Strided.dense(x.shape).transposed(order))


def move_axis(x: Value, source: int, destination: int) -> Value:
    order = list(range(x.rank))
    order.insert(destination % x.rank, order.pop(source))
    return transpose(x, order)


def slice_axis(x: Value, axis: int, start: int | None, stop: int | None, step: int = 1) -> Value:
    """Python's slice, along one axis."""
    taken = range(x.shape[axis])[start:stop:step]
    return view(x, Strided.dense(x.shape).sliced(axis, taken.start if taken else 0, len(taken), step))


def broadcast(x: Value, shape: Sequence[int]) -> Value:
    pairs = zip(reversed(x.shape), reversed(shape), strict=False)
    fits = x.rank <= len(shape) and all(size in (1, wanted) for size, wanted in pairs)
    require(fits, f"{x.type} does not broadcast to {list(shape)}")
    return view(x, Strided.dense(x.shape).broadcast([int(size) for size in shape]))
