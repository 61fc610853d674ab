from dataclasses import fields

import numpy as np
import pytest

import aot
from aot.harness.build import Build
from aot.harness.verify.metrics import Tolerance
from aot.harness.verify.verification import VerifyRequest
from aot.options import kinds
from aot.options.table import COMPILE_OPTIONS, HARNESS_OPTIONS
from tests.models import parse
from tests.option_tables import derived_files

NEGATE = parse("g (float[3] x) => (y) { y = Neg(x) }")
X = np.ones(3, np.float32)


def test_cmake_and_the_manual_follow_the_table():
    stale = [path.name for path, text in derived_files().items() if path.read_text(encoding="utf-8") != text]
    assert not stale, "run `python -m tests.option_tables`"


def test_each_option_that_repeats_has_an_example_that_python_takes():
    for option in [*COMPILE_OPTIONS, *HARNESS_OPTIONS]:
        if isinstance(option.kind, kinds.Repeated):
            assert option.checked(eval(option.example, {"aot": aot, "np": np})), option.flag


def test_each_keyword_of_verify_reaches_the_harness():
    taken = {field.name for record in (VerifyRequest, Tolerance, Build) for field in fields(record)}
    assert {option.keyword for option in HARNESS_OPTIONS} <= taken


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": 2}, "no option 'sample'; the options are .* samples"),
        ({"samples": 0}, "samples is 0, and must be a whole number, at least 1"),
        ({"against": "torch"}, "must be reference, onnxruntime, tflite or stored"),
        ({"rtol": "1e-3"}, "rtol is '1e-3', and must be finite"),
        ({"cflags": ["-Os"]}, "must be text"),
        ({"link": "a.c"}, r"list of files, as in \['a.c'\]"),
        ({"inputs": X}, "a dict of arrays by name"),
    ],
)
def test_a_wrong_keyword_of_verify_is_refused(options, message):
    with pytest.raises(aot.CompileError, match=message):
        aot.verify(NEGATE, **options)


def test_inputs_are_one_source_or_several(tmp_path):
    np.save(tmp_path / "x.npy", X)
    assert aot.verify(NEGATE, inputs=tmp_path / "x.npy").samples == 1
    assert aot.verify(NEGATE, inputs=[tmp_path / "x.npy", {"x": X}]).samples == 2


def test_python_times_the_passes(capsys):
    aot.compile(NEGATE, time_passes=True)
    assert "import" in capsys.readouterr().err
