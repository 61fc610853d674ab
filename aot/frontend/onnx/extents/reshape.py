"""Reshape and Flatten of a bounded tensor, or to sizes that are known only at run time."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.packing import rearranged, required
from aot.frontend.common.sizes import (
    entries,
    product,
    product_without_ones,
    size_from,
    varying,
)
from aot.frontend.common.symbols import simplified, symbols
from aot.frontend.common.values import (
    AnyTensor,
    Bounded,
    as_extent,
    backing,
    by_axis,
    extents_of,
    true_extent,
    with_extents,
)
from aot.frontend.onnx.extent_rules import fixed, rule
from aot.frontend.onnx.registry import OnnxNode
from aot.intervals import span
from aot.ir import TensorType, Value, constant
from aot.ir.expr import call, where
from aot.ir.types import I64

_MISFIT = "the shape never fits the input"


def _sizes_of(x: AnyTensor) -> list[Value]:
    return [true_extent(x, axis) for axis in range(x.rank)]


@rule("Flatten")
def _flatten(node: OnnxNode, x: AnyTensor) -> AnyTensor:
    axis = x.rank if node["axis"] == x.rank else node.axis(node["axis"], x.rank)
    sizes = _sizes_of(x)
    return _reshaped(node, x, [product_without_ones(sizes[:axis]), product_without_ones(sizes[axis:])])


@rule("Reshape", sized_by_values=True)
def _reshape(node: OnnxNode, x: AnyTensor, shape: Value) -> AnyTensor:
    own = _sizes_of(x)
    sizes = [
        _requested(node, x, size, own[axis] if axis < x.rank else None)
        for axis, size in enumerate(entries(*fixed(node, shape)))
    ]
    open_axes = [axis for axis, size in enumerate(sizes) if span(size)[0] < 0]
    ops.require(len(open_axes) < 2, "the shape has more than one -1")
    own, stated = _cancelled(own, [size for axis, size in enumerate(sizes) if axis not in open_axes])
    if open_axes:
        sizes[open_axes[0]], fits = _quotient(own, product(stated))
    else:
        fits = ops.scalar("eq", product(own), product(stated))
    if symbols().is_given(fits):  # what the sizes must satisfy may simplify them
        symbols().require(fits, _MISFIT)
    y = _reshaped(node, x, sizes)
    return with_extents(required(backing(y), fits, _MISFIT), extents_of(y))


def _requested(node: OnnxNode, x: AnyTensor, size: Value, own: Value | None) -> Value:
    """An entry of the shape: a size or -1. A 0 stands for the input's `own` size on that axis."""
    if varying(size) and span(size)[0] < 0 and symbols().is_given(size):
        symbols().require(ops.compute(lambda n: n >= 0, size), _MISFIT)
        size = simplified(size)
    least, most = span(size)
    may_be_negative = least < 0 and (least, most) != (-1, -1)
    if may_be_negative or not (isinstance(x, Bounded) or symbols().is_given(size)):
        raise node.not_constant(size, "the shape")
    if least != 0 or not own or size is own or node.get("allowzero"):
        return size
    return size_from(lambda given, kept: where(call("eq", given, 0), kept, given), size, own) if most else own


def _cancelled(first: Sequence[Value], second: Sequence[Value]) -> tuple[list[Value], list[Value]]:
    """Two lists of factors, without those that they share."""
    left, right = list(first), list(second)
    for size in second:
        if size in left:
            left.remove(size)
            right.remove(size)
    return left, right


def _quotient(factors: Sequence[Value], divisor: Value) -> tuple[Value, Value]:
    """The product of the factors over the divisor, and whether that is exact."""
    fixed_part = math.prod(span(size)[1] for size in factors if not varying(size))
    least, most = span(divisor)
    if least == most != 0 and fixed_part % most == 0:
        return product_without_ones([*filter(varying, factors), constant(fixed_part // most, I64)]), constant(True)
    total = product(factors)
    quotient = ops.compute(lambda a, b: a / call("max", b, 1), total, divisor)
    return quotient, ops.scalar("eq", ops.scalar("mul", quotient, divisor), total)


def _reshaped(node: OnnxNode, x: AnyTensor, sizes: Sequence[Value]) -> AnyTensor:
    """A view if that can be, and else the elements are packed and unpacked."""
    sizes = list(map(simplified, sizes))
    extents = list(map(varying, sizes))
    total = backing(x).size
    shape = [min(span(size)[1], total) if total and varying(size) else span(size)[1] for size in sizes]
    y = _as_view(x, shape, extents)
    if y is None:
        limits.check_size(TensorType(x.dtype, tuple(shape)), node.label)
        y = rearranged(x, shape, extents)
    clamped = [extent and as_extent(extent, bound) for extent, bound in zip(extents, y.shape, strict=True)]
    return with_extents(y, clamped)


class _Group(NamedTuple):
    """An axis that has an extent, and the fixed axes that follow it. The elements in use come first in it."""

    axis: int
    extent: Value
    inner: int
    """The product of the fixed axes."""

    def element_count(self) -> Value:
        return product([self.extent, constant(self.inner, I64)])


def _groups(shape: Sequence[int], extents: Sequence[Value | None]) -> list[_Group]:
    bounded = by_axis(extents)
    return [
        _Group(axis, bounded[axis], math.prod(shape[axis + 1 : stop]))
        for axis, stop in pairwise([*bounded, len(shape)])
    ]


def _as_view(x: AnyTensor, shape: Sequence[int], extents: Sequence[Value | None]) -> Value | None:
    """The backing tensor in at most this shape, if each group of axes has the same elements before and after."""
    old = _groups(x.shape, extents_of(x))
    new = _groups(shape, extents)
    if not backing(x).size or not old or len(old) != len(new) or 0 in shape:
        return None
    outer = math.prod(x.shape[: old[0].axis])
    if outer != math.prod(shape[: new[0].axis]):
        return None
    # The last groups then agree too, as the totals do.
    for before, after in zip(old[:-1], new[:-1], strict=True):
        if not symbols().are_equal(before.element_count(), after.element_count()):
            return None
    y = ops.reshape(backing(x), (outer, *(x.shape[group.axis] * group.inner for group in old)))
    bounds = list(shape)
    for position, group in enumerate(new, 1):
        bounds[group.axis] = min(shape[group.axis], y.shape[position] // group.inner)
        y = ops.slice_axis(y, position, 0, bounds[group.axis] * group.inner)
    return ops.reshape(y, bounds)
