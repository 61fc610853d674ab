"""State that `--state` names, in the forms that people write."""

import numpy as np
import pytest

import aot
from aot import reference
from aot.compiler import compile_model
from aot.options import Options
from tests.models import parse, random, run_onnxruntime
from tests.streams.calls import outputs_of

ENDS = {"one": [1], "end": [2**31], "time": [2], "zero": [0], "back": [-1]}


def compiled(model, **options):
    return compile_model(model, Options(states={"next": "past"}, **options))


def labels(compilation):
    return [call.label.split("_")[0] for call in compilation.plan.calls]


def check(model, calls, **options):
    """In numpy and in C, against onnxruntime."""
    compilation, run = (
        compiled(model, **options),
        aot.compile(model, states={"next": "past"}, **options).load(cflags="-O0"),
    )
    (port,) = compilation.imported.states
    state = np.zeros(port.type.shape, port.type.dtype)
    for inputs, output in zip(calls, outputs_of(compilation.model, [list(x.values()) for x in calls]), strict=True):
        expected, state = run_onnxruntime(model, {**inputs, "past": state})
        np.testing.assert_allclose(output, expected, rtol=1e-4, atol=1e-5)
        np.testing.assert_allclose(run(inputs)["y"], expected, rtol=1e-4, atol=1e-5)
    return compilation


def frames(count):
    return [{"x": random(1, 16, 1, seed=seed)} for seed in range(count)]


def fifo(held, body, **constants):
    return parse(f"g (float[1,16,1] x, float[1,16,{held}] past) => (y, next) {{ {body} }}", **ENDS, **constants)


JOINED = "all = Concat<axis=2>(past, x) next = Slice(all, one, end, time)"


@pytest.mark.parametrize(
    ("body", "taps"),
    [
        (f"{JOINED} y = Conv(all, w)", 9),
        ("rest = Slice(past, one, end, time) next = Concat<axis=2>(rest, x) y = Conv(next, w)", 8),
    ],
)
def test_a_fifo_that_is_read_whole_slides_and_needs_no_scratch(body, taps):
    compilation = check(fifo(8, body, w=random(4, 16, taps)), frames(12))
    assert labels(compilation)[:2] == ["slide", "copy"]
    assert len(labels(compilation)) == 3
    assert compilation.plan.scratch_size <= 16


@pytest.mark.parametrize("body", [JOINED, "all = Concat<axis=2>(x, past) next = Slice(all, zero, back, time)"])
def test_a_fifo_that_is_read_here_and_there_is_a_ring(body):
    compilation = check(fifo(40, f"{body} y = Conv<dilations=[20]>(all, w)", w=random(4, 16, 3)), frames(45))
    assert {"scatter", "gather"} <= set(labels(compilation))
    assert "slide" not in labels(compilation)
    assert compilation.plan.scratch_size < 4 * 16 * 4 + 64


def test_new_frames_may_depend_on_old_ones():
    body = """mean = ReduceMean(past, time) new = Add(x, mean)
        all = Concat<axis=2>(past, new) next = Slice(all, one, end, time) y = ReduceMax(all, time)"""
    assert "slide" in labels(check(fifo(8, body), frames(12)))


def quantized_fifo(next_scale):
    body = """q = QuantizeLinear(past, s, z) old = DequantizeLinear(q, s, z)
        p = QuantizeLinear(x, s, z) new = DequantizeLinear(p, s, z)
        joined = Concat<axis=2>(old, new) j = QuantizeLinear(joined, s, z) all = DequantizeLinear(j, s, z)
        y = ReduceMax(all, time) cut = Slice(j, one, end, time) next = DequantizeLinear(cut, t, z)"""
    return fifo(8, body, s=np.float32(0.02), t=np.float32(next_scale), z=np.int8(-100))


@pytest.mark.parametrize(("next_scale", "slides"), [(0.020000002, True), (0.01, False)])
def test_state_between_dequantize_and_quantize_stays_in_integers(next_scale, slides):
    compilation = check(quantized_fifo(next_scale), frames(12))
    assert compilation.model.states[0].type.dtype == np.int8
    assert ("slide" in labels(compilation)) == slides
    assert all(port.initial is None for port in compilation.model.states), "zero bytes must stay a valid start"


def test_state_that_is_also_read_as_float_stays_float():
    body = "q = QuantizeLinear(past, s) d = DequantizeLinear(q, s) y = Add(d, past) next = Add(y, x)"
    assert compiled(fifo(1, body, s=np.float32(0.5))).model.states[0].type.dtype == np.float32


def test_scatters_write_only_their_rows():
    text = """g (int64[1,1] row, float[1,8] x, float[50,8] past) => (y, next) {
        first = ScatterND(past, row, x) other = Add(row, one) next = ScatterND(first, other, x)
        y = ReduceSum(next, zero)
    }"""
    calls = [{"row": np.array([[3 * k]]), "x": random(1, 8, seed=k)} for k in range(4)]
    compilation = check(parse(text, **ENDS), calls)
    assert "copy" not in labels(compilation)
    assert compilation.plan.scratch_size <= 32


def test_a_scatter_leaves_alone_a_state_that_is_read_after_it():
    text = """g (int64[1,1] row, float[1,8] x, float[5,8] past) => (y, next) {
        next = ScatterND(past, row, x) y = Sub(next, past)
    }"""
    check(parse(text), [{"row": np.array([[k % 2]]), "x": random(1, 8, seed=k)} for k in range(4)])


def decoder(rows, masking, lowest=-np.inf):
    text = f"""g (int64[1,1] at, float[1,8] x, float[{rows},8] past) => (y, next) {{
        next = ScatterND(past, at, x) keys = Transpose(next) products = MatMul(x, keys) scores = Mul(products, scale)
        later = Greater(places, at) far = Sub(at, reach) earlier = Less(places, far) hidden = Or(later, earlier)
        {masking} y = MatMul(weights, next)
    }}"""
    numbers = {"scale": np.float32(0.3), "lowest": np.float32(lowest), "nothing": np.float32(0)}
    return parse(text, places=np.arange(rows)[None], reach=np.int64(20), **numbers)


REPLACED = "masked = Where(hidden, lowest, scores) weights = Softmax(masked)"
ADDED = "mask = Where(hidden, lowest, nothing) masked = Add(scores, mask) weights = Softmax(masked)"
ZEROED = f"{REPLACED.replace('weights', 'p')} nan = IsNaN(p) weights = Where(nan, nothing, p)"


@pytest.mark.parametrize(
    ("rows", "masking", "lowest"), [(64, REPLACED, -np.inf), (67, ADDED, -1e9), (64, ZEROED, -np.inf)]
)
def test_attention_skips_the_rows_that_its_mask_hides(rows, masking, lowest):
    """At the position -1 every row is hidden."""
    model = decoder(rows, masking, lowest)
    calls = [{"at": np.array([[at]]), "x": random(1, 8, seed=at + 1)} for at in (0, 1, 15, 16, 40, 45, rows - 1, -1)]
    compilation = check(model, calls)
    cache = np.full((rows, 8), np.nan, np.float32)
    cache[:16] = 1
    assert np.isfinite(reference.run(compilation.model.graph, [*calls[1].values(), cache])[0]).all()


def test_a_mask_that_only_lowers_scores_skips_nothing():
    check(decoder(64, ADDED, -2), [{"at": np.array([[at]]), "x": random(1, 8, seed=at)} for at in (60, 40, 0)])
