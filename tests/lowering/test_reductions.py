import numpy as np
import pytest

from aot import ops
from aot.ir.types import BOOL, F32, F64, I8, I32, I64
from tests.lowering.programs import TARGETS, Case
from tests.lowering.test_sliding import with_epilogue

SHAPES = [((3, 150), [1]), ((150, 19), [0]), ((2, 40, 3, 4), [1, 3]), ((37, 2), [1]), ((5, 1, 7), [1]), ((4, 0), [1])]


@pytest.mark.parametrize("target", TARGETS)
def test_reductions(target):
    case, outputs = Case(), []
    for shape, axes in SHAPES:
        x = case.input(F32, shape)
        total = ops.reduce(x, "add", axes)
        outputs += [with_epilogue(total, lambda s, e: s * e, case.input(F32, total.shape)), ops.reduce(x, "max", axes)]
        outputs.append(ops.reduce(case.input(case.choice(I8, I32, I64), shape), case.choice("add", "min", "max"), axes))
    poisoned = case.data(F32, (4, 35))
    poisoned[1, 33] = poisoned[2, 0] = np.nan
    outputs += [ops.reduce(case.given(poisoned), kind, [1]) for kind in ("min", "max", "argmin", "argmax")]
    outputs += [ops.reduce(case.input(BOOL, (9, 3)), "min", [1]), ops.reduce(case.input(F64, (3, 9)), "mul", [0])]
    outputs += [ops.cumulate(case.input(dtype, (3, 4, 5)), "add", axis) for dtype, axis in [(F32, 1), (I8, 2)]]
    case.check(outputs, target)


@pytest.mark.parametrize("target", TARGETS)
def test_softmax_and_normalize(target):
    case, outputs = Case(), []
    for shape, axes in SHAPES:
        x = case.input(F32, shape)
        normal = ops.normalize(x, axes, 1e-1, center=bool(case.integer(0, 2)))
        outputs.append(with_epilogue(normal, lambda s, e: s + e, case.weights(F32, shape[-1:])))
        outputs.append(ops.softmax(x, axes[-1], log=not case.integer(0, 2)))
    masked = np.where(case.data(F32, (3, 21)) > 0, -np.inf, 100).astype(F32)
    masked[0] = -np.inf
    case.check([*outputs, ops.softmax(case.given(masked), 1)], target)


def test_a_long_sum_keeps_its_accuracy():
    case = Case()
    case.check([ops.reduce(case.given(np.full(3_000_001, 0.1, F32)), "add", [0])], "generic", tolerance=2e-5)


def test_a_narrow_product_wraps_before_its_epilogue():
    case = Case()
    case.check([with_epilogue(ops.reduce(case.input(I8, (5, 20)), "mul", [0]), lambda p: p.cast(F32))], "native")
