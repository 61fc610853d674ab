"""`conv`, `matmul` and `pool`. Images are channels-last: [batch, *space, channels].

Products are summed in the bias's type. That is the type of both operands, except that 8- and 16-bit integers
sum in int32, and that float32 activations may have int8, int4, float16 or bfloat16 weights.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from aot.ir import Array, Node, Shape, TensorType, Value, constant
from aot.ir.types import F32, I32
from aot.ir.window import Window, image_padding, unpadded
from aot.ops.axes import Along, AxisMap, same_axis
from aot.ops.core import require
from aot.ops.elementwise import WithEpilogue, broadcast_shape
from aot.ops.movement import pad
from aot.ops.reductions import accumulator_type
from aot.ops.views import with_rank


def _no_bias(x: Value, channels: int) -> Value:
    return constant(np.zeros(channels, accumulator_type("add", x.dtype)))


def _check_types(x: Value, weights: Value, bias: Value, channels: int) -> None:
    total = accumulator_type("add", x.dtype)
    narrow_weights = x.dtype == F32 and weights.dtype.name in ("int8", "int4", "float16", "bfloat16")
    integers = total == I32 == accumulator_type("add", weights.dtype)
    require(x.dtype == weights.dtype or narrow_weights or integers, "the operands differ in type")
    require(bias.type == TensorType(total, (channels,)), f"the bias must be {TensorType(total, (channels,))}")


def _slide(x: Value, windows: Sequence[Window]) -> Shape:
    require(windows and len(windows) == x.rank - 2, f"a window of {len(windows)} axes does not fit the input")
    for window, size in zip(windows, x.shape[1:], strict=False):
        require(min(window.size, window.stride, window.dilation) > 0, "sizes, strides and dilations must be positive")
        require(min(window.before, window.after) >= 0, "padding must not be negative")
        require(window.outputs(size) > 0, f"a window that spans {window.reach} does not fit a padded axis of {size}")
    return (x.shape[0], *(window.outputs(size) for window, size in zip(windows, x.shape[1:], strict=False)))


def _follows_image(windows: Sequence[Window], axis: int) -> AxisMap:
    """Only the spatial axes have windows."""
    return {0: Along(axis, windows[axis - 1]) if 0 < axis <= len(windows) else Along(axis)}


def _changed(own: Sequence[Window], windows: Mapping[int, Window]) -> tuple[Window, ...]:
    return tuple(windows.get(axis, window) for axis, window in enumerate(own, 1))


@dataclass(frozen=True, eq=False)
class Product(WithEpilogue):
    """Sums of products of (x, weights, bias). Only a `Conv` can have several groups, or padding to fill."""

    main_count = 3
    groups = 1
    fill = 0

    @property
    def depth(self) -> int:
        """How many products make one result."""
        return self.inputs[1].shape[-2]

    @property
    def multiply_adds(self) -> int:
        return self.output.size * self.depth

    @property
    def is_padded(self) -> bool:
        return False

    def along_outputs(self, numbers: Array) -> Array:
        """Lines one number for each output channel up with the weights."""
        return numbers


def conv(
    x: Value, weights: Value, bias: Value | None, windows: Sequence[Window], groups: int = 1, fill: int = 0
) -> Value:
    """Weights are [outputs, *taps, inputs / groups]. Padding holds `fill`, which only integers may set."""
    inputs = (x, weights, bias or _no_bias(x, weights.shape[0]))
    return Conv(inputs, windows=tuple(windows), groups=groups, fill=fill).output


@dataclass(frozen=True, eq=False)
class Conv(Product):
    op = "conv"
    windows: tuple[Window, ...]
    groups: int = 1
    fill: int = 0

    @property
    def depth(self) -> int:
        return math.prod(self.inputs[1].shape[1:])

    @property
    def is_padded(self) -> bool:
        return any(window.is_padded for window in self.windows)

    def along_outputs(self, numbers: Array) -> Array:
        return numbers.reshape(-1, *(1,) * (self.inputs[1].rank - 1))

    def with_pad_apart(self, fill: Value | int) -> "Conv":
        """The same convolution without padding, after a `pad` that adds it."""
        x = pad(self.inputs[0], image_padding(self.windows), fill)
        return replace(self, inputs=(x, *self.inputs[1:]), windows=unpadded(self.windows), fill=0)

    def shape_rule(self) -> TensorType:
        (x, weights, bias), windows, groups = self.inputs[:3], self.windows, self.groups
        space = _slide(x, windows)
        require(weights.shape[1:-1] == tuple(window.size for window in windows), "the weights do not fit the window")
        require(groups > 0 and weights.shape[0] % groups == 0, f"the output channels do not make {groups} groups")
        wanted = weights.shape[-1] * groups
        require(x.shape[-1] == wanted, f"the input has {x.shape[-1]} channels, but the weights take {wanted}")
        require(self.fill == 0 or bias.dtype == I32, "only integer convolutions take a fill")
        _check_types(x, weights, bias, weights.shape[0])
        return self.after_epilogue(TensorType(bias.dtype, (*space, weights.shape[0])))

    def follows(self, axis: int) -> AxisMap | None:
        extras = same_axis(self, axis, but=range(self.main_count))
        image = _follows_image(self.windows, axis)
        if axis <= len(self.windows):
            return image | extras
        filters = {1: Along(0), 2: Along(0)}
        if self.groups == 1:
            return filters | extras
        depthwise = self.groups == self.inputs[0].shape[-1] == self.output.shape[-1]
        return image | filters | extras if depthwise else None

    def resized(self, inputs: Sequence[Value], windows: Mapping[int, Window]) -> Node:
        groups = 1 if self.groups == 1 else inputs[0].shape[-1] // inputs[1].shape[-1]
        return replace(self, inputs=tuple(inputs), windows=_changed(self.windows, windows), groups=groups)


def matmul(x: Value, weights: Value, bias: Value | None = None) -> Value:
    """[..., M, K] by [..., K, N], plus a bias of [N]. The leading axes broadcast."""
    rank = max(x.rank, weights.rank)
    require(min(x.rank, weights.rank) >= 2, f"cannot multiply {x.type} by {weights.type} as matrices")
    inputs = (with_rank(x, rank), with_rank(weights, rank), bias or _no_bias(x, weights.shape[-1]))
    return MatMul(inputs).output


@dataclass(frozen=True, eq=False)
class MatMul(Product):
    op = "matmul"

    def shape_rule(self) -> TensorType:
        x, weights, bias = self.inputs[:3]
        require(x.rank == weights.rank >= 2, "the operands must be matrices of one rank")
        require(x.shape[-1] == weights.shape[-2], f"the inner sizes {x.shape[-1]} and {weights.shape[-2]} differ")
        _check_types(x, weights, bias, weights.shape[-1])
        batch = broadcast_shape(x.shape[:-2], weights.shape[:-2])
        return self.after_epilogue(TensorType(bias.dtype, (*batch, x.shape[-2], weights.shape[-1])))

    def follows(self, axis: int) -> AxisMap:
        rows = self.output.rank - 2
        if axis < rows:
            return same_axis(self, axis)
        if axis == rows:
            return same_axis(self, axis, but=[1])
        return same_axis(self, axis, but=[0]) | {2: Along(0)}


def pool(x: Value, kind: str, windows: Sequence[Window]) -> Value:
    """The `max` or `add` of each window. Padding takes no part, and an average divides afterwards."""
    return Pool((x,), kind=kind, windows=tuple(windows)).output


@dataclass(frozen=True, eq=False)
class Pool(WithEpilogue):
    op = "pool"
    kind: str
    windows: tuple[Window, ...]

    def shape_rule(self) -> TensorType:
        x, kind = self.inputs[0], self.kind
        require(kind in ("max", "add"), f"unknown pooling {kind}")
        shape = (*_slide(x, self.windows), x.shape[-1])
        return self.after_epilogue(TensorType(accumulator_type(kind, x.dtype), shape))

    def follows(self, axis: int) -> AxisMap:
        return same_axis(self, axis) | _follows_image(self.windows, axis)

    def resized(self, inputs: Sequence[Value], windows: Mapping[int, Window]) -> Node:
        return replace(self, inputs=tuple(inputs), windows=_changed(self.windows, windows))
