"""Streams as C: through verify and bench, beside other options, and for a long time."""

import json
import re
from dataclasses import replace

import numpy as np
import onnx
import pytest

import aot
from aot.ir import constant
from aot.streams import schedule
from tests.command import aotc, run
from tests.models import parse, random, run_onnxruntime
from tests.streams.calls import convolutions

MEAN = {"ending": "y = ReduceMean(last, time)", "time": [2]}
WINDOW = convolutions(45, (3, "pads=[1,1]"), (3, "pads=[2,0], strides=[2]"), channels=16, **MEAN)
SIGNAL = convolutions(
    "T",
    (3, "pads=[1,1]"),
    (2, "pads=[60,0], dilations=[60]"),
    ending='p = Pad<mode="reflect">(last, before) y = MaxPool<kernel_shape=[3]>(p)',
    before=[0, 0, 2, 0, 0, 0],
)
STREAM = {"streams": {"x": aot.Stream(2, 2)}}
QUICK = {"cflags": "-O0", **STREAM}


@pytest.mark.parametrize(
    ("model", "inputs", "samples"),
    [
        (WINDOW, random(1, 16, 52), 4),
        (WINDOW, random(24, 1, 16, 2), 2),
        (SIGNAL, random(1, 4, 91), 1),
        pytest.param(WINDOW, random(2, 16, 45), 2, marks=pytest.mark.slow),
        pytest.param(SIGNAL, random(200, 1, 4, 2), 1, marks=pytest.mark.slow),
    ],
    ids=["a long recording", "frames", "a signal", "windows", "frames of a long signal"],
)
def test_verify_compares_the_calls_with_the_whole_model(model, inputs, samples):
    result = aot.verify(model, inputs={"x": inputs}, against="onnxruntime", **QUICK)
    assert result.passed
    assert result.samples == samples
    assert 0 < result.outputs[0].max_error < 1e-5


def test_verify_wants_a_whole_window():
    with pytest.raises(aot.CompileError, match="has 30 frames of 'x', and the window takes 45"):
        aot.verify(WINDOW, inputs={"x": random(1, 16, 30)}, **STREAM)


def test_verify_notices_calls_that_do_not_add_up(monkeypatch):
    kept = schedule.Kept
    monkeypatch.setattr(schedule, "Kept", lambda *parts: replace(kept(*parts), fill=constant(np.float32(1))))
    monkeypatch.setattr("aot.streams.calls.is_same_constant", lambda *_: True)
    result = aot.verify(convolutions("T", (3, "pads=[2,0]")), samples=1, **QUICK)
    assert (result.fault.stage, result.fault.name) == ("pass", "stream")


@pytest.mark.slow
def test_verify_notices_a_damaged_step():
    hook = "'-DMODEL_STEP_HOOK(s,o,n)=(s==4?(void)memset((void*)(o),1,n):(void)0)'"
    assert aot.verify(WINDOW, cflags=hook, samples=1, **STREAM).fault.step == 4


@pytest.mark.slow
@pytest.mark.parametrize("model", [WINDOW, SIGNAL], ids=["window", "signal"])
def test_a_model_that_aotc_quantises_keeps_its_bits(model):
    channels, length = (16, 45) if model is WINDOW else (4, 300)
    calibration = {"x": random(20, channels, length)}
    result = aot.verify(model, quantize="int8", calibration=calibration, inputs={"x": random(1, channels, 50)}, **QUICK)
    assert result.passed
    assert result.bit_exact


@pytest.mark.slow
def test_a_quantised_stream_is_verified_on_a_few_calibration_samples():
    options = QUICK | {"samples": 2}
    result = aot.verify(WINDOW, quantize="int8", calibration={"x": random(20, 16, 45)}, **options)
    assert (result.passed, result.samples) == (True, 2)


def trained(length, seed):
    text = f"""g (float[1,4,{length}] x) => (y) {{
        q = QuantizeLinear(x, scale, zero) d = DequantizeLinear(q, scale, zero) w = DequantizeLinear(integers, step)
        c = Conv<pads=[2,0]>(d, w) y = QuantizeLinear(c, scale, zero)
    }}"""
    numbers = {"scale": np.float32(0.02 + seed / 100), "zero": np.int8(-7 * seed), "step": np.float32(0.01)}
    return parse(text, integers=random(4, 4, 3, dtype=np.int8, seed=seed), **numbers)


