"""QONNX's quantisers, against their definition in numpy."""

import numpy as np
import pytest

from aot import CompileError, ops
from tests.models import BOTH_WAYS, assert_same, parse, random, run_reference, single
from tests.passes.quantization.layer import optimized

QONNX = "qonnx.custom_op.general"
F32 = np.float32
X = np.append(random(34) * 9, np.arange(-7, 7) / 4 + 0.25).astype(F32).reshape(4, 12)


def quant(scale, zero_point, bits, op_type="Quant", domain=QONNX, **attributes):
    constants = {"scale": F32(scale), "zero_point": F32(zero_point), "bits": F32(bits)}
    return single(op_type, {"x": X}, constants, 1, 1, domain, **attributes)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("bits", "signed", "narrow", "low", "high"),
    [(4, 1, 0, -8, 7), (4, 1, 1, -7, 7), (3, 0, 0, 0, 7), (3, 0, 1, 0, 6), (1, 0, 0, 0, 1), (12, 1, 0, -2048, 2047)],
)
@pytest.mark.parametrize(("scale", "zero"), [(0.5, 0), (0.5, 1), (0.25, 0.5), ([[0.5], [0.01], [2], [0.5]], 0)])
def test_ranges_scales_and_zero_points(bits, signed, narrow, low, high, scale, zero, run):
    wanted = (np.rint(np.clip(X / F32(scale) + F32(zero), low, high)) - F32(zero)) * F32(scale)
    assert_same(run(quant(scale, zero, bits, signed=signed, narrow=narrow), {"x": X}), [wanted])


@pytest.mark.parametrize(
    ("mode", "wanted"),
    [
        ("half_even", [-2, -2, 0, 1, 2]),
        ("CEIL", [-2, -1, 1, 2, 2]),
        ("FLOOR", [-3, -2, 0, 1, 1]),
        ("UP", [-3, -2, 1, 2, 2]),
        ("DOWN", [-2, -1, 0, 1, 1]),
        ("HALF_UP", [-3, -2, 1, 1, 2]),
        ("HALF_DOWN", [-2, -2, 0, 1, 1]),
    ],
)
def test_rounding_modes(mode, wanted):
    x = np.resize(F32([-2.5, -1.75, 0.5, 1.25, 1.5]), X.shape)
    (y,) = run_reference(quant(1, 0, 8, "IntQuant", "onnx.brevitas", rounding_mode=mode), {"x": x})
    assert y.flat[:5].tolist() == wanted


@BOTH_WAYS
def test_one_signed_bit_is_bipolar(run):
    wanted = [np.where(X >= 0, F32(0.3), F32(-0.3))]
    assert_same(run(quant(0.3, 0, 1, signed=1), {"x": X}), wanted)
    assert_same(run(single("BipolarQuant", {"x": X}, {"scale": F32([0.3])}, 1, 1, QONNX), {"x": X}), wanted)


def test_a_layer_between_quantisers_is_computed_in_integers():
    text = f"""g (float[2,6] x) => (y) {{ a = {QONNX}.Quant<narrow = 0>(x, s, z, eight)
        b = {QONNX}.Quant(w, s, z, four)  m = MatMul(a, b)
        y = {QONNX}.Quant<signed = 0, narrow = 0>(m, s, z, four) }}"""
    model = parse(text, domains={QONNX: 1}, w=random(6, 4), s=F32(0.125), z=F32(0), eight=F32(8), four=F32(4))
    assert [node.inputs[1].dtype.kind for node in optimized(model).nodes if isinstance(node, ops.MatMul)] == ["i"]


@pytest.mark.parametrize(("bits", "mode", "message"), [(0, "ROUND", "from 1 to 64"), (4, "DICE", "'DICE'")])
def test_refusals(bits, mode, message):
    with pytest.raises(CompileError, match=f"Quant.*{message}"):
        run_reference(quant(1, 0, bits, rounding_mode=mode), {})
