"""Element types, and the elements of constant tensors: plain, packed or sparse."""

import math

import ml_dtypes
import numpy as np

from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.tflite.records import Sparsity, TensorRecord
from aot.ir import Array, DType, TensorType
from aot.ir.types import BOOL, I8
from aot.rounding import ceil_div

_PLAIN = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"
_TYPES: dict[str, DType] = {name: np.dtype(name) for name in _PLAIN.split()} | {
    "bfloat16": np.dtype(ml_dtypes.bfloat16)
}
_PACKED_BITS = {"int4": 4, "uint4": 4, "int2": 2}
"""Constants of these types are held as int8."""


def element_type(tensor: TensorRecord) -> DType:
    if tensor.type_name in _PACKED_BITS and (tensor.data is not None):
        return I8
    if tensor.type_name not in _TYPES:
        raise CompileError(f"the tensor {tensor.name!r} holds {tensor.type_name}, which aotc does not compute with")
    return _TYPES[tensor.type_name]


def tensor_data(tensor: TensorRecord) -> Array:
    limits.check_type(TensorType(element_type(tensor), tensor.shape), f"the tensor {tensor.name!r}")
    if tensor.sparsity is None:
        return _stored(tensor, math.prod(tensor.shape)).reshape(tensor.shape)
    places = _sparse_places(tensor, tensor.sparsity)
    dense = np.zeros(tensor.shape, element_type(tensor))
    dense[places] = _stored(tensor, places[0].size)
    return dense


def _damaged(tensor: TensorRecord, problem: str) -> CompileError:
    return CompileError(f"the tensor {tensor.name!r} is damaged: {problem}; convert or download the model again")


def _stored(tensor: TensorRecord, count: int) -> Array:
    dtype, data = element_type(tensor), np.zeros(0, np.uint8) if tensor.data is None else tensor.data
    bits = _PACKED_BITS.get(tensor.type_name, 8 * dtype.itemsize)
    size = ceil_div(count * bits, 8)
    if data.size < size:
        raise _damaged(tensor, f"it needs {size:,} bytes, and has {data.size:,}")
    if bits >= 8:
        return data[:size] != 0 if dtype == BOOL else data[:size].copy().view(dtype)  # the file may not align them
    # The first element is in the lowest bits. Each is moved to the top of a byte, and back with its sign.
    raised = (data[:size, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)).reshape(-1)[:count]
    return ((raised if tensor.type_name.startswith("u") else raised.view(I8)) >> (8 - bits)).astype(I8)


def _sparse_places(tensor: TensorRecord, sparsity: Sparsity) -> tuple[Array, ...]:
    """For each axis, the index of each stored element."""

    def require(condition: object) -> None:
        if not condition:
            raise _damaged(tensor, "its sparse indices do not fit its shape")

    rank, order, blocked = len(tensor.shape), sparsity.order, sparsity.blocked
    require(rank and len(sparsity.levels) == len(order) and sorted(order) == list(range(rank + len(blocked))))
    require(len(set(blocked) & set(range(rank))) == len(blocked))
    blocks = {axis: sparsity.levels[order.index(rank + k)].size for k, axis in enumerate(blocked)}
    require(all(size > 0 and tensor.shape[axis] % size == 0 for axis, size in blocks.items()))
    sizes = [*(size // blocks.get(axis, 1) for axis, size in enumerate(tensor.shape)), *blocks.values()]
    limits.check(math.prod(sizes), limits.TABLE_ELEMENTS, f"the size of the sparse tensor {tensor.name!r}")

    found: dict[int, Array] = {}
    count = 1
    for axis, level in zip(order, sparsity.levels, strict=True):
        if level.segments is None or level.indices is None:
            children, indices = np.full(count, sizes[axis]), np.tile(np.arange(sizes[axis]), count)
        else:
            children, indices = np.diff(level.segments), level.indices
            require(children.size == count and ((children >= 0) & (children <= sizes[axis])).all())
            require(children.sum() == indices.size and ((indices >= 0) & (indices < sizes[axis])).all())
        found = {outer: places.repeat(children) for outer, places in found.items()} | {axis: indices}
        count = indices.size
    for k, (axis, size) in enumerate(blocks.items()):
        found[axis] = found[axis] * size + found[rank + k]
    return tuple(found[axis] for axis in range(rank))
