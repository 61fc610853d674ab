"""The C of real models draws no warning and gives right answers.

The models are the examples, and each NAME/model.onnx in the folder $AOTC_MODELS, with its test_data_set folders.
cppcheck is slow, so it reads only the examples unless $AOTC_CPPCHECK_ALL is set.
"""

import json
import os
from pathlib import Path

import onnx
import pytest
from onnx import numpy_helper

import aot
from tests.command import BEEP, DIGITS, DIGITS_INT8, DIGITS_TFLITE, run

pytestmark = pytest.mark.slow
FOLDER = os.environ.get("AOTC_MODELS")
EXAMPLES = [DIGITS, DIGITS_INT8, DIGITS_TFLITE, BEEP]
MODELS = [*EXAMPLES, *(sorted(Path(FOLDER).glob("*/model.onnx")) if FOLDER else ())]
WARNINGS = "-Wall -Wextra -Wshadow -Wdouble-promotion -Wvla -Werror"
each_model = pytest.mark.parametrize("model", MODELS, ids=lambda path: path.parent.name)


def options_for(model):
    """The shapes of the test inputs, and as constants those that a case.json lists under "const"."""
    tensors = map(onnx.load_tensor, model.parent.glob("test_data_set_0/input_*.pb"))
    inputs = {tensor.name: numpy_helper.to_array(tensor) for tensor in tensors}
    settings = model.with_name("case.json")
    fixed = json.loads(settings.read_text()).get("const", []) if settings.exists() else []
    consts = {name: inputs.pop(name).tolist() for name in fixed}
    return {"consts": consts, "shapes": {name: array.shape for name, array in inputs.items()}}


@each_model
def test_native_code_verifies_and_draws_no_warning_from_gcc(model):
    stored = {"inputs": model.parent, "against": "stored"} if model.with_name("test_data_set_0").exists() else {}
    result = aot.verify(model, target="native", cc="gcc", cflags=WARNINGS, **stored, **options_for(model))
    assert result.passed, result.fault


@each_model
def test_portable_code_draws_no_warning_from_gcc_or_clang(model, tmp_path):
    aot.compile(model, **options_for(model)).write(tmp_path / "model.c")
    for compiler in ("gcc", "clang"):
        run(compiler, "-std=c99", "-pedantic", *WARNINGS.split(), "-fsyntax-only", "model.c", cwd=tmp_path)


@pytest.mark.parametrize(
    "model", MODELS if "AOTC_CPPCHECK_ALL" in os.environ else EXAMPLES, ids=lambda path: path.parent.name
)
def test_cppcheck_finds_nothing(model, tmp_path):
    aot.compile(model, **options_for(model)).write(tmp_path / "model.c")
    checks = ["--enable=warning", "--error-exitcode=1", "--std=c99", "--max-configs=1", "--quiet"]
    run("cppcheck", *checks, "model.c", cwd=tmp_path)
