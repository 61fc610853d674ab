"""Converts tensors between the C's interface and that of the model's file, which other runtimes have."""

from collections.abc import Sequence

import numpy as np

from aot.ir import Array, DType, Port, Shape
from aot.ir.types import integer_range, is_float
from aot.options import Options


def as_float(array: Array, port: Port) -> Array:
    if port.scale is None or is_float(array.dtype):
        return array
    return (array.astype(np.float32) - np.float32(port.zero_point or 0)) * np.float32(port.scale)


def as_file_takes(port: Port, array: Array, dtype: DType, options: Options) -> Array:
    """Undoes the options that change an input. `dtype` is the one that the model's file declares."""
    if port.name in options.channels_last:
        array = np.moveaxis(array, -1, 1)
    if pixels := options.pixels.get(port.name):
        array = (array - _by_channel(pixels.mean, array.shape)) * _by_channel(pixels.scale, array.shape)
    elif is_float(dtype):
        array = as_float(array, port)
    return np.asarray(array, dtype, order="C")


def as_c_gives(port: Port, array: Array, options: Options) -> Array:
    if port.name in options.channels_last:
        array = np.moveaxis(array, 1, -1)
    if port.scale is not None and is_float(array.dtype):
        steps = np.rint(array / port.scale) + (port.zero_point or 0)
        array = steps.clip(*integer_range(port.type.dtype)).astype(port.type.dtype)
    return array


def _by_channel(amounts: Sequence[float], shape: Shape) -> Array:
    if len(amounts) == 1:
        return np.array(amounts[0])
    axis = 1 if shape[1:2] == (len(amounts),) else len(shape) - 1 if shape[-1] == len(amounts) else 0
    return np.reshape(amounts, (-1, *[1] * (len(shape) - 1 - axis)))
