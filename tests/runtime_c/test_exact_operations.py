"""Operations that mean the same on every vector unit, whether it has an instruction for them or not."""

import numpy as np
import pytest

from aot import ops
from aot.ir.expr import call
from aot.ir.types import F32, F64, I32
from tests.lowering.programs import X86, Case

TARGETS = [*X86, "armv8-a", "armv7-a", "rv64gcv", "wasm32", "cortex-m55"]
pytestmark = [pytest.mark.slow, pytest.mark.parametrize("target", TARGETS)]
F16 = np.dtype(np.float16)


def assert_same_bits(got, wanted):
    np.testing.assert_array_equal(got, wanted)
    np.testing.assert_array_equal(np.signbit(got[~np.isnan(wanted)]), np.signbit(wanted[~np.isnan(wanted)]))


def test_rounding_keeps_ties_signs_and_large_numbers(target):
    sizes = np.array(
        [0, 1e-30, 0.3, 0.5, 0.7, 1, 1.5, 2.5, 2**22 + 0.5, 2**23 - 0.5, 2**23 + 1, 3e38, np.inf, np.nan], F32
    )
    data, case = np.concatenate([sizes, -sizes]), Case()
    x, functions = case.given(data), {"round": np.rint, "floor": np.floor, "ceil": np.ceil, "trunc": np.trunc}
    for got, function in zip(
        case.run([ops.scalar(name, x) for name in functions], target), functions.values(), strict=True
    ):
        assert_same_bits(got, function(data))


def test_float16_converts_exactly_at_every_value_and_every_tie(target):
    halves = np.arange(2**16, dtype=np.uint16).view(F16)
    steps = np.append(halves[:0x7C00].astype(F32), np.float32(65536))
    ties = (steps[:-1] + steps[1:]) / 2
    sizes = np.concatenate(
        [steps, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), [3e38, np.inf, np.nan]], dtype=F32
    )
    data, case = np.concatenate([sizes, -sizes]), Case()
    x, y = case.given(data), case.given(halves)
    outputs = [
        ops.compute(lambda x: x.cast(F16), x),
        ops.compute(lambda x: x.cast(F16).cast(F32), x),
        ops.compute(lambda y: y.cast(F32), y),
    ]
    with np.errstate(over="ignore"):
        expected = [data.astype(F16), data.astype(F16).astype(F32), halves.astype(F32)]
    for got, wanted in zip(case.run(outputs, target), expected, strict=True):
        assert_same_bits(got, wanted)


@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_casts_to_integers_truncate_and_saturate(target, level):
    sizes = np.array(
        [0, 0.9, 1.5, 127.9, 128.5, 255.5, 65535.5, 2**31 - 128, 2**31, 2**32, 2**63, 2**64, np.inf, np.nan]
    )
    case = Case()
    inputs = [case.given(np.tile([*sizes, *-sizes], 8).astype(dtype)) for dtype in (F32, F64)]
    dtypes = [np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)]
    case.check([ops.cast(x, dtype) for x in inputs for dtype in dtypes], target, cflags=level)


def test_products_and_shifts_of_extreme_integers(target):
    extremes = np.array([-(2**31), 1 - 2**31, -(2**30), -3, -1, 0, 1, 7, 31, 32, 33, 256, 2**30, 2**31 - 1], I32)
    case = Case()
    x, y = (case.given(each.ravel()) for each in np.meshgrid(extremes, extremes))
    formulas = [
        lambda x, y: call("mulhi", x, y),
        lambda x, y: call("mulq31", x, call("max", y, 1 - 2**31)),
        lambda x, y: x << y,
        lambda x, y: x >> y,
    ]
    case.check([ops.compute(formula, x, y) for formula in formulas], target)
