"""Grows a graph, or a region, in which each step takes and gives tensors of one type, so that any can follow any."""

from contextlib import suppress

import numpy as np

from aot import ops
from aot.ir import TensorType, constant, placeholder
from aot.ir.types import integer_range, is_float
from fuzz.builder import Dice, MisfitError, need

_DEEPEST = 2


class Scope(Dice):
    def __init__(self, random, odds, values, extents, depth=0):
        """`odds` has each step's chance. `extents` are sizes at run time, which need not fit any axis."""
        super().__init__(random)
        self.odds, self.values, self.extents, self.depth = odds, list(values), list(extents), depth
        self.inputs = (*values, *extents)
        self.dtype, self.shape = values[0].dtype, values[0].shape

    def grow(self, count):
        wanted = len(self.values) + count
        while len(self.values) < wanted:
            with suppress(MisfitError):
                self.values.append(self.after_a_step(self.value()))
        return self

    def after_a_step(self, x):
        y = list(self.odds)[self.random.choice(len(self.odds), p=list(self.odds.values()))](self, x)
        assert y.type == x.type
        return y

    def region(self, count, shape=None):
        """A scope whose inputs are `count` tensors and then the extents."""
        need(self.depth < _DEEPEST)
        values = [placeholder(self.dtype, shape or self.shape) for _ in range(count)]
        extents = [placeholder(x.dtype, ()) for x in self.extents]
        return Scope(self.random, self.odds, values, extents, self.depth + 1)

    def value(self):
        """Often the latest, so that chains are long and buffers die early."""
        return self.values[-1] if self.chance(0.5) else self.choice(self.values)

    def partner(self):
        """A tensor that broadcasts to the others."""
        x = self.value() if self.chance(0.85) else self.constant(self.shape)
        return ops.slice_axis(x, self.axis(), 0, 1) if self.chance(0.15) else x

    def axis(self):
        return self.integer(0, len(self.shape) - 1)

    def axes(self):
        return tuple(sorted({self.axis() for _ in range(self.integer(1, 2))}))

    def extent(self):
        return self.choice(self.extents)

    def constant(self, shape, dtype=None):
        return constant(data(self.random, TensorType(dtype or self.dtype, tuple(shape))))


def data(random, tensor_type):
    """Integers fill their type, so that arithmetic on them wraps."""
    dtype, shape = tensor_type.dtype, tensor_type.shape
    if is_float(dtype):
        return np.asarray(random.standard_normal(shape), dtype)
    return np.asarray(random.integers(*integer_range(dtype), shape, dtype, endpoint=True))