@pytest.mark.slow
@pytest.mark.parametrize("length", ["T", 20])
def test_updatable_code_streams_and_does_not_depend_on_a_zero_point(length):
    options = {"weights_blob": True, "updatable": True, **STREAM}
    first, second = (aot.compile(trained(length, seed), **options) for seed in (0, 1))
    assert first.source == second.source
    assert first.report()["macs"] <= 4 * 4 * 3 * 4
    assert aot.verify(trained(length, 1), samples=1, **options).bit_exact


@pytest.mark.slow
@pytest.mark.parametrize("target", ["generic", "cortex-m4"])
def test_bench_gives_the_mean_and_the_worst_call(target, tmp_path):
    onnx.save(WINDOW, tmp_path / "m.onnx")
    words = "bench", tmp_path / "m.onnx", "--stream", "x:2", "--target", target, "--io-in-scratch", "--json"
    measured = json.loads(aotc(*words).stdout)["measured"]
    series = measured["series"]
    assert series["calls"] == 44
    assert 0 < series["measured"]["mean"] <= series["measured"]["worst"]
    if cycles := measured["modelled_cycles"]:
        assert series["modelled_cycles"]["mean"] == pytest.approx(cycles["total"], rel=0.01)
        assert series["measured"]["worst"] == pytest.approx(measured["total"], rel=0.01)


PERIOD = 101
LONG_RUN = """
#include <stdio.h>
#include <string.h>
#include "m.h"

static float inputs[PERIOD][M_INPUT_0_COUNT], outputs[PERIOD][M_OUTPUT_0_COUNT], y[M_OUTPUT_0_COUNT];
static _Alignas(M_STATE_ALIGN) char states[2][M_STATE_SIZE];

int main(void) {
    FILE *in = fopen("inputs.bin", "rb"), *out = fopen("outputs.bin", "wb");
    int own = 0;
    if (fread(inputs, sizeof inputs, 1, in) != 1) return 1;
    for (long call = 0; call < 10000000; call++) {
        if (m_run_in(m_scratch(), states[own], inputs[call % PERIOD], y)) return 2;
        if (call < 2 * PERIOD) memcpy(outputs[call % PERIOD], y, sizeof y);
        if (memcmp(outputs[call % PERIOD], y, sizeof y)) return 3;
        if (call % 999983 == 0) { /* the state is plain bytes */
            memcpy(states[!own], states[own], M_STATE_SIZE);
            memset(states[own], 0xFF, M_STATE_SIZE);
            own = !own;
        }
    }
    fwrite(outputs, sizeof outputs, 1, out);
    fwrite(states[own], M_STATE_SIZE, 1, out);
    return fclose(out);
}
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "model", [convolutions(90, (2, "pads=[1,0]"), (1, ""), **MEAN), SIGNAL], ids=["window", "signal"]
)
def test_ten_million_calls_neither_drift_nor_wrap(model, tmp_path):
    """The input repeats, so each output must have the bits of the one a period before, and those must be right."""
    compiled = aot.compile(model, streams={"x": aot.Stream(2, 1)})
    compiled.write(tmp_path / "m.c")
    frames = random(PERIOD, 4) * 1000
    frames.tofile(tmp_path / "inputs.bin")
    (tmp_path / "main.c").write_text(LONG_RUN)
    run("cc", "-O2", f"-DPERIOD={PERIOD}", "main.c", "m.c", "-lm", "-o", "main", cwd=tmp_path)
    run(tmp_path / "main", cwd=tmp_path)

    outputs, state = np.split(np.fromfile(tmp_path / "outputs.bin", np.float32), [4 * PERIOD])
    recording, stream = np.tile(frames.T, 3)[None], compiled.report()["stream"]
    if stream["kind"] == "window":
        windows = (recording[:, :, : PERIOD + call + 1][:, :, -90:] for call in range(PERIOD))
        expected = np.stack([run_onnxruntime(model, {"x": window})[0] for window in windows])
    else:
        expected = run_onnxruntime(model, {"x": recording})[0][0].T[PERIOD - stream["delays"][0] :][:PERIOD]
    np.testing.assert_allclose(outputs, expected.ravel(), rtol=1e-4, atol=1e-2)
    counters = [int(start) // 4 for start in re.findall(r"at byte (\d+), .* i32\[1\]", compiled.header)]
    assert counters
    assert all(0 <= count < PERIOD for count in state.view(np.int32)[counters])
