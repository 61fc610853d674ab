from fractions import Fraction
from math import floor

import numpy as np
import pytest

from aot import ops, reference
from aot.ir.types import I32
from aot.ops.requantize import Rounding, requantize
from tests.lowering.programs import Case

HALF = Fraction(1, 2)


def once(accumulator, multiplier, right):
    return floor(Fraction(accumulator * multiplier, 2 ** (32 + right)) + HALF)


def twice(accumulator, multiplier, right):
    steps = Fraction(floor(Fraction(accumulator * multiplier, 2**31) + HALF), 2**right)
    return floor(abs(steps) + HALF) * (1 if steps > 0 else -1)


@pytest.mark.parametrize(("rounding", "exact", "least_shift"), [(Rounding.ONCE, once, 1), (Rounding.TWICE, twice, 0)])
def test_each_rounding_in_numpy_and_in_c(rounding, exact, least_shift):
    case, count = Case(), 2000
    accumulators = case.random.integers(-600, 600, count, I32)
    # A multiplier that is a power of two makes ties common.
    multipliers = np.where(np.arange(count) % 2, 2**30, case.random.integers(2**30, 2**31, count)).astype(I32)
    shifts = case.random.integers(least_shift, 5, count, I32)

    def formula(accumulator, multiplier, right):
        return requantize(
            accumulator, multiplier, left=1, right=right, zero_point=-3, low=-90, high=127, rounding=rounding
        )

    y = ops.compute(formula, *map(case.given, (accumulators, multipliers, shifts)))
    rows = zip(accumulators.tolist(), multipliers.tolist(), shifts.tolist(), strict=True)
    expected = np.clip(
        [exact(2 * accumulator, multiplier, right) - 3 for accumulator, multiplier, right in rows], -90, 127
    )
    np.testing.assert_array_equal(reference.run(case.graph([y]), list(case.inputs.values()))[0], expected)
    case.check([y], "native")
