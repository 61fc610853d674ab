"""Sees a `map` from the primitive that makes one of its operands."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.ir import Node, Shape, Value, constant
from aot.ir.strided import Strided
from aot.passes.layouts import (
    compact,
    composed_view,
    inverse,
    is_permutation,
    reshaped,
    sole_source,
    source,
    transposed,
)
from aot.passes.rewrite import Uses

_SMALL = 256


@dataclass(frozen=True)
class Producer:
    """A primitive that can take an epilogue, and that only the map reads, each element once."""

    node: ops.WithEpilogue
    layout: Strided

    @staticmethod
    def of(reader: Node, position: int, uses: Uses) -> Producer | None:
        operand = reader.inputs[position]
        found = sole_source(operand, uses) if operand.shape == reader.output.shape and operand.size else None
        node = found and found[0].made_by(ops.WithEpilogue)
        return Producer(node, found[1]) if found and node and is_permutation(found[1], node.output.size) else None

    def aligned(self, x: Value) -> Value | None:
        """Another operand of the map, lined up with the primitive's result, if that needs no further copy."""
        order, shape = self.layout.memory_order, self.node.output.shape
        base, own = source(x)
        layout = own.broadcast(self.layout.shape).transposed(order).reshaped(shape)
        if layout is not None:
            sizes = tuple(size if stride else 1 for size, stride in zip(shape, layout.strides, strict=True))
            return composed_view(base, Strided(sizes, layout.strides, layout.offset))
        if x.data is None:
            return None
        data = compact(np.broadcast_to(x.data, self.layout.shape).transpose(order).reshape(shape))
        return constant(data) if data.size <= max(x.size, shape[-1], _SMALL) else None

    def restored(self, result: Value) -> Value:
        """What replaces the map, given what replaces the primitive."""
        order = self.layout.memory_order
        ordered: Shape = self.layout.transposed(order).shape
        return transposed(reshaped(result, ordered), inverse(order))
