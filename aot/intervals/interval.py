"""The interval of each element of a tensor."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np
import numpy.typing as npt

from aot.ir import Array, DType
from aot.ir.types import BOOL, integer_range, is_integer

Range = tuple[int, int]
"""The least and the most of one integer."""

SMALL = 64
"""A tensor of up to this many elements, such as a shape, has an interval for each."""
MOST_CHANNELS = 2**16
"""A larger one has one for each channel, up to this many, and otherwise one for all."""


def has_range(dtype: DType) -> bool:
    return dtype == BOOL or is_integer(dtype)


@cache
def type_range(dtype: DType) -> Range:
    return (0, 1) if dtype == BOOL else integer_range(dtype)


@dataclass(frozen=True)
class Interval:
    """Two arrays of one shape, which broadcasts to the tensor's. They hold Python integers, which cannot overflow."""

    low: Array
    high: Array

    @staticmethod
    def between(low: npt.ArrayLike, high: npt.ArrayLike) -> Interval:
        # Adding 0 turns a bool into an integer.
        ends = [np.asarray(np.asarray(end, object) + 0, object) for end in (low, high)]
        return Interval(*np.broadcast_arrays(*ends))

    @staticmethod
    def of_type(dtype: DType) -> Interval:
        return Interval.between(*type_range(dtype))

    @staticmethod
    def around(low: Array, high: Array) -> Interval:
        """As `between`, but with only as many intervals as a tensor of this size keeps."""
        if low.size <= SMALL:
            return Interval.between(low, high)
        channels = max(axis for axis, size in enumerate(low.shape) if size > 1)
        axes = tuple(axis for axis, size in enumerate(low.shape) if axis != channels or size > MOST_CHANNELS)
        return Interval.between(low.min(axes, keepdims=True), high.max(axes, keepdims=True))

    @property
    def hull(self) -> Range:
        return int(self.low.min()), int(self.high.max())

    @property
    def is_exact(self) -> bool:
        return bool((self.low == self.high).all())

    def wrapped(self, dtype: DType) -> Interval:
        """What overflows its type can be anything."""
        least, most = type_range(dtype)
        low, high = self.hull
        return self if least <= low and high <= most else Interval.of_type(dtype)

    def as_floats(self) -> tuple[Array, Array]:
        return self.low.astype(np.float64), self.high.astype(np.float64)
