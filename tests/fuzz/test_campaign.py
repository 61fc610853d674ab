"""A slice of the differential fuzzer, and proof that it notices faults."""

from collections import Counter
from dataclasses import replace

import onnx
import pytest

from aot import ops
from aot.harness.build import Build
from aot.ir import Graph
from aot.options import Options
from aot.passes import pipeline
from aot.passes.rewrite import rewrite
from fuzz.campaign import run_batch, setting_for, shrunk
from fuzz.checks import FindError, Setting, check_code, check_graph
from fuzz.generate import Case, generate
from tests.models import parse, random_inputs

QUICK = Setting(Options(), Build(cflags="-O0"))


def finds(seeds, setting, **options):
    return [f"{find.case and find.case.name}: {find.error}" for find in run_batch(seeds, setting, Counter(), **options)]


def test_a_seed_gives_one_well_formed_model():
    for seed in range(15):
        onnx.checker.check_model(generate(seed).model)
    assert generate(7).model == generate(7).model != generate(8).model


def test_random_graphs_mean_the_same_in_c():
    tally = Counter()
    assert list(run_batch(range(200, 210), QUICK, tally)) == []
    assert tally["on generic"] == 10
    assert tally["against onnxruntime"] >= 8


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "first"),
    [
        ("native", 1000),
        ("cortex-m4", 1010),
        ("cortex-m55", 1020),
        ("armv8-a+dotprod", 1030),
        ("armv7-a", 1040),
        ("rv64gcv", 1050),
        ("wasm32", 1060),
    ],
)
def test_each_kind_of_target_in_some_mode(target, first):
    assert finds(range(first, first + 10), setting_for(first, [target])) == []


def test_a_wrong_pass_is_named_and_shrunk(monkeypatch):
    def forget_padding(graph):
        def rule(node, uses):
            return ops.pad(node.inputs[0], [pair[::-1] for pair in node.amounts], node.inputs[1])

        return rewrite(graph, rule, ops.Pad)

    monkeypatch.setattr(pipeline, "pipeline", lambda goal: [forget_padding])
    find = shrunk(next(run_batch(range(100), QUICK, Counter(), code=False, families=["movement"])))
    assert find.error.stage == "forget_padding differs"
    assert len(find.case.model.graph.node) == 1


def test_wrong_c_is_noticed():
    model = parse("g (float[3] a, float[3] b) => (y) { y = Sub(a, b) }")
    right = check_graph(Case("difference", model, random_inputs(model)), QUICK.options)
    swapped = replace(right, graph=Graph(right.graph.inputs[::-1], right.graph.outputs))
    with pytest.raises(FindError, match="C differs"):
        check_code([swapped], QUICK)


@pytest.mark.slow
def test_c_that_never_ends_is_noticed(monkeypatch):
    model = parse("g (float[3] a) => (y) { y = Neg(a) }")
    right = check_graph(Case("negation", model, random_inputs(model)), QUICK.options)
    monkeypatch.setattr("fuzz.checks.PATIENCE", 10)
    with pytest.raises(FindError, match="running hung"):
        check_code([right], replace(QUICK, build=Build(cflags="'-DMODEL_STEP_HOOK(step, output, size)=for (;;)'")))
