import ml_dtypes
import numpy as np
import pytest

from tests.models import BOTH_WAYS, parse, random, run_compiled, run_reference

HALVES = pytest.mark.parametrize("half", [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)], ids=str)
CAST_TO = {"float16": 10, "bfloat16": 16}


def test_a_square_past_float16_does_not_overflow():
    text = """g (float16[2,8] x) => (float16[2,8] y) {
        square = Mul(x, x)
        mean = ReduceMean(square, last)
        size = Sqrt(mean)
        y = Div(x, size)
    }"""
    x = random(2, 8).astype(np.float16)
    x[0, 3] = 700
    wide = x.astype(np.float64)
    (y,) = run_compiled(parse(text, last=[1]), {"x": x})
    np.testing.assert_array_equal(y, (wide / np.sqrt((wide * wide).mean(1, keepdims=True))).astype(np.float16))


@HALVES
@BOTH_WAYS
def test_only_an_output_rounds_and_its_readers_do_not_see_that(half, run):
    text = f"g ({half}[1] x) => (total, rest) {{ total = Add(x, large)  rest = Sub(total, large) }}"
    total, rest = run(parse(text, large=np.array(4096, half)), {"x": np.array([1], half)})
    assert (total.dtype, total[0], rest.dtype, rest[0]) == (half, 4096, half, 1)


@HALVES
def test_a_cast_rounds(half):
    text = f"g (float[3] x) => (y) {{ h = Cast<to = {CAST_TO[half.name]}>(x)  n = Neg(h)  y = Cast<to = 1>(n) }}"
    x = np.float32([0.1, 4097, 1e5])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(run_compiled(parse(text), {"x": x})[0], -x.astype(half).astype(np.float32))


def test_a_double_is_cast_with_one_rounding():
    x = np.float64([1 + 2**-11 + 2**-40])
    (y,) = run_reference(parse("g (double[1] x) => (y) { y = Cast<to = 10>(x) }"), {"x": x})
    assert y[0] == 1 + 2**-10


@BOTH_WAYS
def test_a_loop_does_not_round_between_trips(run):
    text = """g (float16[1] x) => (y) {
        y = Loop(trips, yes, x) <body = step (int64 i, bool go, float16[1] total) => (bool on, float16[1] next) {
            on = Identity(go)
            next = Add(total, one)
        }>
    }"""
    model = parse(text, trips=np.int64(8), yes=np.True_, one=np.float16(1))
    assert run(model, {"x": np.float16([4096])})[0][0] == 4104


def test_what_is_only_moved_keeps_its_bits():
    x = np.uint16([[0x7C01, 0xFE55], [0x8000, 1]]).view(np.float16)
    (y,) = run_compiled(parse("g (float16[2,2] x) => (y) { y = Transpose(x) }"), {"x": x})
    np.testing.assert_array_equal(y.view(np.uint16), x.T.view(np.uint16))
