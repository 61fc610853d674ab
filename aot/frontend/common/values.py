"""What a name in a model can stand for besides a plain tensor. None of these outlives the frontend."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.symbols import element_at, simplified, symbols
from aot.intervals import assume, span
from aot.intervals.interval import has_range
from aot.ir import DType, Shape, TensorType, Value, constant
from aot.ir.expr import clamp
from aot.ir.types import I64


@dataclass(frozen=True, eq=False)
class Bounded:
    """A tensor whose extent on some axes is known only at run time.

    It is the leading corner of its backing `tensor`, which has the largest shape. The other elements are unspecified.
    """

    tensor: Value
    extents: tuple[Value | None, ...]
    """For each axis an int64 scalar, or None where the whole axis is used."""

    @property
    def source(self) -> str:
        """The ONNX node that computes an extent."""
        return next((", ".join(extent.node.origin) for extent in self.extents if extent and extent.node), "")

    @property
    def dtype(self) -> DType:
        return self.tensor.dtype

    @property
    def shape(self) -> Shape:
        return self.tensor.shape

    @property
    def rank(self) -> int:
        return self.tensor.rank


@dataclass(frozen=True)
class TensorList:
    """An ONNX sequence. Its length is known at compile time."""

    items: tuple[AnyTensor, ...]


@dataclass(frozen=True)
class Absent:
    """An empty ONNX optional. One that is not empty is simply its element."""


@dataclass(frozen=True)
class Labels:
    """A tensor of strings, each of which is one of the `names` of some classes."""

    indices: AnyTensor
    names: tuple[str, ...]


AnyTensor = Value | Bounded
Item = AnyTensor | TensorList | Absent | Labels

_columns: WeakKeyDictionary[Value, tuple[str, ...]] = WeakKeyDictionary()


def name_columns(scores: Value, names: Sequence[str]) -> None:
    """Records the classes that scores are for, if each has a column."""
    if scores.shape[-1:] == (len(names),):
        _columns[scores] = tuple(names)


def class_names(item: Item) -> tuple[str, ...]:
    """Those that labels stand for, or that scores have a column for."""
    if isinstance(item, Labels):
        return item.names
    return _columns.get(item, ()) if isinstance(item, Value) else ()


def bounded(tensor: Value, axis: int, extent: Value) -> Bounded:
    """The first `extent` (one integer) entries of `tensor` along an axis."""
    limited = as_extent(extent, tensor.shape[axis])
    return Bounded(tensor, tuple(limited if other == axis else None for other in range(tensor.rank)))


def settled(item: Item) -> Item:
    """Cuts each axis to the most that its extent can be. An extent that can be nothing else is dropped."""
    if not isinstance(item, Bounded):
        return _simplified_sizes(item) if isinstance(item, Value) else item
    tensor, extents = item.tensor, list(item.extents)
    for axis, given in enumerate(item.extents):
        if given:
            symbols().note_extent(extent := simplified(given))
            least, most = max(span(extent)[0], 0), min(span(extent)[1], item.shape[axis])
            assume(extent, least, most)
            tensor, extents[axis] = ops.slice_axis(tensor, axis, 0, most), None if least == most else extent
    return with_extents(tensor, extents)


def _simplified_sizes(x: Value) -> Value:
    """Shape arithmetic on ranged dimensions, with each element in its canonical form."""
    if x.static or not x.size or not has_range(x.dtype) or not symbols().is_given(x):
        return x
    sizes = [symbols().canonical(element_at(x, position)) for position in range(x.size)]
    if all(size.data is not None for size in sizes):
        return constant(np.reshape([size.data for size in sizes], x.shape), x.dtype)
    return ops.reshape(ops.concat([ops.reshape(size, (1,)) for size in sizes], 0) if x.size > 1 else sizes[0], x.shape)


def as_extent(count: Value, bound: int) -> Value:
    count = simplified(count) if not count.rank else count
    least, most = span(count)
    if count.type == TensorType(I64, ()) and least >= 0 and most <= bound:
        return count
    return simplified(ops.compute(lambda n: clamp(n.cast(I64), 0, bound), ops.reshape(count, ())))


def with_extents(tensor: Value, extents: Sequence[Value | None]) -> AnyTensor:
    return Bounded(tensor, tuple(extents)) if any(extents) else tensor


def backing(x: AnyTensor) -> Value:
    return x.tensor if isinstance(x, Bounded) else x


def extents_of(x: AnyTensor) -> tuple[Value | None, ...]:
    return x.extents if isinstance(x, Bounded) else (None,) * x.rank


def by_axis(extents: Sequence[Value | None]) -> dict[int, Value]:
    return {axis: extent for axis, extent in enumerate(extents) if extent}


def true_extent(x: AnyTensor, axis: int) -> Value:
    return extents_of(x)[axis] or constant(x.shape[axis], I64)


def true_shape(x: AnyTensor) -> Value:
    if isinstance(x, Value):
        return constant(x.shape, I64)
    return ops.concat([ops.reshape(true_extent(x, axis), (1,)) for axis in range(x.rank)], 0)


def positions(shape: Sequence[int], axis: int, dtype: DType = I64) -> Value:
    """Each element's index along an axis, ready to broadcast to `shape`."""
    limits.check(shape[axis], limits.TABLE_ELEMENTS, "the length of a table of positions")
    return constant(np.arange(shape[axis], dtype=dtype).reshape(-1, *[1] * (len(shape) - 1 - axis)))


