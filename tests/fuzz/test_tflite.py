"""A slice of the TensorFlow Lite fuzzers, and proof that they notice faults."""

from collections import Counter

import pytest

from aot.frontend.tflite.operators import pooling
from aot.frontend.tflite.registry import OPERATORS
from aot.harness.build import Build
from aot.options import Options
from fuzz.campaign import setting_for
from fuzz.checks import Setting
from fuzz.mutate import outcome
from fuzz.tflite.builder import STEPS
from fuzz.tflite.campaign import run_batch
from fuzz.tflite.checks import Oracle
from fuzz.tflite.generate import generate
from fuzz.tflite.mutate import compile_file, mutated
from tests.frontend.tflite.models import needs_interpreters

QUICK = Setting(Options(), Build(cflags="-O0"))


@pytest.fixture(scope="module")
def oracle():
    return Oracle()


def finds(seeds, setting, oracle, **options):
    return [
        f"{find.case and find.case.name}: {find.error}"
        for find in run_batch(seeds, setting, Counter(), oracle, **options)
    ]


@pytest.mark.slow
def test_the_generator_writes_every_operator():
    cases = [generate(seed, [step.grow.__name__], 1) for step in STEPS for seed in range(70)]
    assert {each.name for case in cases for graph in case.subgraphs for each in graph.operators} == set(OPERATORS)
    assert generate(7).flatbuffer == generate(7).flatbuffer != generate(8).flatbuffer


@needs_interpreters
def test_random_graphs_agree_with_an_interpreter(oracle):
    assert finds(range(20), QUICK, oracle, code=False) == []


@needs_interpreters
@pytest.mark.slow
def test_each_step_agrees_with_an_interpreter(oracle):
    names, count = [step.grow.__name__ for step in STEPS], 4
    seeds = {name: range(k * count, (k + 1) * count) for k, name in enumerate(names)}
    assert [find for name in names for find in finds(seeds[name], QUICK, oracle, code=False, only=[name])] == []


@needs_interpreters
@pytest.mark.slow
@pytest.mark.parametrize(("target", "first"), [("native", 0), ("cortex-m4", 15), ("cortex-m55", 30)])
def test_each_kind_of_target_in_some_mode(oracle, target, first):
    assert finds(range(first, first + 15), setting_for(first, [target]), oracle) == []


@needs_interpreters
def test_a_wrong_rounding_is_noticed(oracle, monkeypatch):
    monkeypatch.setattr(pooling, "where", lambda condition, up, down: up)
    assert "differs from the interpreter" in finds(range(15), QUICK, oracle, code=False, only=["pool"])[0]


@pytest.mark.parametrize("count", [40, pytest.param(400, marks=pytest.mark.slow)])
def test_damaged_files_compile_or_are_refused(tmp_path, count):
    outcomes = set()
    for number in range(count):
        (tmp_path / "model.tflite").write_bytes(mutated([], number))
        outcomes.add(outcome(tmp_path / "model.tflite", compile_file))
    assert outcomes == {"compiled", "refused"}
