import re

import numpy as np
import pytest

import aot
from aot.errors import CompileError
from aot.memory import limits
from aot.report import terminal
from aot.report.facts import report_of
from tests.models import parse, random, run_onnxruntime
from tests.streams.calls import convolutions, facts_of, fed, streamed

MEAN = {"ending": "y = ReduceMean(last, time)", "time": [2]}
PADDED = convolutions(64, *[(3, "pads=[1,1]")] * 3, channels=16, **MEAN)


def check_windows(model, compilation, length):
    shape = compilation.model.inputs[0].type.shape
    frames, warmup = shape[2], compilation.model.streaming.warmup_calls
    assert warmup == -(-length // frames) - 1
    recording = random(*shape[:2], (warmup + 5) * frames)
    for call, output in list(enumerate(fed(compilation, recording)))[warmup:]:
        window = recording[:, :, : (call + 1) * frames][:, :, -length:]
        np.testing.assert_allclose(output, run_onnxruntime(model, {"x": window})[0], rtol=1e-4, atol=1e-5)


def test_without_padding_a_call_computes_only_its_new_frames():
    model = convolutions(40, (3, ""), (5, "dilations=[2]"), **MEAN)
    compilation = streamed(model)
    check_windows(model, compilation, 40)
    assert report_of(compilation)["macs"] == 4 * 4 * (3 + 5)
    assert facts_of(compilation)["recomputed"] == [{"node": "ReduceMean to 'y'", "reason": "takes all frames at once"}]


def test_padding_costs_the_edges_and_the_summary_names_it():
    compilation = streamed(PADDED, 2)
    check_windows(PADDED, compilation, 64)
    assert report_of(compilation)["macs"] == 16 * 16 * 3 * sum(2 + 2 * edge for edge in (1, 2, 3))
    summary = terminal.summary(report_of(compilation))
    assert "computed again from Conv to 'h1' and 2 more: it pads the window" in summary
    assert 9 < float(re.search(r"a call does ([\d.]+)% of the work", summary)[1]) < 12
    assert "#define MODEL_WARMUP_CALLS 31\n" in compilation.sources.header


def test_frames_default_to_the_fewest_that_the_strides_allow():
    model = convolutions(61, (3, "strides=[2]"), (3, "strides=[3]"), (9, "strides=[9]"))
    compilation = streamed(model)
    assert compilation.model.inputs[0].type.shape == (1, 4, 6)  # the last layer has one result, and keeps nothing
    check_windows(model, compilation, 61)


@pytest.mark.parametrize(
    ("ending", "reason"),
    [
        ("y = Conv<strides=[2]>(last, w0)", "has a stride that needs 2 times the frames to a call"),
        ("y = Add(last, places)", "treats each position in its own way"),
        ("y = Softmax(last)", "takes all frames at once"),
        ("t = Transpose<perm=[2,0,1]>(last) y = RNN<hidden_size=4>(t, r, r)", "is recurrent"),
    ],
)
def test_what_cannot_be_carried_over_is_computed_again(ending, reason):
    model = convolutions(12, (3, ""), ending=ending, places=random(10), r=random(1, 4, 4) / 3)
    compilation = streamed(model, 1)
    check_windows(model, compilation, 12)
    (cause,) = facts_of(compilation)["recomputed"]
    assert next(call.macs for call in compilation.plan.calls if call.macs) == 4 * 4 * 3
    assert cause["reason"].startswith(reason)


def test_a_limit_on_ram_keeps_less_and_computes_more():
    widening = convolutions(64, *[(3, "pads=[1,1]")] * 4, channels=16, **MEAN)
    fastest, smallest = streamed(widening, 2), streamed(widening, 2, optimize="ram")
    most, least = limits.ram(fastest.plan), limits.ram(smallest.plan)
    between = streamed(widening, 2, max_ram=(most + least) // 2)
    assert least < most / 2
    assert least <= limits.ram(between.plan) <= (most + least) // 2
    assert facts_of(fastest)["share"] < facts_of(between)["share"] <= facts_of(smallest)["share"]
    check_windows(widening, between, 64)
    check_windows(widening, smallest, 64)
    with pytest.raises(CompileError, match=f"the least possible is {least:,} bytes"):
        streamed(widening, 2, max_ram=least // 2)


def test_the_axis_is_the_models_own_beside_channels_last():
    assert streamed(PADDED, 2, channels_last=["x"]).model.inputs[0].type.shape == (1, 2, 16)


def test_the_models_own_state_waits_for_the_first_whole_window():
    model = parse("g (float[1,1,4] x, float[1,1,1] s) => (y) { m = ReduceSum(x) y = Add(m, s) }")
    compilation = streamed(model, states={"y": "s"}, outputs=["y"])
    assert [y.item() for y in fed(compilation, np.ones((1, 1, 6), np.float32))[3:]] == [4, 8, 12]


@pytest.mark.parametrize(
    ("streams", "message"),
    [
        ({"z": aot.Stream(2)}, "--stream: .*'z'"),
        ({"x": aot.Stream(3)}, r"'x' is f32\[1,16,64\], and has no axis 3"),
        ({"x": aot.Stream(-1, 65)}, "has 64 frames along axis -1, so a call cannot bring 65"),
        ({"x": aot.Stream(2, 0)}, "must be a whole number, at least 1"),
        ({"x": 2}, r"dict of aot\.Stream"),
    ],
)
def test_a_wrong_stream_is_refused(streams, message):
    with pytest.raises(CompileError, match=message):
        aot.compile(PADDED, streams=streams)
