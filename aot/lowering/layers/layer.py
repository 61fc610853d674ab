"""Convolution, matmul and pooling in one form: windows that slide over axes, and channels last."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from aot import ops
from aot.ir import Array, DType, Node, Shape
from aot.ir.expr import Expr, arg
from aot.ir.strided import Strided
from aot.ir.types import type_label
from aot.ir.window import Window
from aot.lowering.builder import Builder
from aot.lowering.labels import pool_name
from aot.lowering.program import Call, Limit, RowWise, Tensor
from aot.lowering.tensors import Operands, merged_axes, read_by_row, regrouped, row_wise, transposed
from aot.ops.reductions import accumulator_type

_MOST_TRACED_PIXELS = 2**22
"""Finding a safe overlap takes memory for each pixel, so larger layers declare none."""


@dataclass(frozen=True)
class Layer:
    """The operands are `x`, perhaps `w` and `bias`, the epilogue's `e1`, `e2`..., and `y`.

    All but `x` have the shape of `y`. `w` is each output's first weight, from which `taps` and `depth_step` lead on.
    """

    operands: Operands
    windows: tuple[Window, ...]
    """One for each axis but the last."""
    sums: DType
    epilogue: Expr
    kind: str = "dense"
    """Or `depthwise`, or a pooling's `max` or `add`."""
    taps: Shape = ()
    depth_step: int = 0
    fill: int = 0
    sparse: bool = False
    """Whether to list the inputs that are not zero, and multiply only those. For one pixel."""
    result: str = "y"
    """The C pointer to `y`."""
    varies: bool = False
    """Whether it has limits. What lies past those may be NaN, so its kernel must keep the pixels apart."""
    depth_limit: Limit | None = None
    """It is exact, where those of `y` may be passed."""
    tables: Operands = field(default_factory=dict)
    """Those in which the epilogue looks values up."""

    @property
    def x(self) -> Tensor:
        return self.operands["x"]

    @property
    def y(self) -> Tensor:
        return self.operands["y"]

    @cached_property
    def extras(self) -> list[str]:
        return [name for name in self.operands if name.startswith("e")]

    @property
    def channels(self) -> int:
        return self.y.shape[-1]

    @property
    def depth(self) -> int:
        """The input channels that one output channel reads."""
        return self.x.shape[-1] if self.kind == "dense" else 1

    @cached_property
    def reduction(self) -> int:
        return self.depth * math.prod(window.size for window in self.windows)

    @cached_property
    def pixels(self) -> int:
        return math.prod(self.y.shape[:-1])

    @property
    def macs(self) -> int:
        return self.pixels * self.channels * self.reduction

    @cached_property
    def groups(self) -> int:
        """How many sets of weights it has."""
        return math.prod(size for axis, size in enumerate(self.y.shape[:-1]) if self.has_own_weights(axis))

    @property
    def is_finished(self) -> bool:
        """Whether no epilogue is left, and each pixel's results follow each other."""
        return self.epilogue.op == "arg" and self.epilogue.value == 0 and self.y.has_dense_rows

    @cached_property
    def is_unbiased(self) -> bool:
        bias = self.constant("bias")
        return bias is not None and not bias.any()

    def has_own_weights(self, axis: int) -> bool:
        """Whether the weights change along an axis, as they do for groups and for batches of matrices."""
        tensors = [self.operands[name] for name in ("w", "bias") if name in self.operands]
        return self.y.shape[axis] > 1 and any(tensor.strides[axis] for tensor in tensors)

    def constant(self, name: str) -> Array | None:
        """The bias as [*axes, channels], or the weights as [*axes, *taps, depth, channels].

        Axes along which they do not change have size 1.
        """
        tensor = self.operands[name]
        data = tensor.buffer.data
        if data is None or tensor.moves or (name == "w" and self.depth_limit):
            return None
        axes = [size if self.has_own_weights(axis) else 1 for axis, size in enumerate(self.y.shape[:-1])]
        inner, steps = [*(window.size for window in self.windows), self.depth], [*self.taps, self.depth_step]
        shape = [*axes, *inner * (name == "w"), self.channels]
        strides = [step * data.itemsize for step in (*tensor.strides[:-1], *steps * (name == "w"), tensor.strides[-1])]
        bits = data.view(f"u{data.itemsize}")[tensor.layout.offset :]
        return np.lib.stride_tricks.as_strided(bits, shape, strides, writeable=False).view(data.dtype)

    def with_epilogue(self, epilogue: Expr) -> Layer:
        """Drops the operands that it does not use."""
        used = sorted({term.value for term in epilogue.terms() if term.op == "arg"} | {0})
        dropped = {name for position, name in enumerate(self.extras, 1) if position not in used}
        renumbered = epilogue.transform(lambda e: arg(used.index(e.value), e.dtype) if e.op == "arg" else None)
        return replace(self, epilogue=renumbered, operands={k: v for k, v in self.operands.items() if k not in dropped})

    def transposed(self) -> Layer:
        """With its last two axes of pixels swapped."""
        *outer, rows, columns = range(len(self.windows))
        order = [*outer, columns, rows]
        return replace(
            self,
            operands=transposed(self.operands, [*order, len(order)]),
            windows=tuple(self.windows[axis] for axis in order),
            taps=tuple(self.taps[axis] for axis in order),
        )

    def simplified(self, *, by_rows: bool = False) -> Layer:
        """The same work on as few axes as possible. The last axis before the channels is the one to tile.

        With `by_rows`, axes 0 and 1 stay as they are.
        """
        fixed = [[0], [1]] if by_rows else []
        free = range(len(fixed), len(self.windows))
        x, windows = self.x.layout, list(self.windows)
        for axis in free:
            if windows[axis].size == 1 and not windows[axis].is_padded:
                x, windows[axis] = x.sliced(axis, 0, self.y.shape[axis], windows[axis].stride), Window()
        operands = {**self.operands, "x": self.x.seen_as(x)}
        groups: list[list[int]] = []
        for pointwise, run in itertools.groupby(free, lambda axis: windows[axis].is_pointwise):
            axes = list(run)
            groups += merged_axes(operands, axes) if pointwise else [[axis] for axis in axes]
        long = [group for group in groups if self.y.shape[group[0]] > 1 and not self.has_own_weights(group[0])]
        shared = [group for group in groups if not self.has_own_weights(group[0])]
        columns = long[-1] if long else shared[-1] if shared else []
        groups = [*fixed, *(group for group in groups if group is not columns), columns]
        return replace(
            self,
            operands=regrouped(operands, [*groups, [len(windows)]]),
            windows=tuple(windows[group[0]] if group else Window() for group in groups),
            taps=tuple(self.taps[group[0]] if group and self.taps else 0 for group in groups),
        )

    def row_wise(self, extras: Sequence[str], build: Callable[[Operands], Call]) -> RowWise | None:
        """A call's `row_wise`, given the epilogue's operands that it reads and how to make it for some rows."""
        if len(self.windows) < 2 or self.has_own_weights(1) or not self.x.strides[1]:
            return None
        return row_wise(self.operands, {"x": self.windows[1], **read_by_row(self.operands, extras)}, build)

    def overlap_distances(self, pixels: int) -> dict[str, int]:
        """A call's `overlap_distances`, if it goes through the pixels in order and has at most this many under way."""
        x, y = self.x, self.y
        readers = sum(tensor.buffer is x.buffer for tensor in self.operands.values())
        may_alias = x.dtype == y.dtype or 1 in (x.dtype.itemsize, y.dtype.itemsize)
        if readers > 1 or not may_alias or not y.layout.is_contiguous or min(x.strides) < 0 or not x.layout.size:
            return {}
        if self.pixels > _MOST_TRACED_PIXELS:
            return {}
        lowest = np.zeros((), np.int64)
        for window, size, stride in zip(self.windows, y.shape, x.strides, strict=False):
            sources = np.maximum(np.arange(size) * window.stride - window.before, 0)
            lowest = np.add.outer(lowest, sources * stride * x.dtype.itemsize)
        still_needed = np.minimum.accumulate(lowest.reshape(-1)[::-1])[::-1]
        written = np.minimum(np.arange(self.pixels) + pixels, self.pixels) * self.channels * y.dtype.itemsize
        return {"x": int((written - still_needed).max())}


