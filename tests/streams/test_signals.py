import numpy as np
import pytest

import aot
from aot.errors import CompileError
from tests.models import parse, random, run_onnxruntime
from tests.streams.calls import convolutions, facts_of, fed, streamed

RECURRENT = {"r": random(1, 16, 4) / 3}
STEPS = "t = Transpose<perm=[2,0,1]>(last)"


def check_signal(model, compilation, length=48):
    recording = random(*compilation.model.inputs[0].type.shape[:2], length)
    (axis,), (delay,) = compilation.model.streaming.output_axes.values(), compilation.model.streaming.delays
    given = np.moveaxis(np.concatenate(fed(compilation, recording), axis), axis, 0)[delay:]
    expected = np.moveaxis(run_onnxruntime(model, {"x": recording})[0], axis, 0)
    assert len(given) > length / 8
    np.testing.assert_allclose(given, expected[: len(given)], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("layers", "ending", "frames", "delay"),
    [
        ([(3, "pads=[2,0]"), (4, "pads=[2,0], strides=[2]")], "y = Relu(last)", 2, 0),
        ([(3, "pads=[1,1]"), (3, "pads=[4,4], dilations=[4]")], "y = Add(last, x)", 1, 5),
        ([(3, "")], "y = ConvTranspose<strides=[3]>(last, w0)", 1, 6),
        ([(5, "pads=[2,2]")], f"{STEPS} y = LSTM<hidden_size=4>(t, r, r)", 1, 2),
        ([(1, "")], "p = Pad(last, before) a = Abs(p) y = Conv(a, w)", 1, 0),
        ([(1, "")], 'p = Pad<mode="reflect">(last, before) y = Conv(p, w)', 1, 2),
        ([(2, "")], "y = AveragePool<kernel_shape=[3], pads=[2,0]>(last)", 1, 1),
    ],
)
def test_the_delay_is_the_look_ahead(layers, ending, frames, delay):
    model = convolutions("T", *layers, ending=ending, before=[0, 0, 2, 0, 0, 0], w=random(4, 4, 3), **RECURRENT)
    compilation = streamed(model)
    assert facts_of(compilation)["inputs"] == [{"name": "x", "axis": 2, "frames": frames}]
    assert f"#define MODEL_OUTPUT_0_DELAY {delay}\n" in compilation.sources.header
    check_signal(model, compilation)


def test_a_centred_spectrogram_waits_only_for_its_first_frame():
    text = """g (float[1,1,T] x) => (y) {
        p = Pad<mode="reflect">(x, half) t = Transpose<perm=[0,2,1]>(p) y = STFT(t, hop, taper)
    }"""
    model = parse(text, half=[0, 0, 8, 0, 0, 8], hop=np.int64(4), taper=np.hanning(16).astype(np.float32))
    compilation = streamed(model)
    assert facts_of(compilation)["delays"] == [2]  # the first frame has sample 8, which the third call brings
    check_signal(model, compilation, 96)


def test_a_reflection_whose_parts_are_each_requantised():
    text = """g (float[1,2,T] x) => (y) {
        q = QuantizeLinear(x, fine, zero) a = DequantizeLinear(q, fine, zero) p = Pad<mode="reflect">(a, pads)
        r = QuantizeLinear(p, coarse, zero) b = DequantizeLinear(r, coarse, zero) y = Conv(b, w)
    }"""
    scales = {"fine": np.float32(0.02), "coarse": np.float32(0.031), "zero": np.int8(0)}
    model = parse(text, pads=[0, 0, 2, 0, 0, 2], w=random(2, 2, 3), **scales)
    check_signal(model, streamed(model))


def test_a_spectrogram_of_an_upsampled_signal():
    text = """g (float[1,3,T] x) => (y) {
        up = ConvTranspose<strides=[2]>(x, w) t = Transpose<perm=[0,2,1]>(up) y = STFT(t, hop, taper)
    }"""
    model = parse(text, w=random(3, 1, 2), hop=np.int64(4), taper=np.hanning(8).astype(np.float32))
    check_signal(model, streamed(model))


