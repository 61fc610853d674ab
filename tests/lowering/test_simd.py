"""Maps, tables, pools and reductions as microcontrollers get them, against the reference."""

from functools import partial

import numpy as np
import pytest

from aot import ops
from aot.ir import constant
from aot.ir.expr import call, clamp, literal, quantize
from aot.ir.types import F32, I8, I16, I32, U8
from aot.ir.window import Window
from aot.lowering.division import split_reciprocal
from aot.ops.requantize import Rounding, requantize
from tests.lowering.programs import Case, slow
from tests.lowering.test_sliding import with_epilogue

BOARDS = slow("cortex-m4", "cortex-m55")
CLANG = "clang --target=arm-none-eabi --sysroot=/usr/lib/arm-none-eabi"


def rescaled(total):
    return requantize(total, 1_300_000_000, right=5, zero_point=-3, low=-128, high=127).cast(I8)


def near_ties(scale, steps):
    ties = ((np.arange(-steps, steps) + 0.5) * scale).astype(F32)
    around = (ties.view(I32)[:, None] + np.arange(-3, 4, dtype=I32)).view(F32)
    return np.concatenate([around.reshape(-1), [np.nan, np.inf, -np.inf, 3e38, -3e38, 0]], dtype=F32)


def maps(case):
    outputs = []
    for dtype, shift, low in [(I8, 22, -128), (I8, 27, -7), (I8, 3, -128), (I16, 9, -32768), (I16, 18, -32768)]:
        high = np.iinfo(dtype).max

        def added(a, b, shift=shift, low=low, high=high):
            return clamp((a.cast(I32) * 29_311 + b.cast(I32) * 5_471_003 + 70_001) >> shift, low, high).cast(a.dtype)

        outputs.append(ops.compute(added, case.input(dtype, (9, 27)), case.input(dtype, case.choice((27,), (9, 1)))))
    sums = case.given(case.random.integers(-(2**31), 2**31, 99).astype(I32) >> np.arange(99, dtype=I32) % 32)
    for multiplier, right in [(2**30, 14), (2**31 - 1, 2), (1_738_510_575, 7), (12_345_678, 1)]:
        twice = partial(requantize, right=right, zero_point=-5, low=-128, high=127, rounding=Rounding.TWICE)
        for x in (sums, case.input(I16, (99,))):
            outputs.append(ops.compute(lambda each, m=multiplier, f=twice: f(each.cast(I32), m).cast(I8), x))
    outputs += [
        ops.pad(case.input(I8, (2, 3)), [(0, 0), (33, 46)], fill) for fill in (constant(-5, I8), case.input(I8, ()))
    ]
    for table in (I8, U8, I16, I32):
        for x in (case.input(I8, (203,)), ops.slice_axis(case.input(U8, (20, 23)), 1, 3, 13)):
            outputs.append(ops.gather(case.weights(table, (256,)), x))
    for length in (8, 21, 77):
        outputs.append(ops.slice_axis(case.input(I8, (3, 80)), 1, 1, 1 + length))
    outputs += [ops.transpose(case.input(dtype, (3, 67)), (1, 0)) for dtype in (I8, I16, F32)]
    outputs += [ops.transpose(case.input(dtype, (planes, 43)), (1, 0)) for dtype in (U8, I16) for planes in (2, 4)]
    outputs.append(ops.transpose(case.input(I8, (67, 3)), (1, 0)))
    for dtype, scale in [(I8, 0.037429724), (I16, 0.00014802943), (I8, 0.25)]:
        x = case.given(near_ties(scale, 300).reshape(3, -1))
        fixed = lambda each, t=dtype, s=scale: quantize(each, literal(s, F32), literal(-7, t))  # noqa: E731
        outputs.append(ops.compute(fixed, ops.transpose(x, (1, 0))))
        outputs.append(ops.compute(quantize, x, case.given(np.float32(scale)[...]), constant(3, dtype)))
    return outputs


