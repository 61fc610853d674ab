"""Element types and tensor types."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate
from operator import mul
from typing import Any

import ml_dtypes
import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
DType = np.dtype[Any]
Shape = tuple[int, ...]

BOOL: DType = np.dtype(np.bool_)
I8: DType = np.dtype(np.int8)
U8: DType = np.dtype(np.uint8)
I16: DType = np.dtype(np.int16)
I32: DType = np.dtype(np.int32)
I64: DType = np.dtype(np.int64)
F32: DType = np.dtype(np.float32)
F64: DType = np.dtype(np.float64)
F16: DType = np.dtype(np.float16)
HALVES: tuple[DType, ...] = (F16, np.dtype(ml_dtypes.bfloat16))
ACTIVATION_TYPES: tuple[DType, ...] = (I8, U8, I16, np.dtype(np.uint16))
"""What activations are quantised to."""
INT32_MAX = 2**31 - 1


@cache
def is_float(dtype: DType) -> bool:
    return "float" in dtype.name


@cache
def is_integer(dtype: DType) -> bool:
    return "int" in dtype.name


def is_narrow(dtype: DType) -> bool:
    """Whether C lacks the type. Such elements are stored as bit patterns, in at least a byte each."""
    return dtype.type.__module__ == "ml_dtypes" or dtype == np.float16


def integer_range(dtype: DType) -> tuple[int, int]:
    info = ml_dtypes.iinfo(dtype)
    return int(info.min), int(info.max)


def dense_strides(shape: Sequence[int]) -> Shape:
    return tuple(accumulate(shape[:0:-1], mul, initial=1))[::-1] if shape else ()


@cache
def type_label(dtype: DType) -> str:
    return dtype.name.replace("float", "f").replace("uint", "u").replace("int", "i")


@dataclass(frozen=True)
class TensorType:
    dtype: DType
    shape: Shape

    def __str__(self) -> str:
        return f"{type_label(self.dtype)}[{','.join(map(str, self.shape))}]"
