import numpy as np
import pytest

from aot import ops
from aot.ir import constant
from aot.ir.expr import arg
from aot.ir.types import F32, F64
from aot.ir.window import Window
from aot.lowering.winograd.transforms import SCHEMES
from aot.reference import evaluate_expr
from tests.lowering.programs import X86, Case, slow
from tests.lowering.test_sliding import float_epilogue

SAME = [Window(3, 1, 1, 1, 1)] * 2


@pytest.mark.parametrize("scheme", SCHEMES, ids=lambda scheme: scheme.outputs)
def test_a_scheme_is_a_correlation(scheme):
    case = Case()
    inputs, weights = case.data(F64, scheme.size), case.data(F64, 3)
    symbols = [arg(k, F64) for k in range(scheme.size)]

    def apply(transform, values):
        unfused = (
            e.transform(lambda t: t.args[0] * t.args[1] + t.args[2] if t.op == "fma" else None)
            for e in transform(symbols)
        )
        return np.array([evaluate_expr(expr, values) for expr in unfused])

    result = apply(scheme.backward, apply(scheme.forward, inputs) * (scheme.filter @ weights))
    np.testing.assert_allclose(result, np.correlate(inputs, weights), atol=1e-12)


@pytest.mark.parametrize("target", [*X86[-1:], *slow(*X86[:-1], "armv8-a")])
def test_convolutions_of_awkward_shapes(target):
    case, outputs = Case(1), []
    for shape, channels, windows in [
        ((1, 16, 16, 32), 32, SAME),
        ((2, 19, 23, 29), 41, [Window(3, 1, 1, 0, 2), Window(3, 1, 1, 3, 0)]),
        ((1, 6, 6, 96), 96, SAME),
        ((1, 30, 22, 48), 24, [Window(3)] * 2),
    ]:
        weights, bias = case.weights(F32, (channels, 3, 3, shape[-1])), case.weights(F32, (channels,))
        outputs.append(float_epilogue(case, ops.conv(case.input(F32, shape), weights, bias, windows)))
    assert all(label.startswith("winograd") for label in case.labels(outputs, target))
    case.check(outputs, target, tolerance=2e-5)


def test_where_it_is_not_used():
    case = Case()
    x, weights = case.input(F32, (1, 16, 16, 32)), case.data(F32, (32, 3, 3, 32))
    y = ops.conv(x, constant(weights), None, SAME)
    infinite = ops.conv(x, constant(np.where(weights > 3, np.inf, weights)), None, SAME)
    assert case.labels([y], "x86-64-v4") == ["winograd4x4_f32"]
    assert case.labels([y], "x86-64-v4", optimize="flash") == case.labels([y], "generic") == ["conv3x3_f32"]
    assert case.labels([infinite], "x86-64-v4") == ["conv3x3_f32"]