def pools(case):
    outputs = []
    windows = [(Window(2, 2),) * 2, (Window(3, 2, 1, 1, 1), Window(3, 1, 2, 2, 1)), (Window(), Window(5))]
    for dtype, channels in [(I8, 3), (I8, 16), (I8, 45), (I16, 11), (F32, 6)]:
        x = case.input(dtype, (1, 7, 8, channels))
        outputs.append(ops.pool(x, "max", case.choice(*windows)))
        sums = ops.pool(x, "add", case.choice(*windows))
        outputs.append(sums if dtype == F32 else with_epilogue(sums, rescaled))
    lowest = np.where(np.arange(12) % 2, case.data(I8, (1, 23, 26, 12)), -128).astype(I8)
    outputs += [ops.reduce(case.given(lowest), kind, axes) for kind in ("add", "max") for axes in ([1, 2], [1])]
    outputs.append(ops.reduce(case.given(np.full((257, 8), -128, I8)), "add", [0]))
    outputs.append(ops.pool(case.given(lowest), "add", [Window(20, 3, 1, 1, 1), Window(20, 6)]))
    return outputs


def rows(case):
    outputs = [ops.reduce(case.input(I8, (3, n)), kind, [1]) for kind in ("add", "max") for n in (16, 49, 67)]
    x = case.input(I8, (5, 50))
    outputs.append(ops.reduce(ops.compute(lambda each: each.cast(I32) * each.cast(I32), x), "add", [1]))
    distances = ops.compute(lambda each, top: (top - each).cast(U8), x, ops.reduce(x, "max", [1]))
    powers = ops.gather(case.weights(I32, (256,)), distances)
    bits = ops.compute(lambda total: call("clz", total), ops.reduce(powers, "add", [1]))
    outputs.append(ops.scalar("mul", powers, bits))
    poisoned = case.data(F32, (5, 35))
    poisoned[1, 34], poisoned[2, 0], poisoned[3, 7], poisoned[4, 9] = np.nan, np.nan, -np.nan, -np.inf
    return [*outputs, *(ops.reduce(case.given(poisoned), kind, [1]) for kind in ("min", "max"))]


@pytest.mark.parametrize("target", ["native", *BOARDS])
@pytest.mark.parametrize("family", [maps, pools, rows])
def test_kernels(family, target):
    case = Case()
    case.check(family(case), target)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "cc", "cflags"),
    [
        ("cortex-m0", None, ""),
        ("cortex-m33+nodsp", None, "-Os -fno-builtin -ffreestanding"),
        ("cortex-m55", None, "-O0"),
        ("cortex-m55", CLANG, "-Os"),
    ],
)
def test_other_builds(target, cc, cflags):
    case = Case(1)
    case.check([*maps(case), *pools(case), *rows(case)], target, cc=cc, cflags=cflags)


@pytest.mark.slow
def test_a_scale_that_comes_at_run_time_rounds_as_a_division_does():
    """The largest and the smallest have no reciprocal among the normal floats."""
    case, outputs = Case(), []
    for scale in (1e-42, 1.3e-38, 3.1e-38, 7.7e-20, 0.1, 0.7310586, 3, 4.1e17, 1e36, 4e37, 2.9e38, -0.3):
        with np.errstate(over="ignore"):
            x = case.given(near_ties(scale, 300))
        zero_point = case.given(case.data(case.choice(I8, U8), ()))
        outputs.append(ops.compute(quantize, x, case.given(np.float32(scale)[...]), zero_point))
    case.check(outputs, "cortex-m4")


@pytest.mark.slow
@pytest.mark.parametrize("cc", [None, CLANG])
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m7"])
def test_a_float_minimum_spares_the_flags_of_comparisons_round_it(target, cc):
    """For the M7, gcc starts the next element's comparison with a number before this element's minimum."""
    case = Case()
    poisoned = case.data(F32, (2, 1, 5, 16))
    poisoned[0, 0, 1, 3] = np.nan
    pooled = ops.pool(case.given(poisoned), "max", [Window(5, 2, 1, 0, 4), Window(3, 2, 1, 1, 1)])
    outputs = [with_epilogue(pooled, lambda x, op=op: call(op, call(op, x, 0.75), x)) for op in ("min", "max")]
    case.check(outputs, target, cc=cc)


def test_nearly_every_scale_needs_no_division():
    scales = np.exp(np.random.default_rng(0).uniform(-12, 3, 100)).astype(F32)
    assert sum(split_reciprocal(float(scale), 256) is None for scale in scales) <= 2


def test_kernels_are_named_for_what_they_do():
    case = Case()
    a, b = case.input(I8, (8,)), case.input(I8, (8,))
    formulas = [lambda x, y: x * 3, lambda x, y: x * 3 + y, lambda x, y: x * y]
    outputs = [ops.compute(lambda x, y, f=f: rescaled(f(x.cast(I32), y.cast(I32))), a, b) for f in formulas]
    assert case.labels(outputs) == ["rescale_i8", "add_i8", "mul_i8"]
