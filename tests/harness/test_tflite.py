"""`verify --against tflite`"""

from dataclasses import replace

import numpy as np
import pytest

import aot
from aot import CompileError
from aot.frontend.common import fixed_point
from aot.harness.tflite import Interpreter, RefusalError, runtime
from fuzz.tflite.writer import Tensor, serialized
from tests.command import DIGITS
from tests.frontend.tflite.models import PLAIN, classifier, constant, needs_interpreters, running_sum, saved, single

pytestmark = needs_interpreters


def verified(folder, *subgraphs, **options):
    return aot.verify(saved(folder, *subgraphs), against="tflite", cflags="-O0", **options)


@pytest.mark.parametrize("options", [{"quantized_io": True}, {"outputs": ["scores", "y"]}], ids=["integers", "cut"])
def test_micro_judges_what_it_takes(tmp_path, options):
    result = verified(tmp_path, classifier(), **options)
    assert (result.passed, result.excuse, result.notes) == (True, "", ["the oracle is TensorFlow Lite Micro"])


def test_the_samples_are_one_stream(tmp_path):
    result = verified(tmp_path, *running_sum(np.int8([-128, -100])), inputs=[{"t0": np.full((4, 2), -120, np.int8)}])
    assert (result.passed, result.samples, result.outputs[0].max_error) == (True, 4, 0)


def test_one_wrong_step_fails(tmp_path, monkeypatch):
    right = fixed_point.Multiplier.of
    monkeypatch.setattr(fixed_point.Multiplier, "of", lambda factor: right(factor * 1.004))
    result = verified(tmp_path, classifier(), quantized_io=True, samples=10)
    assert (result.outputs[0].max_error, result.fault.stage) == (1, "import")


def test_a_later_wheel_may_differ_and_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(runtime, "version", lambda package: "0.dev20261023182759")
    monkeypatch.setattr(Interpreter, "run", lambda self, inputs: [np.zeros((1, 3), np.float32)])
    assert "derives the multiplier of FULLY_CONNECTED in another way" in verified(tmp_path, classifier()).excuse


def test_litert_judges_the_rest_and_says_where_it_differs(tmp_path):
    x, y = Tensor("float32", (1, 8)), Tensor("float32", (1, 4))
    weights = constant(np.arange(-112, 112, 7).reshape(4, 8), "int8", scale=0.01)
    graph = single("FULLY_CONNECTED", [x, weights], y, PLAIN)
    result = verified(tmp_path, graph)
    assert result.passed
    assert result.notes[0].startswith("the oracle is LiteRT's reference kernels, as TensorFlow Lite Micro has no")
    assert "quantises the activations" in result.excuse
    assert not verified(tmp_path, graph, atol=1e-6, rtol=0)


def test_each_oracle_names_the_other_for_its_format(tmp_path):
    with pytest.raises(CompileError, match="use --against onnxruntime"):
        aot.verify(DIGITS, against="tflite", cflags="-O0")
    with pytest.raises(CompileError, match="use --against tflite"):
        aot.verify(saved(tmp_path, classifier()), against="onnxruntime", cflags="-O0")


def test_missing_interpreters_are_named(tmp_path, monkeypatch):
    for name in ("MICRO", "LITERT"):
        monkeypatch.setattr(runtime, name, replace(getattr(runtime, name), package=f"no-{name.lower()}"))
    with pytest.raises(CompileError, match="pip install no-micro no-litert"):
        verified(tmp_path, classifier())


def test_an_interpreter_that_dies_is_a_message():
    interpreter = Interpreter()
    interpreter.load_micro(serialized(classifier()), 1, 1 << 16)
    interpreter._worker.kill()
    with pytest.raises(RefusalError, match="it crashed"):
        interpreter.run([np.zeros((1, 8), np.float32)])
