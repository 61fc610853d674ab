import os
from dataclasses import replace
from pathlib import Path

import pytest

from aot import ops, reference
from aot.compiler import compile_model
from aot.ir import Graph, placeholder
from aot.ir.expr import arg
from aot.ir.window import Window
from aot.memory.steps import Move, Rolling
from aot.options import Options
from aot.rounding import round_up
from tests.memory.networks import Layers, assert_agree, bottleneck, inputs_for, plan_of, run, stack


def rings(plan):
    return [call.operands["y"].ring for call in plan.calls]


def test_a_residual_block_keeps_only_the_rows_that_its_window_needs():
    whole, rolled = plan_of(bottleneck()), plan_of(bottleneck(), optimize="ram")
    assert rings(rolled) == [3, 1, None]
    assert rolled.scratch_size == 4 * 8 * 32 * 4 < whole.scratch_size / 8


def test_nothing_is_computed_twice():
    (chain,) = plan_of(bottleneck(), optimize="ram").program.steps
    assert [(pace.batches * pace.batch, pace.period) for pace in chain.paces] == [(32, 1)] * 3


def test_a_stride_slows_the_stages_after_it_and_needs_no_longer_rings():
    layers, x = Layers(), placeholder("float32", (1, 64, 32, 1))
    y = layers.same(x, 16)
    for channels in (32, 64, 1):
        y = layers.conv(y, channels, [Window(3, 2, 1, 1, 1)] * 2)
    plan = plan_of(Graph((x,), (y,)), optimize="ram")
    assert [pace.period for pace in plan.program.steps[0].paces] == [1, 2, 4, 8]
    assert rings(plan) == [3, 3, 3, None]


def test_two_layers_fill_one_ring_side_by_side():
    layers, x = Layers(), placeholder("float32", (1, 32, 8, 2))
    graph = Graph((x,), (layers.same(ops.concat([layers.same(x, 16, 1), layers.same(x, 16, 5)], 3), 2),))
    assert all(rings(plan_of(graph, optimize="ram"))[:2])
    assert_agree(run(graph, optimize="ram", debug_memory="poison"), reference.run(graph, inputs_for(graph)))


def test_layers_away_from_the_peak_stay_whole():
    layers, x = Layers(), placeholder("float32", (1, 32, 8, 4))
    narrow = layers.conv(layers.same(x, 64), 1, [Window(4, 4)] * 2)
    plan = plan_of(Graph((x,), (layers.same(layers.same(narrow, 2), 2),)), optimize="ram")
    assert [call in plan.rolled for call in plan.calls] == [True, True, False, False]


def test_nothing_rolls_where_it_would_save_nothing():
    assert not any(
        isinstance(step, Rolling) for step in plan_of(stack(2), optimize="ram", io_in_scratch=True).program.steps
    )


@pytest.mark.parametrize("dtype", ["float32", "int8"])
def test_moves_keep_a_deep_stack_near_the_size_of_one_layer(dtype):
    graph, options = stack(8, dtype), {"optimize": "ram", "io_in_scratch": True}
    plan = plan_of(graph, **options)
    assert any(isinstance(call, Move) for call in plan.calls)
    assert plan.scratch_size < 1.2 * graph.inputs[0].nbytes
    assert_agree(run(graph, **options, debug_memory="poison"), reference.run(graph, inputs_for(graph)))


@pytest.mark.slow
def test_mobilenet_v2_rolls_in_a_quarter_of_the_scratch():
    layers, x = Layers(), placeholder("float32", (1, 224, 224, 3))
    y = layers.conv(x, 32, [Window(3, 2, 1, 1, 1)] * 2)
    stages = [(1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1), (6, 160, 3, 2), (6, 320, 1, 1)]
    for growth, channels, repeats, stride in stages:
        for k in range(repeats):
            wide = layers.same(y, y.shape[-1] * growth, 1) if growth > 1 else y
            wide = layers.conv(wide, wide.shape[-1], [Window(3, 1 if k else stride, 1, 1, 1)] * 2, wide.shape[-1])
            y = layers.same(wide, channels, 1, residual=y if k else None)
    graph = Graph((x,), (ops.pool(layers.same(y, 1280, 1), "add", [Window(7)] * 2),))
    assert plan_of(graph, optimize="ram").scratch_size <= plan_of(graph).scratch_size / 4


@pytest.mark.slow
@pytest.mark.skipif("AOTC_MODELS" not in os.environ, reason="AOTC_MODELS names no folder of models")
@pytest.mark.parametrize("name", ["kws_f32", "resnet8_f32", "vww_f32", "ad_f32", "digits_f32", "mnist"])
@pytest.mark.parametrize("target", ["generic", "x86-64-v3"])
def test_scratch_is_no_more_than_the_tensors_that_are_live_at_once(name, target):
    plan = compile_model(Path(os.environ["AOTC_MODELS"], name, "model.onnx"), Options(target=target)).plan
    assert plan.scratch_size <= max(sum(round_up(b.size, plan.align) for b in live) for live in plan.live)


def mean(layers, x):
    total = ops.reduce(x, "add", [1, 2])
    return replace(total.node, epilogue=arg(0, total.dtype) * 3).output


ENDINGS = {
    "mean": mean,
    "largest": lambda _, x: ops.reduce(ops.reshape(x, (1, -1, x.shape[-1])), "max", [1]),
    "over time alone": lambda _, x: ops.reduce(ops.transpose(x, (0, 3, 1, 2)), "add", [2]),
    "dense": lambda layers, x: layers.dense(ops.reshape(x, (1, -1)), 5),
}


@pytest.mark.parametrize("dtype", ["float32", "int8"])
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_chain_ends_in_a_sum_over_its_rows(ending, dtype):
    layers, x = Layers(dtype), placeholder(dtype, (1, 61, 3, 2))
    graph = Graph((x,), (ENDINGS[ending](layers, layers.same(layers.same(x, 16), 16, groups=16)),))
    assert plan_of(graph, optimize="ram").scratch_size < plan_of(graph).scratch_size / 4
    assert_agree(run(graph, optimize="ram", debug_memory="poison"), reference.run(graph, inputs_for(graph)))


def test_an_image_that_the_epilogue_of_its_sum_reads_stays_whole():
    layers, x = Layers(), placeholder("float32", (1, 61, 3, 2))
    image = layers.same(layers.same(x, 32), 16)
    total, row = ops.reduce(image, "add", [1]), ops.slice_axis(image, 1, 0, 1)
    plus_row = replace(total.node, inputs=(image, row), epilogue=arg(0, x.dtype) + arg(1, x.dtype))
    graph = Graph((x,), plus_row.outputs)
    assert_agree(run(graph, optimize="ram", debug_memory="poison"), reference.run(graph, inputs_for(graph)))
