"""Which elements of a flat array a view selects."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from aot.ir.types import Shape, dense_strides


@dataclass(frozen=True)
class Strided:
    """Element `index` is at `offset + index . strides`. Strides count elements, and may be zero or negative."""

    shape: Shape
    strides: Shape
    offset: int = 0

    @staticmethod
    def dense(shape: Sequence[int]) -> Strided:
        return Strided(tuple(shape), dense_strides(shape))

    def __str__(self) -> str:
        return f"{list(self.strides)}+{self.offset}".replace(" ", "").removesuffix("+0")

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        pairs = zip(self.shape, self.strides, dense_strides(self.shape), strict=True)
        return self.size == 0 or all(size == 1 or stride == dense for size, stride, dense in pairs)

    @property
    def span(self) -> tuple[int, int]:
        """The lowest position that is touched, and one past the highest."""
        if self.size == 0:
            return 0, 0
        reaches = [(size - 1) * stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.offset + sum(r for r in reaches if r < 0), self.offset + sum(r for r in reaches if r > 0) + 1

    @property
    def memory_order(self) -> Shape:
        """The axes from the longest stride to the shortest."""
        axes = range(len(self.shape))
        return tuple(sorted(axes, key=lambda axis: (-abs(self.strides[axis]), self.shape[axis] == 1)))

    def transposed(self, order: Sequence[int]) -> Strided:
        return Strided(tuple(self.shape[a] for a in order), tuple(self.strides[a] for a in order), self.offset)

    def sliced(self, axis: int, start: int, count: int, step: int = 1) -> Strided:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * (step if count > 1 else 1)
        return Strided(tuple(shape), tuple(strides), self.offset + start * self.strides[axis])

    def broadcast(self, shape: Sequence[int]) -> Strided:
        extra = len(shape) - len(self.shape)
        kept = zip(self.shape, shape[extra:], self.strides, strict=True)
        strides = (0,) * extra + tuple(stride if size == wanted else 0 for size, wanted, stride in kept)
        return Strided(tuple(shape), strides, self.offset)

    def merged(self) -> Strided:
        """The same elements in the same order, on as few axes as possible."""
        axes: list[tuple[int, int]] = []
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size != 1 and axes and axes[-1][1] == size * stride:
                axes[-1] = (axes[-1][0] * size, stride)
            elif size != 1:
                axes.append((size, stride))
        return Strided(tuple(size for size, _ in axes), tuple(stride for _, stride in axes), self.offset)

    def reshaped(self, shape: Sequence[int]) -> Strided | None:
        return self.then(Strided.dense(shape))

    def then(self, outer: Strided) -> Strided | None:
        """The one view that equals `outer` taken of this view's elements, if there is one."""
        if outer.size == 0:
            return Strided.dense(outer.shape)
        inner = self.merged()
        places = dense_strides(inner.shape)

        def digits(position: int) -> list[int]:
            return [position // place % size for place, size in zip(places, inner.shape, strict=True)]

        def address(index: Sequence[int]) -> int:
            return sum(i * stride for i, stride in zip(index, inner.strides, strict=True))

        # Each outer axis moves the inner index by a fixed amount, as long as no inner axis overflows.
        first = digits(outer.offset)
        lowest, highest, strides = list(first), list(first), []
        for size, stride in zip(outer.shape, outer.strides, strict=True):
            if size == 1:  # any stride is right, but this one keeps the axis in its place in `memory_order`
                fitting = [stride // p * s for p, s in zip(places, inner.strides, strict=True) if abs(stride) >= p]
                strides.append(fitting[0] if fitting else stride)
                continue
            move = [after - before for before, after in zip(first, digits(outer.offset + stride), strict=True)]
            for axis, amount in enumerate(move):
                (highest if amount > 0 else lowest)[axis] += amount * (size - 1)
            strides.append(address(move))
        if min(lowest, default=0) < 0 or any(high >= size for high, size in zip(highest, inner.shape, strict=True)):
            return None
        return Strided(outer.shape, tuple(strides), inner.offset + address(first))
