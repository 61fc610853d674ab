import numpy as np
import pytest

from aot.frontend import import_model
from aot.options import Options
from aot.passes.recognize_log_softmax import recognize_log_softmax
from tests.models import parse, run_compiled


def spelled_out(dtype="float", summed="last", shifted="x"):
    return parse(
        f"""g ({dtype}[3,3] x, {dtype}[3,3] other) => ({dtype}[3,3] y) {{
          top = ReduceMax({shifted}, last)
          d = Sub(x, top)
          e = Exp(d)
          total = ReduceSum(e, {summed})
          logged = Log(total)
          y = Sub(d, logged)
        }}""",
        first=[0],
        last=[1],
    )


def primitives(model):
    return [node.op for node in recognize_log_softmax(import_model(model, Options()).graph).nodes]


@pytest.mark.parametrize("dtype", ["float", "double"])
def test_it_becomes_one_primitive(dtype):
    assert primitives(spelled_out(dtype)) == ["softmax"]


def test_in_float16_it_stands_between_two_casts():
    assert primitives(spelled_out("float16")) == ["map", "softmax", "map"]


@pytest.mark.parametrize("change", [{"summed": "first"}, {"shifted": "other"}])
def test_other_formulas_stay(change):
    assert "softmax" not in primitives(spelled_out(**change))


def test_a_probability_next_to_one_keeps_its_logarithm():
    x = np.float32([[0, -30, -30]] * 3)
    (y,) = run_compiled(spelled_out(), {"x": x, "other": x})
    assert y[0, 0] == pytest.approx(-2 * np.exp(-30), rel=1e-5, abs=0)
