import numpy as np
import pytest

from aot.harness.verify.metrics import Tolerance, compare


def test_the_figures():
    actual, expected = np.array([[3.0, 4.0], [1.0, 0.0]]), np.array([[4.0, 3.0], [1.0, 0.0]])
    found = compare("y", [actual], [expected], Tolerance())
    assert (found.elements, found.wrong, found.max_error, found.top1) == (4, 2, 1.0, 0.5)
    assert (found.rmse, found.cosine) == pytest.approx((0.5**0.5, 25 / 26))


@pytest.mark.parametrize(
    ("actual", "expected", "agree"),
    [
        ([1.0005, 0.00005], [1.0, 0.0], True),
        ([1.002, 0.0], [1.0, 0.0], False),
        ([1.0, 0.0002], [1.0, 0.0], False),
        ([np.nan, np.inf], [np.nan, np.inf], True),
        ([np.nan], [1.0], False),
        ([-np.inf], [np.inf], False),
        ([2.0, np.inf], [1.0, np.inf], False),
        ([2**62 + 1], [2**62], False),
        ([1.0], [1.0, 1.0], False),
    ],
)
def test_what_agrees(actual, expected, agree):
    arrays = [np.array(actual)], [np.array(expected)]
    assert Tolerance().agree(*arrays) == agree
    assert (compare("y", *arrays, Tolerance()).wrong == 0) == agree


def test_integers_may_be_given_a_tolerance_and_do_not_wrap():
    assert Tolerance(atol=1).agree([np.int8([5])], [np.int8([6])])
    assert not Tolerance(atol=1).agree([np.int8([127])], [np.int8([-128])])


def test_figures_stay_finite():
    found = compare("y", [np.array([1e300, np.inf, 0])], [np.array([-1e300, 1, np.nan])], Tolerance())
    assert (found.max_error, found.rmse, found.cosine) == pytest.approx((2e300, 2e300, -1))
    assert compare("y", [np.zeros(0)], [np.zeros(0)], Tolerance()).cosine is None
