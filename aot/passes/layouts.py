"""Builds views in their simplest form, and sees through them.

That form is one strided view of a value that is not a view. Where strides cannot express a selection, as when
transposed axes are flattened, a reshape follows the view, and that pair costs a copy.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from aot import ops
from aot.ir import Array, Shape, Value, constant
from aot.ir.strided import Strided
from aot.ir.types import dense_strides
from aot.passes.rewrite import Uses
from aot.reference import run_node

Splits = tuple[Shape, ...]
"""For each axis, the sizes of the finer axes that it is made of."""


def source(x: Value) -> tuple[Value, Strided]:
    """What holds the elements of `x`, and where."""
    node = x.made_by(ops.View)
    return (node.inputs[0], node.layout) if node else (x, Strided.dense(x.shape))


def composed_view(x: Value, layout: Strided) -> Value:
    """Like `ops.view`, but composed with the views before it, and computed if `x` is a constant."""
    while node := x.made_by(ops.View):
        composed = node.layout.then(layout)
        if composed is None:
            fine = refined(node.layout, layout) if layout.size <= x.size else None
            if fine is None or (layout.is_contiguous and layout.size == x.size):
                break
            return ops.reshape(composed_view(node.inputs[0], fine[0]), layout.shape)
        x, layout = node.inputs[0], composed
    result = ops.view(x, layout)
    if x.data is not None and result.node and result.size <= x.size:
        return constant(run_node(result.node, [x.data])[0])
    return result


def reshaped(x: Value, shape: Sequence[int]) -> Value:
    if x.shape == tuple(shape):
        return x
    return composed_view(x, Strided.dense(shape)) if x.data is None else constant(x.data.reshape(shape))


def transposed(x: Value, order: Sequence[int]) -> Value:
    if x.data is not None and list(order) != sorted(order):
        return constant(x.data.transpose(order))
    return composed_view(x, Strided.dense(x.shape).transposed(order))


def sliced(x: Value, axis: int, start: int, count: int, step: int = 1) -> Value:
    return composed_view(x, Strided.dense(x.shape).sliced(axis, start, count, step))


def broadcast(x: Value, shape: Sequence[int]) -> Value:
    return x if x.shape == tuple(shape) else composed_view(x, Strided.dense(x.shape).broadcast(shape))


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def without_repeats(x: Value) -> Value:
    """Shrinks to size 1 each axis along which `x` is known not to change."""
    if x.data is not None:
        data = compact(x.data)
        return x if data.shape == x.shape else constant(data)
    base, layout = source(x)
    shape = tuple(size if stride else min(size, 1) for size, stride in zip(layout.shape, layout.strides, strict=True))
    return (
        x if shape == x.shape else without_repeats(composed_view(base, Strided(shape, layout.strides, layout.offset)))
    )


def compact(data: Array) -> Array:
    """Shrinks to size 1 each axis along which no bit changes."""
    bits = data.view(f"u{data.itemsize}")
    for axis, size in enumerate(data.shape):
        first, last = (bits[(slice(None),) * axis + (part,)] for part in (slice(1), slice(-1, None)))
        if size > 1 and (bits.strides[axis] == 0 or ((first == last).all() and (first == bits).all())):
            bits = first
    return np.asarray(data if bits.shape == data.shape else bits.view(data.dtype).copy())


def is_permutation(layout: Strided, size: int) -> bool:
    """Whether it takes each of `size` elements once, with no axis reversed."""
    return layout.size == size and layout.offset == 0 and layout.transposed(layout.memory_order).is_contiguous


def has_unit_stride(layout: Strided, axis: int = -1) -> bool:
    return not layout.shape or layout.shape[axis] == 1 or layout.strides[axis] == 1


def is_reshape(x: Value) -> bool:
    """Whether `x` has all the elements of its source, in their order."""
    base, layout = source(x)
    return layout.size == base.size and layout.is_contiguous


def is_copy(x: Value) -> bool:
    """Whether `x` is a view that needs the view before it written out."""
    return source(x)[0].made_by(ops.View) is not None


def sole_source(x: Value, uses: Uses) -> tuple[Value, Strided] | None:
    """Like `source` through any number of views, if nothing else reads what is on the way."""
    layout: Strided | None = Strided.dense(x.shape)
    while layout and uses[x] <= 1:
        if not (node := x.made_by(ops.View)):
            return x, layout
        x, layout = node.inputs[0], node.layout.then(layout)
    return None


def refined(inner: Strided, outer: Strided) -> tuple[Strided, Splits] | None:
    """`inner.then(outer)`, with each axis of `outer` split where it runs over the end of an axis of `inner`."""
    places = sorted(set(dense_strides(inner.merged().shape)))
    axes: list[list[tuple[int, int]]] = []
    for size, stride in zip(outer.shape, outer.strides, strict=True):
        parts = []
        for place in places:
            count, rest = divmod(place, abs(stride)) if stride else (0, 0)
            if not rest and 1 < count < size and size % count == 0:
                parts.append((count, stride))
                size, stride = size // count, stride * count
        axes.append([(size, stride), *reversed(parts)])
    flat = [part for parts in axes for part in parts]
    fine = inner.then(Strided(tuple(size for size, _ in flat), tuple(stride for _, stride in flat), outer.offset))
    return None if fine is None else (fine, tuple(tuple(size for size, _ in parts) for parts in axes))
