"""Operators that only rearrange or describe a tensor."""

import math
from collections.abc import Sequence

from aot import ops
from aot.frontend.common.values import AnyTensor, Item, true_shape
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.ir.types import I64


@operator("Identity", structured=True)
def _identity(node: OnnxNode, x: Item) -> Item:
    return x


@operator("Shape", structured=True)
def _shape(node: OnnxNode, x: AnyTensor) -> Value:
    return ops.slice_axis(true_shape(x), 0, node.get("start"), node.get("end"))


@operator("Size")
def _size(node: OnnxNode, x: Value) -> Value:
    return constant(x.size, I64)


@operator("Reshape")
def _reshape(node: OnnxNode, x: Value, shape: Value) -> Value:
    sizes = node.integers(shape, "the shape")
    copied = [] if node.get("allowzero") else [axis for axis, size in enumerate(sizes) if size == 0]
    ops.require(all(axis < x.rank for axis in copied), f"the shape {sizes} copies an axis that {x.type} does not have")
    ops.require(min(sizes, default=0) >= -1 and sizes.count(-1) < 2, f"cannot reshape {x.type} to {sizes}")
    if -1 in sizes:  # from the axes that are not copied, as a copied one may be empty
        total, part = (math.prod(n for axis, n in enumerate(each) if axis not in copied) for each in (x.shape, sizes))
        ops.require(part and total % part == 0, f"cannot reshape {x.type} to {sizes}")
        sizes[sizes.index(-1)] = total // -part
    return ops.reshape(x, [x.shape[axis] if axis in copied else size for axis, size in enumerate(sizes)])


def as_matrix(x: Value, axis: int) -> Value:
    return ops.reshape(x, (math.prod(x.shape[:axis]), math.prod(x.shape[axis:])))


@operator("Flatten")
def _flatten(node: OnnxNode, x: Value) -> Value:
    return as_matrix(x, x.rank if node["axis"] == x.rank else node.axis(node["axis"], x.rank))


def without_axes(x: Value, axes: Sequence[int]) -> Value:
    ops.require(all(x.shape[axis] == 1 for axis in axes), f"the axes {list(axes)} of {x.type} are not all of size 1")
    return ops.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in axes])


def with_axes(x: Value, axes: Sequence[int]) -> Value:
    sizes = iter(x.shape)
    return ops.reshape(x, [1 if axis in axes else next(sizes) for axis in range(x.rank + len(axes))])


@operator("Squeeze")
def _squeeze(node: OnnxNode, x: Value, axes: Value | None = None) -> Value:
    listed = sorted({node.axis(axis, x.rank) for axis in node.listed("axes", axes) or ()})
    return without_axes(x, listed or [k for k in range(x.rank) if x.shape[k] == 1])


@operator("Unsqueeze")
def _unsqueeze(node: OnnxNode, x: Value, axes: Value | None = None) -> Value:
    listed = node.integers(axes, "axes") if axes else node["axes"]
    return with_axes(x, node.axes(listed, x.rank + len(listed)))


@operator("Transpose")
def _transpose(node: OnnxNode, x: Value) -> Value:
    return ops.transpose(x, node.get("perm") or range(x.rank)[::-1])


@operator("Expand")
def _expand(node: OnnxNode, x: Value, shape: Value) -> Value:
    return ops.broadcast(x, ops.broadcast_shape(x.shape, tuple(node.integers(shape, "the shape"))))


@operator("Tile")
def _tile(node: OnnxNode, x: Value, repeats: Value) -> Value:
    counts = node.integers(repeats, "repeats")
    ops.require(len(counts) == x.rank and min(counts, default=0) >= 0, f"cannot repeat {x.type} by {counts}")
    pairs = list(zip(counts, x.shape, strict=True))
    tiled = ops.broadcast(with_axes(x, range(0, 2 * x.rank, 2)), [size for pair in pairs for size in pair])
    return ops.reshape(tiled, [count * size for count, size in pairs])


def _block_size(node: OnnxNode, x: Value) -> int:
    size: int = node["blocksize"]
    ops.require(x.rank == 4 and size > 0, f"blocks of {size} do not fit {x.type}")
    return size


@operator("DepthToSpace")
def _depth_to_space(node: OnnxNode, x: Value) -> Value:
    block = _block_size(node, x)
    (n, c, h, w), depth = x.shape, x.shape[1] // block**2
    ops.require(c % block**2 == 0, f"{c} channels do not make blocks of {block} by {block}")
    if node.choice("mode", ("DCR", "CRD"), "DCR") == "DCR":
        blocks = ops.transpose(ops.reshape(x, (n, block, block, depth, h, w)), (0, 3, 4, 1, 5, 2))
    else:
        blocks = ops.transpose(ops.reshape(x, (n, depth, block, block, h, w)), (0, 1, 4, 2, 5, 3))
    return ops.reshape(blocks, (n, depth, h * block, w * block))


@operator("SpaceToDepth")
def _space_to_depth(node: OnnxNode, x: Value) -> Value:
    block, (n, c, h, w) = _block_size(node, x), x.shape
    blocks = ops.reshape(x, (n, c, h // block, block, w // block, block))
    order = (0, 3, 5, 1, 2, 4) if node.choice("mode", ("DCR", "CRD"), "DCR") == "DCR" else (0, 1, 3, 5, 2, 4)
    return ops.reshape(ops.transpose(blocks, order), (n, c * block**2, h // block, w // block))
