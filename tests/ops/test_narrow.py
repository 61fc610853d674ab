import ml_dtypes
import numpy as np
import pytest

from aot.ir.expr import arg
from aot.ops.narrow import E8M0, convert, decode, encode
from aot.ops.scalars import cast_array
from aot.reference import evaluate_expr

FLOATS = ["float16", "bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
FLOATS += ["float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
INTEGERS = ["int4", "uint4", "int2", "uint2"]


def every_value(dtype):
    bits = (ml_dtypes.iinfo if "int" in dtype.name else ml_dtypes.finfo)(dtype).bits
    return np.arange(2**bits).astype(f"u{dtype.itemsize}").view(dtype)


def applied(formula, x):
    return evaluate_expr(formula(arg(0, x.dtype)), [x])


def assert_same(actual, expected):
    actual, expected = actual.astype(np.float32), expected.astype(np.float32)
    np.testing.assert_array_equal(actual, expected)
    np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize("name", [*FLOATS, *INTEGERS, E8M0.name])
def test_every_bit_pattern_decodes(name):
    values = every_value(np.dtype(name))
    with np.errstate(all="ignore"):
        assert_same(applied(decode, values), values)


@pytest.mark.parametrize("name", [*FLOATS, *INTEGERS])
def test_encoding_agrees_on_values_ties_and_their_neighbours(name):
    dtype = np.dtype(name)
    with np.errstate(all="ignore"):
        values = np.unique(every_value(dtype).astype(np.float32))
        values = values[np.isfinite(values)]
        ties = np.append(values[:-1] + np.diff(values) / 2, values[-1] + (values[-1] - values[-2]) / 2)
        extremes = np.float32([np.inf, -np.inf, np.nan, 0.0, -0.0, 3e38, -3e38, 1e-45, -1e-45])
        x = np.concatenate([values, ties, np.nextafter(ties, np.inf), np.nextafter(ties, -np.inf), extremes])
        assert_same(applied(lambda e: encode(e, dtype), x), cast_array(x, dtype))


def test_double_is_rounded_once():
    just_past_a_tie = np.float64([1 + 2**-11 + 2**-40])
    assert applied(lambda e: encode(e, np.dtype(np.float16)), just_past_a_tie) == 1 + 2**-10


@pytest.mark.parametrize(("saturate", "expected"), [(True, [448, -448, np.nan]), (False, [np.nan] * 3)])
def test_saturation(saturate, expected):
    x = np.float32([1e6, -np.inf, np.nan])
    result = applied(lambda e: convert(e, np.dtype("float8_e4m3fn"), saturate=saturate), x)
    assert_same(result, np.float32(expected))


@pytest.mark.parametrize("source", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("mode", "exponents"),
    [
        ("up", [-127, -126, -1, 0, 1, 1, 127]),
        ("nearest", [-127, -127, -2, 0, 0, 1, 127]),
        ("down", [-127, -127, -2, 0, 0, 0, 127]),
    ],
)
def test_powers_of_two_round_as_asked(source, mode, exponents):
    x = source([0, 1.25 * 2.0**-127, 0.3, 1, 1.25, 1.5, np.inf])
    assert_same(applied(lambda e: convert(e, E8M0, round_mode=mode), x), 2.0 ** np.array(exponents))