def filled(x: AnyTensor, fill: Value | float, axes: Sequence[int] | None = None) -> Value:
    """The backing tensor of `x`, with `fill` past its extents (on these axes)."""
    extents = {axis: extent for axis, extent in by_axis(extents_of(x)).items() if axes is None or axis in axes}
    if not extents:
        return backing(x)
    if isinstance(fill, Value) and fill.rank:
        inside = ops.corner(ops.broadcast(constant(True), x.shape), extents, constant(False))
        return ops.scalar("where", inside, backing(x), fill)
    return ops.corner(backing(x), extents, fill if isinstance(fill, Value) else constant(fill, x.dtype))


def map_values(item: Item, change: Callable[[Value], Value]) -> Item:
    """The same structure, with each tensor and extent changed."""

    def tensor(x: AnyTensor) -> AnyTensor:
        if isinstance(x, Value):
            return change(x)
        return Bounded(change(x.tensor), tuple(extent and change(extent) for extent in x.extents))

    if isinstance(item, TensorList):
        return TensorList(tuple(map(tensor, item.items)))
    if isinstance(item, Labels):
        return Labels(tensor(item.indices), item.names)
    return item if isinstance(item, Absent) else tensor(item)


def flatten(items: Sequence[Item]) -> list[Value]:
    """The values that `map_values` visits, in its order."""
    found: list[Value] = []

    def note(value: Value) -> Value:
        found.append(value)
        return value

    for item in items:
        map_values(item, note)
    return found


def unflatten(items: Sequence[Item], values: Sequence[Value]) -> list[Item]:
    remaining = iter(values)
    return [map_values(item, lambda _: next(remaining)) for item in items]


def plain_tensors(items: Sequence[Item], what: str) -> list[Value]:
    found = [item for item in items if isinstance(item, Value)]
    if len(found) < len(items):
        raise ops.IllFormedError(f"{what} must be of a fixed shape, not {', '.join(map(describe, items))}")
    return found


def describe(item: Item | None) -> str:
    """Two items have the same description when one can take the other's place."""
    if isinstance(item, TensorList):
        return f"sequence({', '.join(map(describe, item.items))})"
    if isinstance(item, Bounded):
        axes = ",".join(str(axis) for axis, extent in enumerate(item.extents) if extent)
        return f"{item.tensor.type} (at most, on axis {axes})"
    if isinstance(item, Labels):
        return "strings"
    return str(item.type) if isinstance(item, Value) else "nothing"
