"""The integers that stand for a tensor's values."""

from dataclasses import dataclass

import numpy as np

from aot.ir import Array, DType
from aot.ir.types import ACTIVATION_TYPES, F32, integer_range
from aot.passes.quantization.operands import Quantized
from aot.reference import elements


@dataclass(frozen=True)
class Grid:
    """An integer q of `dtype` stands for (q - zero_point) * scale."""

    dtype: DType
    scale: Array
    """float32. One number, or one for each position along the tensor's last axes."""
    zero_point: int = 0
    shift: float = 0.0
    """Taken off before rounding, for inputs that would all be ties. The next layer's bias makes up for it."""

    @staticmethod
    def of(source: Quantized | None) -> "Grid | None":
        """None unless the integers have 8 or 16 bits, and one known scale."""
        if source is None or not source.keeps_order or source.integers.dtype not in ACTIVATION_TYPES:
            return None
        return Grid(source.integers.dtype, elements(source.scale).reshape(()), int(elements(source.zero_point).item()))

    def is_that_of(self, source: Quantized) -> bool:
        if not source.is_known or source.integers.dtype != self.dtype:
            return False
        return bool(
            (elements(source.scale) == self.scale).all() & (elements(source.zero_point) == self.zero_point).all()
        )

    def rounded(self, x: Array) -> Array:
        low, high = integer_range(self.dtype)
        steps = np.rint((x - F32.type(self.shift)) / self.scale)
        return np.asarray(np.clip(steps, low - self.zero_point, high - self.zero_point) * self.scale)

    def integers(self, x: Array) -> Array:
        return np.asarray(np.rint(self.rounded(x) / self.scale) + self.zero_point).astype(self.dtype)

    def real(self, integers: Array) -> Array:
        return np.asarray((integers.astype(F32) - self.zero_point) * self.scale)
