"""`view`: every reshape, transpose, slice, flip and broadcast."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from aot.ir import Shape, TensorType, Value
from aot.ir.strided import Strided
from aot.ir.types import dense_strides
from aot.ir.window import Window
from aot.ops.axes import Along, AxisMap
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

    def follows(self, axis: int) -> AxisMap | None:
        """Of axes that are split or merged, the outermost follows. One of size 1 counts as broadcast."""
        layout, shape = self.layout, self.inputs[0].shape
        if axis not in moving_axes(layout) or layout.size == 0:
            return {}
        for source in reversed(range(len(shape))):
            if shape[source] > 1 and (along := _along(shape, source, layout, axis)):
                return {0: along}
        return None


def _along(shape: Shape, source: int, layout: Strided, axis: int) -> Along | None:
    """How an axis of `layout` runs along the axis `source` of `shape`, if it does."""
    stride = layout.strides[axis]
    if stride < 0:
        return None
    # A stride that is a fraction of the source's takes several steps for each position there.
    source_stride = dense_strides(shape)[source]
    step = math.gcd(stride, source_stride)
    upsampling = source_stride // step
    size = shape[source] * upsampling
    index = indices_along((*shape[:source], size, step), source, layout)
    if index is None or index.strides[axis] * step != stride:
        return None
    if axis != max(moving_axes(index), key=lambda other: abs(index.strides[other])):
        return None
    first, stop = index.sliced(axis, 0, 1).span
    window = Window(stop - first, index.strides[axis], before=-first, after=index.span[1] - size)
    return Along(source, window, upsampling)


def indices_along(shape: Shape, axis: int, layout: Strided) -> Strided | None:
    """For each element that `layout` selects from `shape`, its index along one axis in place of its address."""
    return Strided(shape, tuple(int(other == axis) for other in range(len(shape)))).then(layout)


def moving_axes(layout: Strided) -> list[int]:
    return [axis for axis, size in enumerate(layout.shape) if size > 1 and layout.strides[axis]]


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


def behind_views(value: Value) -> Value:
    """What a value is a view of, through any number of views."""
    while view := value.made_by(View):
        value = view.inputs[0]
    return value
