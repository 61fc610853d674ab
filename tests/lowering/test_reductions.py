import numpy as np
import pytest

from aot import ops
from aot.ir.expr import arg, call
from aot.ir.types import BOOL, F32, F64, I8, I32, I64
from aot.ir.window import Window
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


def scrambled(x):
    """Costly enough to be saved, and not computed twice."""
    for k in range(7):
        x = (x * 3) ^ (k + 5)
    return x


@pytest.mark.parametrize("target", TARGETS)
def test_a_narrow_statistic_wraps_before_it_is_used(target):
    case = Case()
    x = case.input(I8, (5, 33))
    square = with_epilogue(ops.reduce(x, "max", [0]), lambda most: most * most)
    y = ops.Map((x, square), call("max", arg(0, I8), arg(1, I8))).output
    assert case.labels([y], target) == ["reduce_map_i8"]
    case.check([y], target)


def test_a_saved_term_does_not_replace_an_input_that_its_pass_still_reads():
    case, term = Case(), scrambled(arg(0, I32))
    weights, _ = ops.sort(case.input(I32, (5, 33)), 33, descending=False)
    total = ops.Statistic(term * arg(1, I32), "add")
    y = ops.ReduceMap((case.input(I32, (5, 33)), weights), (1,), (total,), term + arg(2, I32), reduces=False).output
    case.check([ops.sort(y, 33, descending=False)[0]])


def test_a_shared_term_that_a_formula_of_the_row_needs_first():
    case, x, term = Case(), arg(0, I32), scrambled(arg(1, I32))
    statistics = (ops.Statistic(x, "max"), ops.Statistic(term + 1, None), ops.Statistic(x * term, "add"))
    result = term * arg(2, I32) + arg(3, I32)
    case.check([ops.ReduceMap((case.input(I32, (5, 33)),), (1,), statistics, result, reduces=False).output])


@pytest.mark.parametrize("kept", [[], [1], [0, 2]])
def test_statistics_that_nothing_reads_draw_no_warning(kept):
    case, x = Case(), arg(0, I32)
    statistics = (ops.Statistic(x, "max"), ops.Statistic(arg(1, I32) + 1), ops.Statistic(x * 3, "add"))
    result = sum((arg(1 + position, I32) for position in kept), start=x)
    case.check([ops.ReduceMap((case.input(I32, (5, 33)),), (1,), statistics, result, reduces=False).output])


@pytest.mark.parametrize("target", ["generic", "cortex-m4"])
def test_a_sum_pool_has_one_name_on_all_targets(target):
    case = Case()
    assert case.labels([ops.pool(case.input(I8, (1, 9, 8)), "add", [Window(3)])], target) == ["sum_pool3_i8"]
