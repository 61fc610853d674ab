import numpy as np
import pytest

from aot import ops
from aot.ir.expr import call, clamp, dequantize, literal, quantize, where
from aot.ir.types import BOOL, F32, I8, I16, I32, U8
from tests.lowering.programs import TARGETS, Case


@pytest.mark.parametrize("target", TARGETS)
def test_transposes_slices_and_broadcasts(target):
    case = Case()
    outputs = [
        ops.transpose(case.input(F32, shape), (0, 2, 1))
        for shape in [(1, 32, 16), (2, 21, 37), (1, 50, 3), (1, 3, 50), (1, 2, 17)]
    ]
    outputs.append(ops.transpose(case.input(I8, (5, 6, 7)), (2, 0, 1)))
    x = case.input(F32, (3, 101))
    for step in (2, 3, 4, 5, -1):
        outputs.append(
            ops.compute(
                lambda a, b: call("tanh", a) * b, ops.slice_axis(x, 1, None, None, step), case.input(F32, (3, 1))
            )
        )
    for ways in (2, 3, 4, 6):
        outputs.append(ops.concat([ops.scalar("exp", case.input(F32, (37, 1))) for _ in range(ways)], 1))
    outputs.append(ops.pad(ops.broadcast(case.input(F32, (1, 4)), (3, 4)), [(1, 2), (0, 3)], case.input(F32, ())))
    case.check(outputs, target)


@pytest.mark.parametrize("target", TARGETS)
def test_integers_and_masks_in_vectors(target):
    case, outputs = Case(), []
    real = case.given(np.array([*np.arange(-600, 600, 12.5), np.nan, np.inf, -np.inf, 1e30, 0.5, 1.5, -2.5], F32))
    for dtype in (I8, U8, I16, np.uint16):
        a, b = case.input(dtype, (43,)), case.input(dtype, (43,))
        outputs += [
            ops.compute(lambda x, y: call("max", x * y + x, y) >> 1, a, b),
            ops.compute(lambda x, y: where(x < y, x - y, call("abs", y)).cast(I8).cast(F32), a, b),
            ops.compute(lambda x, y: (x <= y) & ~call("eq", x << 3, y), a, b),
            ops.compute(lambda x: dequantize(x, literal(0.3, F32), literal(7, x.dtype)), a),
            ops.compute(lambda x, t=dtype: quantize(x, literal(1, F32), literal(3, t)), real),
            ops.cast(real, dtype),
        ]
    wide = case.given(case.random.integers(-(2**31), 2**31, 43).astype(I32))
    outputs.append(ops.compute(lambda x: clamp(call("mulhi", x, x ^ 12345), -9, 2**29) + x, wide))
    outputs.append(ops.compute(lambda flag, x: where(flag, x, 0), case.input(BOOL, (43,)), wide))
    case.check(outputs, target, tolerance=0)


@pytest.mark.filterwarnings("error")
def test_the_least_integer_can_be_a_constant():
    case = Case()
    y = ops.compute(lambda x: x ^ literal(-(2**31), I32), case.input(I32, (64,)))
    assert len(case.labels([y], "cortex-m4")) == 1
