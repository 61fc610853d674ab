import os
from pathlib import Path

import numpy as np
import pytest

from aot import ops
from aot.errors import CompileError
from aot.frontend import import_model
from aot.ir import Graph, constant, placeholder
from aot.options import Options
from aot.passes import PASS_NAMES, optimize, pipeline, prepare
from aot.passes.formulas import MOST_TERMS
from aot.passes.layouts import is_reshape
from aot.targets import resolve_target
from fuzz.checks import check_graph
from fuzz.generate import generate
from tests.models import parse, random
from tests.passes.graphs import assert_same_meaning

GENERIC = resolve_target("generic")


def residual_block():
    text = """g (float[1,4,6,6] x) => (y) {
        p = Pad(x, pads)
        c = Conv(p, w)
        n = BatchNormalization(c, a, b, a, v)
        s = Add(n, x)
        r = Relu(s)
        m = AveragePool<kernel_shape=[6,6]>(r)
        f = Flatten(m)
        y = Gemm(f, d)
    }"""
    weights = {"w": random(4, 4, 3, 3), "a": random(4), "b": random(4), "v": random(4) ** 2, "d": random(4, 3)}
    return import_model(parse(text, pads=[0, 0, 1, 1] * 2, **weights), Options(channels_last=["x"])).graph


def steps(graph):
    return [node.op for node in graph.nodes if node.op != "view" or not is_reshape(node.output)]


def test_a_residual_block_is_one_step_for_each_layer():
    graph = residual_block()
    optimized = optimize(graph, Options(), GENERIC)
    assert steps(optimized) == ["conv", "reduce", "matmul"]
    assert_same_meaning(graph, optimized)
    origins = " ".join(optimized.nodes[0].origin)
    assert all(name in origins for name in ("Pad", "Conv", "BatchNormalization", "Add", "Relu"))


def test_each_pass_that_is_not_disabled_is_observed():
    seen = []
    options = Options(disable_passes=["eliminate_pad"])
    result = optimize(residual_block(), options, GENERIC, lambda *arguments: seen.append(arguments))
    result = prepare(result, options, GENERIC, None, lambda *arguments: seen.append(arguments))
    assert {name for name, _, _ in seen} == set(PASS_NAMES) - {"eliminate_pad"}
    assert seen[-1][1] is result
    assert "pad" in steps(result)


@pytest.mark.parametrize(
    ("name", "message"),
    [("fuse", "no pass 'fuse'.*fuse_maps"), ("eliminate_data_type", "cannot"), ("store_padding", "cannot")],
)
def test_what_cannot_be_disabled_is_refused(name, message):
    with pytest.raises(CompileError, match=message):
        optimize(residual_block(), Options(disable_passes=[name]), GENERIC)


def test_the_graph_is_verified_after_each_pass(monkeypatch):
    def stray(graph):
        return Graph(graph.inputs, (placeholder(np.float32, (1,)),))

    monkeypatch.setattr(pipeline, "pipeline", lambda goal: [stray])
    with pytest.raises(CompileError, match="not an input"):
        optimize(residual_block(), Options(), GENERIC)


def test_a_long_chain_becomes_maps_of_bounded_size():
    x = y = placeholder(np.float32, (4,))
    for _ in range(300):
        y = ops.compute(lambda a, b: a * 0.5 + b, y, x)
    optimized = optimize(Graph((x,), (y,)), Options(), GENERIC)
    assert 1 < len(optimized.nodes) < 30
    assert max(len(node.expr.terms()) for node in optimized.nodes) <= MOST_TERMS
    assert_same_meaning(Graph((x,), (y,)), optimized)


def test_weights_from_a_long_loop_are_left_to_the_run():
    x, state, go = placeholder(np.float32, (1, 2)), placeholder(np.float32, (2, 2)), constant(True)
    (weights,) = ops.loop(Graph((state,), (go, ops.scalar("sin", state))), 10**9, go, [constant(random(2, 2))])
    assert steps(optimize(Graph((x,), (ops.matmul(x, weights),)), Options(), GENERIC)) == ["loop", "matmul"]


def test_weights_that_cannot_be_computed_are_refused():
    x = placeholder(np.float32, (1, 2))
    with ops.standing_for(["the lookup"]):
        weights = ops.gather(constant(random(2, 2)), constant([0, 5]))
    with pytest.raises(CompileError, match="the lookup: an index is out of range"):
        optimize(Graph((x,), (ops.matmul(x, weights),)), Options(), GENERIC)


def test_the_manual_lists_every_pass():
    manual = (Path(__file__).parents[2] / "docs" / "passes.md").read_text()
    assert [name for name in PASS_NAMES if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(("target", "seeds"), [("x86-64-v4", range(40)), ("cortex-m4", range(40, 65))])
def test_random_graphs_mean_the_same_after_each_pass(target, seeds):
    for seed in seeds:
        check_graph(generate(seed), Options(target=target), every_pass=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["kws_f32", "resnet8_f32", "vww_f32", "ad_f32"])
def test_mlperf_tiny_keeps_no_transpose_copy_or_map(name):
    if "AOTC_MODELS" not in os.environ:
        pytest.skip("AOTC_MODELS names no folder of models")
    model = import_model(Path(os.environ["AOTC_MODELS"], name, "model.onnx"), Options())
    assert set(steps(optimize(model.graph, Options(), GENERIC))) <= {"conv", "matmul", "reduce", "softmax"}
