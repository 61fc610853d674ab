import os
import shlex
from pathlib import Path

import numpy as np
import pytest

import aot
from aot import ops, reference
from aot.compiler import compile_graph
from aot.harness.build import Build
from aot.harness.probes import model_of
from aot.ir import Graph, constant, placeholder
from aot.ir.window import Window
from aot.memory.steps import CopyStart, CopyWait, StreamedWeights, constants
from aot.options import Memory, Options
from aot.targets import resolve_target
from tests.memory.networks import Layers, assert_agree, bottleneck, inputs_for, plan_of, run


def lazy_dma(most_bytes, more=""):
    return f"-O0 -include {shlex.quote(str(Path(__file__).with_name('lazy_dma.h')))} -DMOST_BYTES={most_bytes} {more}"


def perceptron(dtype):
    layers, x = Layers(dtype), placeholder(dtype, (1, 40))
    return Graph((x,), (layers.dense(layers.dense(layers.dense(x, 100), 8), 70),))


def grouped(groups):
    layers, x = Layers(), placeholder("float32", (1, 5, 5, 96))
    return Graph((x,), (layers.same(x, 96, 3 if groups == 96 else 1, groups, residual=x),))


def deep(dtype):
    """The weights of a single output channel are too many."""
    layers, x = Layers(dtype), placeholder(dtype, (1, 3, 3, 250 if dtype == "int8" else 60))
    return Graph((x,), (layers.same(x, 2),))


def weights_first():
    x = placeholder("float32", (24, 3))
    return Graph((x,), (ops.matmul(constant(np.random.default_rng(0).normal(size=(50, 24)), "float32"), x),))


def recurrent(width):
    layers, state, x = Layers(), placeholder("float32", (1, width)), placeholder("float32", (1, width))
    body = Graph((state,), (constant(True), layers.dense(state, width)))
    return Graph((x,), ops.loop(body, 3, constant(True), [x]))


GRAPHS = {
    "float": perceptron("float32"),
    "int8": perceptron("int8"),
    "deep": deep("float32"),
    "deep int8": deep("int8"),
    "depthwise": grouped(96),
    "large groups": grouped(2),
    "small groups": grouped(12),
    "weights first": weights_first(),
    "loop that fits": recurrent(8),
    "loop that does not": recurrent(32),
}


@pytest.mark.parametrize("graph", GRAPHS.values(), ids=GRAPHS)
def test_weights_arrive_through_a_dma_that_copies_only_when_waited_on(graph):
    options = {"stream_weights": 4096, "max_transfer": 300, "memories": [Memory("tcm", 4096), Memory("sram", 1 << 20)]}
    plan = plan_of(graph, **options)
    assert not constants([call for call in plan.calls if not isinstance(call, CopyStart)]) and not plan.notes
    assert {slot.arena for buffer, slot in plan.slots.items() if isinstance(buffer, StreamedWeights)} == {0}
    assert plan.align % 32 == 0
    outputs = run(graph, Build(cflags=lazy_dma(300)), **options, debug_memory="poison")
    assert_agree(outputs, reference.run(graph, inputs_for(graph)))


def test_the_mock_shows_a_missing_wait():
    graph = GRAPHS["int8"]
    outputs = run(graph, Build(cflags=lazy_dma(2048, "-DFORGET_TO_WAIT")), stream_weights=4096)
    assert not np.array_equal(outputs, reference.run(graph, inputs_for(graph)))


def test_the_next_copy_is_under_way_while_a_step_computes():
    labels = [call.label.split("_f32")[0] for call in plan_of(GRAPHS["loop that does not"], stream_weights=4096).calls]
    assert labels[1:6] == ["copy_start", "copy_wait", "copy_start", "matmul", "copy_wait"]


def test_a_loop_whose_weights_fit_gets_them_once():
    steps = plan_of(GRAPHS["loop that fits"], stream_weights=4096).program.steps
    assert sum(isinstance(step, CopyWait) for step in steps) == 1


def test_no_copy_is_under_way_when_a_step_can_fail():
    layers, x, index = Layers(), placeholder("float32", (4, 8)), placeholder("int64", (2,))
    graph, under_way = Graph((x, index), (layers.dense(ops.gather(layers.dense(x, 8), index), 8),)), 0
    calls = plan_of(graph, stream_weights=4096).calls
    for call in calls:
        under_way += isinstance(call, CopyStart) - isinstance(call, CopyWait)
        assert not (call.fails and under_way)
    assert any(call.fails for call in calls)


def test_a_rolling_chain_gets_its_weights_before_it_starts():
    graph, options = bottleneck(), {"stream_weights": 6144, "optimize": "ram"}
    assert plan_of(graph, **options).rolled
    assert_agree(run(graph, Build(cflags=lazy_dma(3072)), **options), reference.run(graph, inputs_for(graph)))


def test_weights_that_cannot_be_split_are_read_in_place_with_a_note():
    layers, x = Layers(), placeholder("float32", (1, 9, 9, 16))
    graph = Graph((x,), (layers.conv(x, 1, [Window(9)] * 2),))
    assert "read in place" in plan_of(graph, stream_weights=1024).notes[0]
    assert_agree(run(graph, stream_weights=1024), reference.run(graph, inputs_for(graph)))


@pytest.mark.slow
@pytest.mark.skipif("AOTC_MODELS" not in os.environ, reason="AOTC_MODELS names no folder of models")
def test_the_anomaly_detector_streams_through_8k_on_a_cortex_m4():
    path = Path(os.environ["AOTC_MODELS"], "ad_int8", "model.onnx")
    memories = [Memory("tcm", 8192), Memory("sram", 2048)]
    streamed = aot.compile(path, target="cortex-m4", memories=memories, stream_weights=8192, max_transfer=1024)
    inputs = {"input_1": np.random.default_rng(0).integers(-128, 128, (1, 640), np.int8)}
    outputs = streamed.load(cflags=lazy_dma(1024))(inputs)
    assert_agree(outputs.values(), aot.compile(path).load()(inputs).values())


def test_a_smaller_buffer_needs_no_more_statements():
    layers, x = Layers(), placeholder("float32", (1, 16))
    graph = Graph((x,), (layers.dense(x, 1024),))
    target = resolve_target("generic")
    few, many = (compile_graph(model_of(graph), Options(stream_weights=size), target) for size in (32768, 2048))
    assert len(many.plan.calls) > 10 * len(few.plan.calls)
    assert many.sources.source.count("/* Step ") <= few.sources.source.count("/* Step ")
    outputs = run(graph, Build(cflags=lazy_dma(1024)), stream_weights=2048, debug_memory="poison")
    assert_agree(outputs, reference.run(graph, inputs_for(graph)))
