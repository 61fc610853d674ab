import numpy as np
import pytest
from onnx import helper

import aot
from aot import api, backend
from tests.models import parse


@pytest.fixture
def compilations(monkeypatch):
    """The inputs that each finished compilation fixed."""
    fixed, compile_model = [], api.compile

    def watched(model, **options):
        compiled = compile_model(model, **options)
        fixed.append(list(options["consts"]))
        return compiled

    monkeypatch.setattr(api, "compile", watched)
    return fixed


def test_only_inputs_that_decide_a_shape_are_fixed(compilations):
    model = parse("g (float[N] x, float k, int64[2] shape) => (float[?,?] y) { p = Mul(x, k) y = Reshape(p, shape) }")
    prepared, x = backend.prepare(model), np.arange(6, dtype=np.float32)
    for k, shape in ((2, [2, 3]), (3, [2, 3]), (3, [6, 1])):
        assert np.array_equal(prepared.run([x, np.float32(k), np.int64(shape)])["y"], (x * k).reshape(shape))
    assert compilations == [["shape"], ["shape"]]


def test_sequences_are_lists_and_may_hold_scalars():
    model = parse("g (seq(float[]) s, float x) => (seq(float) t) { t = SequenceInsert(s, x) }")
    (items,) = backend.run_model(model, {"s": [np.float32([1, 2])], "x": np.float32(3)})
    assert [item.tolist() for item in items] == [[1, 2], 3]


def test_run_node():
    (y,) = backend.run_node(helper.make_node("Clip", ["x", "", "high"], ["y"]), [np.float32([1, 5]), np.float32(2)])
    assert y.tolist() == [1, 2]


def test_wrong_use_is_refused():
    model = parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    with pytest.raises(aot.CompileError, match="must be CPU"):
        backend.prepare(model, "CUDA")
    with pytest.raises(aot.CompileError, match=r"takes the inputs \['x'\], and is given 0"):
        backend.run_model(model, [])
