"""ONNX's element types and stored tensors, as numpy's."""

import math
from pathlib import Path

import ml_dtypes
import numpy as np
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.onnx.external import read_external
from aot.ir import Array, DType, TensorType
from aot.ir.types import is_float, is_integer, is_narrow
from aot.rounding import ceil_div

NO_STRINGS = "strings are not supported, as they have no fixed size in C; encode them as integers outside the model"


def element_type(code: int, where: str) -> DType:
    if code == TensorProto.STRING:
        raise CompileError(f"{where}: {NO_STRINGS}")
    if code in (TensorProto.COMPLEX64, TensorProto.COMPLEX128):
        raise CompileError(f"{where}: complex numbers are not supported; use a last axis of size 2")
    if code not in helper.get_all_tensor_dtypes():
        raise CompileError(f"{where}: {code} is not an ONNX element type")
    return np.dtype(helper.tensor_dtype_to_np_dtype(code))


def stored_bytes(tensor: TensorProto) -> int:
    """Elements of less than a byte are packed."""
    dtype = element_type(tensor.data_type, f"the tensor {tensor.name!r}")
    bits = ml_dtypes.finfo(dtype).bits if is_float(dtype) else ml_dtypes.iinfo(dtype).bits if is_integer(dtype) else 8
    return ceil_div(max(math.prod(tensor.dims), 0) * int(bits), 8)


def to_array(tensor: TensorProto | SparseTensorProto, where: str, model: Path) -> Array:
    stored = tensor.values if isinstance(tensor, SparseTensorProto) else tensor
    dtype, shape = element_type(stored.data_type, where), tuple(tensor.dims)
    if min(shape, default=0) < 0:
        raise CompileError(f"{where}: the shape {list(shape)} has a negative size")
    limits.check_type(TensorType(dtype, shape), where)
    try:
        if isinstance(tensor, SparseTensorProto):
            limits.check(math.prod(shape), limits.TABLE_ELEMENTS, f"{where}: the size of a sparse tensor")
            return _densified(to_array(stored, where, model), to_array(tensor.indices, where, model), shape)
        external = tensor.data_location == TensorProto.EXTERNAL
        array = _external_array(tensor, dtype, model) if external else numpy_helper.to_array(tensor)
    except (ValueError, IndexError, TypeError) as error:
        raise CompileError(f"{where}: the stored data does not make a {TensorType(dtype, shape)} ({error})") from None
    return np.asarray(array.view(np.uint8) != 0) if dtype == np.bool_ else array


def _external_array(tensor: TensorProto, dtype: DType, model: Path) -> Array:
    content = read_external(tensor, model, stored_bytes(tensor))
    if is_narrow(dtype) and dtype.itemsize == 1:
        return numpy_helper.to_array(TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=bytes(content)))
    return content.view(dtype).reshape(tensor.dims)


def _densified(values: Array, indices: Array, shape: tuple[int, ...]) -> Array:
    dense = np.zeros(math.prod(shape), values.dtype)
    dense[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)] = values
    return dense.reshape(shape)