def layer_of(builder: Builder, node: ops.Product | ops.Pool, x: Tensor, y: Tensor) -> Layer:
    """The layer of a `conv`, `matmul` or `pool` that reads `x` and writes `y`."""
    extras = {f"e{k}": builder.read(v).broadcast(y.shape) for k, v in enumerate(node.extras, 1)}
    sums = accumulator_type(node.kind, x.dtype) if isinstance(node, ops.Pool) else node.inputs[2].dtype
    epilogue = arg(0, sums) if node.epilogue is None else node.epilogue
    if isinstance(node, ops.Pool):
        return Layer({"x": x, **extras, "y": y}, _windows(node), sums, epilogue, node.kind)

    w, bias = _with_dense_outputs(builder, node), builder.read(node.inputs[2])
    is_uniform = bias.strides[-1] == 0
    bias = (bias if is_uniform else builder.rows(node.inputs[2])).broadcast(y.shape)
    if not isinstance(node, ops.Conv):
        batch = w.layout.broadcast((*y.shape[:-2], *w.shape[-2:])).strides[:-2]
        first = w.seen_as(Strided(y.shape, (*batch, 0, w.strides[-1]), w.layout.offset))
        operands = {"x": x.broadcast((*y.shape[:-1], x.shape[-1])), "w": first, "bias": bias, **extras, "y": y}
        axes = len(y.shape) - 1
        return Layer(operands, _windows(node), sums, epilogue, "dense", (0,) * axes, w.strides[-2])

    first = w.seen_as(Strided(y.shape, (0,) * (len(y.shape) - 1) + w.strides[:1], w.layout.offset))
    operands = {"x": x, "w": first, "bias": bias, **extras, "y": y}
    windows, taps, groups = _windows(node), (0, *w.strides[1:-1]), node.groups
    fill = node.fill if any(window.is_padded for window in windows) else 0
    if groups > 1 and is_depthwise(node):
        return Layer(operands, windows, sums, epilogue, "depthwise", taps, 0, fill)
    if groups > 1:
        operands = {name: _in_groups(tensor, groups) for name, tensor in operands.items()}
        windows, taps = (*windows, Window()), (*taps, 0)
    return Layer(operands, windows, sums, epilogue, "dense", taps, w.strides[-1], fill)


