"""Tensors as an operator's builder sees them.

A uint8 tensor is held as int8, with its top bit flipped and its zero point 128 lower, since kernels are tuned for that.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aot import ops
from aot.frontend.common.fixed_point import Levels
from aot.frontend.common.interface.quantization import PortGrid
from aot.frontend.tflite.constants import element_type
from aot.frontend.tflite.records import TensorRecord
from aot.ir import Array, DType, Shape, Value, constant
from aot.ir.expr import Expr, dequantize, flip_sign_bit, quantize
from aot.ir.types import F32, I8, I16, I32, U8, integer_range, is_integer
from aot.reference import elements


@dataclass(frozen=True, eq=False)
class DeclaredTensor:
    """A tensor's type and quantisation."""

    record: TensorRecord

    @property
    def is_unsigned(self) -> bool:
        return self.record.type_name == "uint8"

    @property
    def dtype(self) -> DType:
        return I8 if self.is_unsigned else element_type(self.record)

    @property
    def is_quantized(self) -> bool:
        """Wider integers may have a scale too, but only the operators that expect one heed it."""
        return self.record.quantization is not None and self.dtype in (I8, I16)

    @cached_property
    def scales(self) -> Array:
        """float32, shaped to broadcast."""
        quantization = self.record.quantization
        ops.require(quantization, f"{self.record.name!r} has no scale")
        assert quantization
        return self._placed(quantization.scales)

    @cached_property
    def zero_points(self) -> Array:
        quantization = self.record.quantization
        ops.require(is_integer(self.dtype), f"{self.record.name!r} is {self.record.type_name}, and must be quantised")
        declared = self._placed(quantization.zero_points) if quantization else np.array(0)
        held, (low, high) = declared - 128 * self.is_unsigned, integer_range(self.dtype)
        ops.require(((held >= low) & (held <= high)).all(), f"the zero point of {self.record.name!r} is out of range")
        return np.asarray(held, self.dtype)

    def _placed(self, numbers: Array) -> Array:
        assert self.record.quantization
        trailing = len(self.record.shape) - 1 - self.record.quantization.axis
        return numbers.reshape(()) if numbers.size == 1 else numbers.reshape(-1, *[1] * trailing)

    @property
    def scale(self) -> np.float32:
        """Arithmetic on it stays in float32, as it does in C. `float` makes it a double."""
        ops.require(self.scales.size == 1, f"{self.record.name!r} has a scale for each channel, and must have just one")
        return np.float32(self.scales.item())

    @property
    def zero_point(self) -> int:
        ops.require(np.ptp(self.zero_points) == 0, f"{self.record.name!r} must have just one zero point")
        return int(self.zero_points.flat[0])

    @property
    def levels(self) -> Levels:
        return Levels.of(self.dtype, self.zero_point)

    @property
    def grid(self) -> PortGrid | None:
        """As the file has it, for a port."""
        if self.record.quantization is None or self.dtype not in (I8, I16, I32) or self.scales.size > 1:
            return None
        if not self.scale:
            return None
        return PortGrid(element_type(self.record), float(self.scale), self.zero_point + 128 * self.is_unsigned)

    def centered(self, element: Expr) -> Expr:
        """Less the zero point, in int32."""
        return element.cast(I32) - self.zero_point

    def held(self, stored: Value) -> Value:
        """From the type that the file declares."""
        return _flipped(stored) if self.is_unsigned and stored.dtype == U8 else stored

    def quantized(self, real: Value) -> Value:
        """By aotc's own rule."""
        ops.require(self.scales.all(), f"the scale of {self.record.name!r} is zero")
        return ops.compute(quantize, ops.cast(real, F32), constant(self.scales), constant(self.zero_points))


@dataclass(frozen=True, eq=False)
class Operand(DeclaredTensor):
    value: Value

    @property
    def shape(self) -> Shape:
        return self.value.shape

    @property
    def rank(self) -> int:
        return self.value.rank

    @property
    def stored(self) -> Value:
        """In the type that the file declares."""
        return _flipped(self.value) if self.is_unsigned else self.value

    @property
    def real(self) -> Value:
        """The numbers that it stands for."""
        if not self.is_quantized:
            return self.stored
        return ops.compute(dequantize, self.value, constant(self.scales), constant(self.zero_points))


def _flipped(x: Value) -> Value:
    result = ops.compute(flip_sign_bit, x)
    return result if x.data is None else constant(elements(result))
