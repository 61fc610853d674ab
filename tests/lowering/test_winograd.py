import numpy as np
import pytest

from aot import ops
from aot.ir import constant
from aot.ir.expr import arg
from aot.ir.types import F32, F64, I8, I16, I32
from aot.ir.window import Window
from aot.lowering.winograd.transforms import SCHEMES
from aot.reference import evaluate_expr
from tests.lowering.programs import X86, Case, slow
from tests.lowering.test_sliding import float_epilogue, requantized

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

    result = apply(scheme.backward, apply(scheme.forward, inputs) * (scheme.filter() @ weights))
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


@pytest.mark.parametrize("target", [*X86[-1:], *slow(*X86[:-1], "armv8-a")])
def test_integers_stay_exact_at_their_extremes(target):
    case = Case(2)
    signs = case.data(I8, (32, 3, 3, 32)) < 0
    signs[0], signs[1] = True, False
    extreme = constant(np.where(signs, -128, 127), I8)
    x = case.given(np.where(case.data(I8, (1, 18, 17, 32)) < -100, -128, 127).astype(I8))
    outputs = [
        ops.conv(x, extreme, case.weights(I32, (32,)), SAME, fill=-128),
        requantized(
            case, ops.conv(case.input(I8, (1, 16, 16, 48)), case.weights(I8, (40, 3, 3, 48)), None, SAME, fill=9)
        ),
        ops.conv(x, extreme, constant(np.full(32, 2**27, I32)), SAME),
        ops.conv(x, extreme, constant(np.full(32, 2**30, I32)), SAME),
    ]
    layers = [label for label in case.labels(outputs, target) if "x" in label]
    assert layers == ["winograd4x4_i16", "winograd4x4_i16", "winograd2x2_i16", "conv3x3_i16"]
    case.check(outputs, target)


def test_padding_that_is_not_zero():
    case = Case(3)
    x = ops.cast(case.input(I8, (1, 16, 16, 32)), I16)
    case.check([ops.conv(x, case.weights(I8, (32, 3, 3, 32)), None, SAME, fill=5)], "native")


def test_where_it_is_not_used():
    case = Case()
    x, weights = case.input(F32, (1, 16, 16, 32)), case.data(F32, (32, 3, 3, 32))
    y = ops.conv(x, constant(weights), None, SAME)
    infinite = ops.conv(x, constant(np.where(weights > 3, np.inf, weights)), None, SAME)
    assert case.labels([y], "x86-64-v4") == ["winograd4x4_f32"]
    assert case.labels([y], "x86-64-v4", optimize="flash") == case.labels([y], "generic") == ["conv3x3_f32"]
    assert case.labels([infinite], "x86-64-v4") == ["conv3x3_f32"]
