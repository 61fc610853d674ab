import sys

import numpy as np
import onnx
import pytest

from aot import ops, reference
from aot.intervals import assume, element_intervals, expr_range, largest_partial_sum, span, sum_interval
from aot.ir import Graph, constant, placeholder
from aot.ir.expr import arg, call, clamp, where
from aot.ir.types import I8, I32, I64, U8
from aot.ir.window import Window
from tests import models
from tests.command import SCRIPTS, run

BYTES = np.stack(np.meshgrid(np.arange(-128, 128), np.arange(256))).reshape(2, -1)


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a + b,
        lambda a, b: a - b,
        lambda a, b: call("neg", a),
        lambda a, b: call("abs", a),
        lambda a, b: call("abs", b - 300),
        lambda a, b: a * b,
        lambda a, b: b / (a + 129),
        lambda a, b: clamp(a * b, -5, 900),
        lambda a, b: where(a < b, a, b + 7),
        lambda a, b: call("mulhi", a * 2**20, b * 2**20),
    ],
)
def test_a_range_is_the_least_and_the_most_of_all_inputs(formula):
    expr = formula(arg(0, I8).cast(I32), arg(1, U8).cast(I32))
    results = reference.evaluate_expr(expr, [BYTES[0].astype(I8), BYTES[1].astype(U8)])
    low, high = expr_range(expr)
    assert low == results.min()
    assert high == results.max() or (expr.op == "where" and high > results.max())


def test_what_may_overflow_can_be_anything():
    assert expr_range(arg(0, I8) + 1) == (-128, 127)


def test_a_shape_has_an_interval_for_each_element():
    extent = placeholder(I64, [1])
    assume(extent, 1, 9)
    found = element_intervals(ops.compute(lambda size: size * 2, ops.concat([constant([3], I64), extent], 0)))
    assert (found.low.tolist(), found.high.tolist()) == ([6, 2], [6, 18])


def test_a_sum_is_bounded_by_the_inputs_that_follow_the_signs_of_its_weights():
    weights = np.random.default_rng(0).integers(-128, 128, (1, 5, 4)).astype(I8)
    x = placeholder(I8, (1, 5, 4))
    y = ops.conv(x, constant(weights), constant([11], I32), [Window(5)])
    extremes = [np.where(sign, 127, -128).astype(I8) for sign in (weights < 0, weights > 0)]
    reached = tuple(reference.run(Graph((x,), (y,)), [each])[0].item() for each in extremes)
    assert span(y) == sum_interval(y.node).hull == reached
    assert largest_partial_sum(y.node) == 128 * np.abs(weights.astype(I32)).sum()


PEAK = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True); print(r.getrusage(-1)[2])"


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cortex-m4", "x86-64-v3"])
@pytest.mark.parametrize(
    ("layer", "inputs", "shape"), [("MatMul", "1,2048", (2048, 4096)), ("Conv", "1,910,16,16", (1024, 910, 3, 3))]
)
def test_a_layer_of_8_mb_compiles_in_250(layer, inputs, shape, target, tmp_path):
    text = f"""g (int8[{inputs}] x) => (y) {{
        real = DequantizeLinear(x, scale, zero)
        weights = DequantizeLinear(w, step)
        sums = {layer}(real, weights)
        y = QuantizeLinear(sums, scale, zero)
    }}"""
    weights = np.random.default_rng(0).integers(-127, 128, shape, I8)
    model = models.parse(text, w=weights, scale=np.float32(0.1), step=np.float32(0.001), zero=np.int8(3))
    onnx.save(model, tmp_path / "m.onnx")
    done = run(sys.executable, "-c", PEAK, SCRIPTS / "aotc", "m.onnx", "-o", "m.c", "--target", target, cwd=tmp_path)
    assert int(done.stdout.split()[-1]) * 1024 <= 250e6
