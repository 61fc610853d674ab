"""Makes tensors, and sees several of one shape through fewer axes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from aot.ir import Array, DType
from aot.ir.strided import Strided
from aot.ir.window import Window
from aot.lowering.program import Buffer, Call, RowWise, Tensor
from aot.targets import Target

Operands = dict[str, Tensor]


def scratch_tensor(dtype: DType, shape: Sequence[int], target: Target, name: str = "") -> Tensor:
    size = math.prod(shape) * dtype.itemsize
    align = max(dtype.itemsize, 4 if target.is_microcontroller or size < target.align else target.align)
    return Tensor(Buffer(size, align=align, name=name), dtype, Strided.dense(shape))


def constant_tensor(data: Array, align: int = 1, name: str = "") -> Tensor:
    """An axis along which the array only repeats itself in memory is stored once."""
    stored = data[tuple(slice(None) if stride else slice(1) for stride in data.strides)] if data.ndim else data
    flat = np.ascontiguousarray(stored).reshape(-1)
    buffer = Buffer(flat.nbytes, "constant", max(align, flat.itemsize), data=flat, name=name)
    return Tensor(buffer, data.dtype, Strided.dense(stored.shape).broadcast(data.shape))


def transposed(operands: Mapping[str, Tensor], order: Sequence[int]) -> Operands:
    def transpose(tensor: Tensor) -> Tensor:
        limits = {order.index(axis): limit for axis, limit in tensor.limits.items()}
        return replace(tensor, layout=tensor.layout.transposed(order), limits=limits)

    return {name: transpose(tensor) for name, tensor in operands.items()}


def merged_axes(operands: Mapping[str, Tensor], axes: Sequence[int]) -> list[list[int]]:
    """Groups neighbouring axes that every operand can walk as one, leaving out those of size 1.

    An axis that has a limit starts a group.
    """
    tensors = list(operands.values())
    shape = tensors[0].shape
    groups: list[list[int]] = []
    for axis in axes:
        is_limited = any(axis in tensor.limits for tensor in tensors)
        if shape[axis] == 1 and not is_limited:
            continue
        follows = groups and all(t.strides[groups[-1][-1]] == shape[axis] * t.strides[axis] for t in tensors)
        if follows and not is_limited:
            groups[-1].append(axis)
        else:
            groups.append([axis])
    return groups


def regrouped(operands: Mapping[str, Tensor], groups: Sequence[Sequence[int]]) -> Operands:
    """An axis for each group. An empty group is an axis of size 1."""

    def regroup(tensor: Tensor) -> Tensor:
        shape = tuple(math.prod(tensor.shape[axis] for axis in group) for group in groups)
        strides = tuple(tensor.strides[group[-1]] if group else 1 for group in groups)
        limits = {
            position: replace(limit, factor=limit.factor * math.prod(tensor.shape[axis] for axis in group[1:]))
            for position, group in enumerate(groups)
            if group and (limit := tensor.limit(group[0]))
        }
        return replace(tensor, layout=Strided(shape, strides, tensor.layout.offset), limits=limits)

    return {name: regroup(tensor) for name, tensor in operands.items()}


def overwritable(operands: Mapping[str, Tensor], names: Sequence[str]) -> tuple[str, ...]:
    """Of operands that are read only at the element being written, those that may share their place with `y`."""
    y = operands["y"]

    def qualifies(tensor: Tensor) -> bool:
        aligned = tensor.dtype.itemsize == y.dtype.itemsize and tensor.walks_like(y)
        sharers = (name for name, other in operands.items() if other.buffer is tensor.buffer)
        return aligned and all(name in names and operands[name].coincides_with(tensor) for name in sharers)

    return tuple(name for name in names if operands[name].buffer.kind != "constant" and qualifies(operands[name]))


def row_wise(operands: Operands, reads: Mapping[str, Window], build: Callable[[Operands], Call]) -> RowWise | None:
    """Offers a call a few rows at a time. `build` makes the call that takes rows, given operands with rings."""
    shape = operands["y"].shape
    if len(shape) < 3 or shape[0] != 1 or shape[1] == 1:
        return None

    def call(rings: Mapping[str, int]) -> Call:
        return build({name: replace(tensor, ring=rings.get(name)) for name, tensor in operands.items()})

    return RowWise(shape[1], reads, call)


def read_by_row(operands: Mapping[str, Tensor], names: Sequence[str]) -> dict[str, Window]:
    """Of operands that are broadcast to the result, those that have a row for each of its rows."""
    return {name: Window() for name in names if len(operands[name].shape) > 1 and operands[name].strides[1]}
