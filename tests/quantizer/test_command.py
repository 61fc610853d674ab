"""--quantize as a user meets it: mistakes, the summary, the report and verify."""

import tracemalloc

import numpy as np
import pytest

import aot
from aot.compiler import compile_model
from aot.options import Options
from aot.report import terminal
from aot.report.page import page
from tests.command import DIGITS, ROOT, aotc
from tests.models import parse, random, run_onnxruntime
from tests.quantizer import networks
from tests.quantizer.networks import COUNT, dense, samples, weights

HELD_OUT = ROOT / "examples/digits/held_out.npz"
MODEL = dense(samples(1, 4)).model


def with_value(value):
    x = samples(1, 4)
    x[5, 0, 1] = value
    return {"x": x}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantize": "int8"}, "--quantize needs about a hundred typical inputs"),
        ({"calibration": {"x": samples(1, 4)}}, "--calibration is for quantising"),
        ({"max_noise": 0.1}, "--max-noise is for quantising"),
        ({"quantize": "int8", "calibration": {"x": samples(1, 5)}}, r"'x' must be f32\[1,4\]"),
        ({"quantize": "int8", "calibration": {"x": samples(1, 4)[:0]}}, "no samples"),
        ({"quantize": "int8", "calibration": with_value(np.nan)}, "'x' holds NaN or infinity in sample 5"),
        ({"quantize": "int8", "calibration": with_value(np.inf)}, "'x' holds NaN or infinity in sample 5"),
        ({"quantize": "int8", "calibration": with_value(-np.inf)}, "input 'x' has NaN or infinity"),
        ({"quantize": "int8", "calibration": "missing.npz"}, "cannot read missing.npz"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(aot.CompileError, match=message):
        aot.compile(MODEL, **options)


@pytest.mark.parametrize(
    ("x", "note"),
    [
        (np.ones((20, 4), np.float32), "the 20 calibration samples are all alike"),
        (np.zeros((20, 4), np.float32), "the 20 calibration samples are all alike"),
        (random(1, 4), "there are fewer than 16 calibration samples"),
    ],
)
def test_poor_samples_get_a_note(x, note):
    (found,) = aot.compile(MODEL, quantize="int8", calibration={"x": x}).report()["notes"]
    assert found.startswith(note)


def test_progress_is_a_bar():
    lines = []
    compile_model(MODEL, Options(quantize="int8", calibration=[{"x": random(256, 4)}]), progress=lines.append)
    assert "calibrating [##########          ] 128/256" in lines


@pytest.mark.slow
def test_memory_does_not_grow_with_the_samples():
    model = parse("g (float[1,1,32,32] x) => (y) { a = Conv(x, w)\n y = Relu(a) }", w=weights(32, 1, 1, 1))
    peaks = []
    for copies in (1, 4):
        tracemalloc.start()
        aot.compile(model, quantize="int8", calibration=[{"x": random(128, 1, 32, 32)}] * copies)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def test_the_command_gives_the_noise(tmp_path):
    done = aotc(DIGITS, "-o", tmp_path / "digits.c", "--quantize", "int8", "--calibration", HELD_OUT)
    assert "in scores (RMS error over standard deviation, on " in done.stdout
    assert "in float only the conversion of inputs and outputs" in done.stdout


def test_the_report_plots_each_layer():
    facts = networks.cnn().compile().report()
    assert page(facts).count("% from its weights</title>") == len(facts["quantization"]["layers"]) > 4
    assert "Shares of the noise" in terminal.report(facts)


@pytest.mark.parametrize("quantized_io", [False, True])
def test_verify_shows_the_loss_and_the_accuracy(quantized_io):
    network = networks.cnn()
    labels = np.array([run_onnxruntime(network.model, sample)[0].argmax() for sample in network.held_out])
    labels[:12] = (labels[:12] + 1) % 5
    options = {"quantize": "int8", "calibration": network.calibration, "quantized_io": quantized_io}
    result = aot.verify(network.model, inputs=network.held_out, labels=labels, **options)
    assert result.passed
    assert result.bit_exact
    assert 0.002 < result.float_outputs[0].noise < 0.02
    assert result.accuracy.float_model == 0.75
    assert result.accuracy.compiled == np.trace(result.accuracy.confusion) / COUNT == pytest.approx(0.75, abs=0.1)
    assert "where the float model has 75.00%" in terminal.verification(result)


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["int8", "int16", "int4"])
def test_a_recurrent_layer_verifies_on_a_microcontroller(mode):
    network = networks.recurrent("LSTM")
    result = aot.verify(
        network.model, quantize=mode, calibration=network.calibration, target="cortex-m4", quantized_io=True
    )
    assert result.passed
    assert result.outputs[0].max_error == 0


@pytest.mark.parametrize(("length", "frames"), [("12", 12), ("T", 40)], ids=["window", "signal"])
def test_a_stream_is_calibrated_on_recordings(length, frames):
    text = f"g (float[1,4,{length}] x) => (y) {{ a = Conv(x, w1)\n b = Relu(a)\n y = Conv(b, w2) }}"
    model = parse(text, w1=weights(8, 4, 3), w2=weights(2, 8, 3))
    options = {"quantize": "int8", "calibration": {"x": random(1, 4, 600)}, "streams": {"x": aot.Stream(2)}}
    result = aot.verify(model, inputs={"x": random(1, 4, frames)}, **options)
    assert result.passed
    assert 0.002 < result.float_outputs[0].noise < 0.04


def test_verify_catches_a_fault_in_a_late_sample():
    x = samples(1, 4)
    hook = "-DMODEL_STEP_HOOK(s,o,n)=(s==0&&*(const signed char*)(o)==127?(void)memset((void*)(o),0,n):(void)0)"
    late = np.concatenate([x[:20] / 4, np.full((1, 1, 4), 50, np.float32)])
    options = {"quantize": "int8", "calibration": {"x": x}, "cflags": f"'{hook}'"}
    assert aot.verify(MODEL, inputs={"x": late[:20]}, **options).passed
    assert not aot.verify(MODEL, inputs={"x": late}, **options).passed


@pytest.mark.parametrize("content", ["2\r\n0\r\n1\r\n", "\ufeff2,0,1", np.array([2.0, 0, 1]), np.eye(3)[[2, 0, 1]]])
def test_labels_as_users_have_them(content, tmp_path):
    path = tmp_path / ("labels.csv" if isinstance(content, str) else "labels.npy")
    path.write_text(content, "utf-8") if isinstance(content, str) else np.save(path, content)
    assert aot.samples.read_labels(path, 3, ()).tolist() == [2, 0, 1]


@pytest.mark.parametrize(
    ("labels", "message"),
    [([0, 1], "2 labels for 3 samples"), ([0, 1, 8], "has 8 classes"), ([0, 1, 0.5], "whole"), (["a"] * 3, "no class")],
)
def test_wrong_labels_are_named(labels, message):
    with pytest.raises(aot.CompileError, match=message):
        aot.verify(MODEL, inputs={"x": random(3, 4)}, labels=labels)