def test_a_recurrence_across_bands_takes_time_as_its_batch():
    text = """g (float[1,5,T,4] x) => (y) {
        bands = Squeeze(x, zero) y = LSTM<hidden_size=4, direction="bidirectional">(bands, r, r)
    }"""
    model = parse(text, zero=[0], r=random(2, 16, 4) / 3)
    recording = random(1, 5, 6, 4)
    given = np.concatenate(fed(streamed(model, 2), recording), 2)
    np.testing.assert_allclose(given, run_onnxruntime(model, {"x": recording})[0], rtol=1e-4, atol=1e-5)


def test_a_reach_of_thousands_of_frames_is_a_ring():
    compilation = streamed(convolutions("T", (2, "pads=[3000,0], dilations=[3000]")), 1)
    assert [port.type.shape for port in compilation.model.states] == [(3001, 1, 4), (1,)]
    assert not any(call.label.startswith("slide") for call in compilation.plan.calls)


def test_a_length_makes_it_a_window():
    model = convolutions("T", (3, ""))
    for options in ({"dims": {"T": 9}}, {"shapes": {"x": (1, 4, 9)}}):
        assert facts_of(streamed(model, **options))["kind"] == "window"


def test_a_leading_time_axis_is_not_taken_for_a_batch():
    compilation = streamed(parse("g (float[T,1,4] x) => (y) { y = LSTM<hidden_size=4>(x, r, r) }", **RECURRENT), axis=0)
    assert (facts_of(compilation)["kind"], compilation.model.notes) == ("signal", ())


@pytest.mark.parametrize(
    ("ending", "message"),
    [
        (f'{STEPS} y = LSTM<hidden_size=4, direction="reverse">(t, r, r)', "LSTM to 'y' reverses time"),
        (f"{STEPS} all, y = LSTM<hidden_size=4>(t, r, r)", "LSTM to 'all' gives its state after the last frame"),
        ("y = Softmax(last)", "Softmax to 'y' takes all frames at once"),
        ("s = Shape<start=2>(x) n = Cast<to=1>(s) y = Div(last, n)", "Div to 'y' depends on the length"),
        ("s = Shape<start=2>(x) h = Div(s, two) y = Slice(last, zero, h, two)", "Slice to 'y'"),
        ("y = Conv<strides=[4]>(last, w0)", "Conv to 'y' has a stride that FRAMES does not fit; give 4 for 'x'"),
    ],
)
def test_what_needs_the_future_is_refused_by_name(ending, message):
    model = convolutions("T", (3, ""), ending=ending, zero=[0], two=[2], **RECURRENT)
    with pytest.raises(CompileError, match=message):
        streamed(model, 2)


@pytest.mark.parametrize(
    ("form", "message"),
    [
        ("dilations=[70000], pads=[70000,0]", "Conv to 'h2' .* reaches across more than 65,536 calls"),
        ("dilations=[140000]", "Conv to 'h2': .* that --stream tries has 131,072 calls"),
    ],
)
def test_a_reach_past_the_limit_is_named_and_not_an_earlier_long_one(form, message):
    with pytest.raises(CompileError, match=message):
        streamed(convolutions("T", (2, "dilations=[100], pads=[100,0]"), (2, form), channels=1))


@pytest.mark.parametrize("frames", [2**23, 2**24])
def test_frames_that_make_the_imported_signal_too_large(frames):
    with pytest.raises(CompileError, match=r"a signal is imported at .* give fewer FRAMES"):
        streamed(parse("g (float[1,1,T] x) => (y) { y = Neg(x) }"), frames)


def test_the_ways_out_of_a_refusal_work():
    model = parse("g (float[T,1,4] x) => (y, h) { y, h = LSTM<hidden_size=4>(x, r, r) }", **RECURRENT)
    with pytest.raises(CompileError, match="--shape x=N,1,4, or keep only --outputs y"):
        streamed(model, axis=0)
    assert facts_of(streamed(model, axis=0, outputs=["y"]))["kind"] == "signal"
    assert facts_of(streamed(model, axis=0, shapes={"x": (5, 1, 4)}))["kind"] == "window"


def test_a_signal_and_a_window_do_not_mix():
    model = parse("g (float[1,T] x, float[1,8] z) => (y, v) { y = Neg(x) v = Neg(z) }")
    with pytest.raises(CompileError, match="'z' is a window, but another input is a signal"):
        aot.compile(model, streams={"x": aot.Stream(1), "z": aot.Stream(1)})