def _windows(node: ops.Product | ops.Pool) -> tuple[Window, ...]:
    """From the axis mapping, which so also says what rows a rolling buffer must hold."""
    followed = ((node.follows(axis) or {}).get(0) for axis in range(node.output.rank - 1))
    return tuple(along.window if along else Window() for along in followed)


def layer_label(layer: Layer, node: Node) -> str:
    """For its kernel, as in `conv3x3_f32`."""
    name = pool_name(node) if isinstance(node, ops.Pool) else "depthwise" if is_depthwise(node) else node.op
    taps = "x".join(str(window.size) for window in layer.windows[1 : len(layer.x.shape) - 1])
    return f"{name}{taps if name != 'matmul' else ''}_{type_label(layer.x.dtype)}"


def is_depthwise(node: Node) -> bool:
    return isinstance(node, ops.Conv) and 1 < node.groups == node.inputs[0].shape[-1] == node.output.shape[-1]


def _with_dense_outputs(builder: Builder, node: Node) -> Tensor:
    """Weights that come at run time are read where they lie, if their output channels are neighbours there."""
    w = builder.read(node.inputs[1])
    if w.buffer.kind == "constant" and not w.moves and node not in builder.demands.stops:
        return w
    if isinstance(node, ops.MatMul):
        return builder.rows(node.inputs[1])
    rank = len(w.shape)
    outputs_last = w.seen_as(w.layout.transposed([*range(1, rank), 0]))
    if not outputs_last.has_dense_rows:
        outputs_last = builder.copied(outputs_last)
    return outputs_last.seen_as(outputs_last.layout.transposed([rank - 1, *range(rank - 1)]))


def _in_groups(tensor: Tensor, groups: int) -> Tensor:
    (*axes, channels), (*strides, step) = tensor.shape, tensor.strides
    each = channels // groups
    return tensor.seen_as(Strided((*axes, groups, each), (*strides, each * step, step), tensor.layout.offset))
