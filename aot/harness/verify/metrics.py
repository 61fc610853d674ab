"""How far one tensor is from another, over all samples."""

from collections.abc import Sequence
from dataclasses import dataclass

import ml_dtypes
import numpy as np

from aot.ir import Array
from aot.ir.types import is_float

_MASKED = -1e8
"""Models mask scores with -1e9 or the lowest float. As the tensor's largest value, that would excuse any other."""


@dataclass(frozen=True)
class Tolerance:
    """A float may be off by rtol * |expected| + atol, and an integer by atol.

    Unless given, rtol is 1e-3 and a float's atol is 1e-4 of the tensor's largest value plus 1e-6, or a few
    roundings where the type is coarser than that.
    """

    rtol: float | None = None
    atol: float | None = None

    @property
    def is_given(self) -> bool:
        return self.rtol is not None or self.atol is not None

    def wrong(self, actual: Array, expected: Array) -> Array:
        if not is_float(expected.dtype):
            distance = np.abs(actual.astype(np.float64) - expected.astype(np.float64))
            return np.asarray(distance > self.atol if self.atol else actual != expected)
        if self.rtol == self.atol == 0:
            return np.asarray((actual != expected) & ((actual == actual) | (expected == expected)))
        rounding = float(ml_dtypes.finfo(expected.dtype).eps)
        wanted = expected.astype(np.float64)
        size = self._size(wanted[np.isfinite(wanted)])
        rtol = max(1e-3, 2 * rounding) if self.rtol is None else self.rtol
        atol = max(1e-4, rounding) * size + 1e-6 if self.atol is None else self.atol
        return np.asarray(~np.isclose(actual.astype(np.float64), wanted, rtol, atol, equal_nan=True))

    def agree(self, actual: Sequence[Array], expected: Sequence[Array]) -> bool:
        pairs = zip(actual, expected, strict=True)
        return all(got.shape == wanted.shape and not self.wrong(got, wanted).any() for got, wanted in pairs)

    def _size(self, numbers: Array) -> float:
        return float(np.abs(numbers[numbers > _MASKED]).max(initial=0))


class OwnSize(Tolerance):
    """Its `atol` follows a tensor's small values, which large ones beside them then cannot hide."""

    def _size(self, numbers: Array) -> float:
        return float(np.quantile(np.abs(numbers[numbers != 0]), 0.1, method="lower")) if numbers.any() else 0


EXACT = Tolerance(0, 0)


@dataclass(frozen=True)
class Comparison:
    name: str
    elements: int
    wrong: int
    """Elements outside the tolerance. A sample of the wrong shape counts whole."""
    max_error: float
    """This and the next two leave out elements that are not finite on both sides."""
    rmse: float
    cosine: float | None
    top1: float | None
    """The share of rows, along the last axis longer than 1, whose largest element is in the same place."""
    excused: int = 0
    """Elements outside the tolerance that are not `wrong`, because the verification's `excuse` explains them."""
    noise: float | None = None
    """The RMSE over the standard deviation of what was expected."""


def compare(name: str, actual: Sequence[Array], expected: Sequence[Array], tolerance: Tolerance) -> Comparison:
    """`actual` and `expected` hold one array for each sample."""
    everything = list(zip(actual, expected, strict=True))
    pairs = [(got, wanted) for got, wanted in everything if got.shape == wanted.shape]
    misshapen = sum(max(got.size, wanted.size, 1) for got, wanted in everything if got.shape != wanted.shape)
    wrong = misshapen + sum(int(tolerance.wrong(*pair).sum()) for pair in pairs)
    a, e = (np.concatenate([[], *(pair[side].astype(np.float64).ravel() for pair in pairs)]) for side in (0, 1))
    elements, finite = misshapen + e.size, np.isfinite(a) & np.isfinite(e)
    unit = max(np.abs(a[finite]).max(initial=0), np.abs(e[finite]).max(initial=0)) or 1.0  # squares cannot overflow
    max_error = float(np.abs(a[finite] - e[finite]).max(initial=0))
    a, e = a[finite] / unit, e[finite] / unit
    norms = float(np.linalg.norm(a) * np.linalg.norm(e))
    rmse = float(unit * np.linalg.norm(a - e) / np.sqrt(max(a.size, 1)))
    cosine, spread = float(a @ e) / norms if norms else None, float(unit * e.std()) if e.size else 0
    noise = rmse / spread if spread else None
    return Comparison(name, elements, wrong, max_error, rmse, cosine, _top1(pairs), noise=noise)


def _top1(pairs: Sequence[tuple[Array, Array]]) -> float | None:
    def winners(array: Array) -> Array:
        return np.ravel(array.astype(np.float64).squeeze().argmax(-1))

    same = [winners(got) == winners(wanted) for got, wanted in pairs if wanted.size > 1]
    return float(np.concatenate(same).mean()) if same else None
