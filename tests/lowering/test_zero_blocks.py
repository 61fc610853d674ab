import numpy as np
import pytest

from aot import ops
from aot.ir import constant
from aot.ir.types import F32, I8, I32
from aot.ir.window import Window
from tests.lowering.programs import Case, slow
from tests.lowering.test_sliding import with_epilogue


def banded(case, dtype, depth, columns):
    """Some columns are empty, and some have two bands."""
    rows, centres = np.arange(depth)[:, None], np.arange(columns) * depth // columns
    kept = (np.abs(rows - centres) < 3) | ((rows > depth - 3) & (centres < 9))
    kept[:, 16:32] = False
    return np.where(kept, case.data(dtype, (depth, columns)), 0).astype(dtype)


@pytest.mark.parametrize("target", ["generic", *slow("cortex-m4", "cortex-m55")])
def test_zero_blocks_are_skipped(target):
    case = Case()
    filters, bias = banded(case, F32, 513, 64), case.weights(F32, (64,))
    mel = ops.matmul(case.input(F32, (2, 12, 513)), constant(filters[None]), bias)
    outputs = [
        with_epilogue(mel, lambda total, extra: total * extra, case.input(F32, (2, 12, 64))),
        ops.matmul(case.input(F32, (1, 513)), constant(filters), bias),
        ops.matmul(constant(filters.T), case.input(F32, (513, 4)), case.weights(F32, (4,))),
        ops.conv(case.input(F32, (1, 5, 513)), constant(filters.T[:, None]), bias, [Window()]),
        ops.matmul(case.input(I8, (3, 2000)), constant(banded(case, I8, 2000, 48)), case.weights(I32, (48,))),
    ]
    assert all(label.startswith("sparse_matmul") for label in case.labels(outputs, target))
    case.check(outputs, target)


def test_scattered_zeros_are_multiplied():
    case = Case()
    weights = np.where(case.data(F32, (64, 64)) > 0.3, 1, 0).astype(F32)
    product = ops.matmul(case.input(F32, (4, 64)), constant(weights), case.weights(F32, (64,)))
    assert not any("sparse" in label for label in case.labels([product], "cortex-m4"))
