"""ONNX's element types and stored tensors, as numpy's."""

import math

import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from aot.errors import CompileError
from aot.frontend import limits
from aot.ir import Array, DType, TensorType

NO_STRINGS = "strings are not supported, as they have no fixed size in C; encode them as integers outside the model"


def element_type(code: int, where: str) -> DType:
    if code == TensorProto.STRING:
        raise CompileError(f"{where}: {NO_STRINGS}")
    if code in (TensorProto.COMPLEX64, TensorProto.COMPLEX128):
        raise CompileError(f"{where}: complex numbers are not supported; use a last axis of size 2")
    if code not in helper.get_all_tensor_dtypes():
        raise CompileError(f"{where}: {code} is not an ONNX element type")
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def to_array(tensor: TensorProto | SparseTensorProto, where: str) -> Array:
    stored = tensor.values if isinstance(tensor, SparseTensorProto) else tensor
    dtype, shape = element_type(stored.data_type, where), tuple(tensor.dims)
    if min(shape, default=0) < 0:
        raise CompileError(f"{where}: the shape {list(shape)} has a negative size")
    limits.check_type(TensorType(dtype, shape), where)
    try:
        if isinstance(tensor, SparseTensorProto):
            return _densified(to_array(stored, where), to_array(tensor.indices, where), shape)
        array = numpy_helper.to_array(tensor)
    except (ValueError, IndexError, TypeError) as error:
        raise CompileError(f"{where}: the stored data does not make a {TensorType(dtype, shape)} ({error})") from None
    return np.asarray(array.view(np.uint8) != 0) if dtype == np.bool_ else array


def _densified(values: Array, indices: Array, shape: tuple[int, ...]) -> Array:
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
    return dense.reshape(shape)
