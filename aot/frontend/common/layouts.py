"""Small rearrangements of a tensor."""

from aot import ops
from aot.ir import Value


def channels_last(x: Value) -> Value:
    ops.require(x.rank >= 2, f"{x.type} has no axis of channels")
    return ops.move_axis(x, 1, -1)


def channels_first(x: Value) -> Value:
    return ops.move_axis(x, -1, 1)


def flipped(x: Value, axis: int, backwards: bool = True) -> Value:
    return ops.slice_axis(x, axis, None, None, -1) if backwards else x


def cut_or_padded(x: Value, axis: int, size: int) -> Value:
    """Cut to a size along one axis, or padded to it with zeros."""
    axis %= x.rank
    if size <= x.shape[axis]:
        return ops.slice_axis(x, axis, 0, size)
    return ops.pad(x, [(0, size - x.shape[axis] if k == axis else 0) for k in range(x.rank)])
