"""Code that gcc 12 or clang 14 builds wrongly for Helium, unless it is steered round their faults."""

import pytest

import aot
from fuzz.campaign import CROSS_CLANG
from fuzz.patience import patience
from tests.models import parse, random

pytestmark = pytest.mark.slow
CLANG = CROSS_CLANG["cortex-m55"]


def verified(shape, body, cc, cflags, fill=None):
    x = random(*shape)
    if fill is not None:
        x.flat[::3] = fill
    model = parse(f"g (float{list(shape)} x) => (y) {{ {body} }}")
    with patience(60, wall_clock=True):
        return aot.verify(model, target="cortex-m55", inputs={"x": x}, cc=cc, cflags=cflags).passed


def test_a_stride_of_128_bytes():
    assert verified((195, 32), "y = Transpose(x)", CLANG, "-O2")


def test_nan_in_a_scalar_loop():
    assert verified((231, 2), "t = Transpose(x) y = Relu(t)", CLANG, "-O2", fill=float("nan"))


def test_a_loop_round_a_gather_ends():
    assert verified((9, 3), "y = Softmax(x)", CLANG, "-Os")


def test_lanes_are_read_after_their_vector_is_stored():
    assert verified((1, 3, 24), "h = HardSwish(x) y = Transpose<perm = [2, 0, 1]>(h)", None, "-O3")


def test_a_conversion_scaled_by_a_power_of_two_beside_a_shift_by_its_exponent():
    model = parse("g (float[3,24] x) => (y) { y = Mean(x, rows, one) }", rows=random(3, 1), one=random())
    samples = {"x": random(4, 3, 24)}
    assert aot.verify(model, target="cortex-m55", quantize="int16", calibration=samples, cc=CLANG).passed
