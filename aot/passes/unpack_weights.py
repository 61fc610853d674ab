"""Dequantises weights that have a scale for each block of rows a panel at a time, and never the whole matrix."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from aot import ops
from aot.ir import Array, Graph, Value, constant
from aot.ir.expr import Expr
from aot.ir.types import F32, I32, U8
from aot.passes.goal import Goal
from aot.passes.layouts import source
from aot.passes.panels import in_panels, product_by_panels
from aot.passes.quantization.operands import Quantized, integers_behind, subexpression
from aot.passes.quantization.weight_only import SHORTEST_BLOCK, block_size
from aot.passes.rewrite import Uses, rewrite
from aot.reference import elements
from aot.targets import Target


def unpack_weights(graph: Graph, goal: Goal, threads: int) -> Graph:
    if not goal.unpacks_panels:
        return graph

    def rule(node: ops.MatMul, uses: Uses) -> Value | None:
        weights = node.inputs[1]
        depth, columns = weights.shape[-2:]
        if not weights.static or weights.dtype != F32 or weights.size != depth * columns or not node.output.size:
            return None
        matrix = _BlockedMatrix.of(_quantized(weights))
        width = min(_panel_width(depth, goal.target) * threads, columns)
        return product_by_panels(node, matrix.stored(width), width, matrix.unpacked) if matrix else None

    return rewrite(graph, rule, ops.MatMul)


def _panel_width(depth: int, target: Target) -> int:
    """That of a good register tile, and narrower where a panel would take much of the cache."""
    wide = 4 * target.float_lanes
    return wide if depth * wide * F32.itemsize <= (target.cache or 0) // 4 else wide // 2


def _quantized(weights: Value) -> Quantized | None:
    """By now a `dequantize` decodes its narrow operands itself, so they are computed here."""
    base, layout = source(weights)
    if base is not weights:
        inner = _quantized(base)
        return inner and integers_behind(ops.view(inner.real(), layout))
    node = weights.made_by(ops.Map)
    if not node or node.expr.op != "dequantize":
        return None
    integers, scale, zero_point = (subexpression(node, term) for term in node.expr.args)
    return Quantized(ops.broadcast(integers, weights.shape), scale, zero_point)


@dataclass(frozen=True)
class _BlockedMatrix:
    """Stands for (codes + least - zero_point) * scale."""

    codes: Array
    """uint8 of [depth, columns]."""
    least: int
    scale: Array
    """[blocks, columns], as is the zero point unless it is one number."""
    zero_point: Array
    block: int
    has_nibbles: bool
    """Whether a byte stores the codes of two neighbouring rows."""

    @staticmethod
    def of(weights: Quantized | None) -> _BlockedMatrix | None:
        if weights is None or weights.integers.dtype.itemsize > 1:
            return None
        integers, scale, zero_point = map(elements, (weights.integers, weights.scale, weights.zero_point))
        if (block := block_size(scale, zero_point)) < SHORTEST_BLOCK:
            return None

        def as_matrix(part: Array) -> Array:
            return np.broadcast_to(part, integers.shape).reshape(integers.shape[-2:])

        least = int(integers.min())
        codes = (as_matrix(integers).astype(np.int16) - least).astype(U8)
        zero_point = zero_point.reshape(()) if zero_point.size == 1 else as_matrix(zero_point)[::block]
        has_nibbles = block % 2 == 0 and int(codes.max()) < 16
        return _BlockedMatrix(codes, least, as_matrix(scale)[::block], zero_point, block, has_nibbles)

    def stored(self, width: int) -> list[Value]:
        codes = np.pad(self.codes, [(0, -len(self.codes) % self.block), (0, 0)])
        if self.has_nibbles:
            codes = codes[0::2] | codes[1::2] << 4
        return [in_panels(part, width) for part in (codes, self.scale, self.zero_point) if part.ndim]

    def unpacked(self, *panels: Value) -> Value:
        """From one panel of each that is `stored`."""

        def weight(shift: Expr, byte: Expr, scale: Expr, zero_point: Expr | None = None) -> Expr:
            code = byte.cast(I32) >> shift & 15 if self.has_nibbles else byte.cast(I32)
            zero = int(self.zero_point) - self.least if zero_point is None else zero_point.cast(I32) - self.least
            return (code - zero).cast(F32) * scale

        depth, columns = len(self.codes), panels[0].shape[-1]
        shifts = constant(np.reshape([0, 4] if self.has_nibbles else [0], (1, 1, -1, 1)), I32)
        by_block = (ops.reshape(panel, (len(self.scale), -1, 1, columns)) for panel in panels)
        return ops.slice_axis(ops.reshape(ops.compute(weight, shifts, *by_block), (-1, columns)), 0, 0, depth)
