import ml_dtypes
import numpy as np
import pytest

from aot import ops
from aot.compiler import compile_model
from aot.ir import constant
from aot.ir.types import F32
from aot.ir.window import Window
from aot.options import Options
from aot.report.facts import report_of
from tests.lowering.programs import TARGETS, Case, slow
from tests.models import parse, random

HALVES = [np.float16, ml_dtypes.bfloat16]
LAYERS = {
    "dense": ("[2,64]", (64, 64), "y = MatMul(x, w)"),
    "scaled": ("[2,64]", (64, 64), "n = LayerNormalization(x, v, v) p = Gemm<transB=1>(n, w) y = Mul(p, v)"),
    "normalised": ("[1,64,4,4]", (64, 64, 3, 3), "c = Conv(x, w) y = BatchNormalization(c, v, v, v, v)"),
    "transposed": ("[1,64,4,4]", (64, 16, 4, 4), "y = ConvTranspose<strides=[2,2]>(x, w)"),
    "recurrent": ("[3,1,64]", (1, 192, 64), "n = Neg(w) y = GRU<hidden_size=64>(x, w, n)"),
}


def weight_bytes(model, target="cortex-m4"):
    return report_of(compile_model(model, Options(target=target)))["weight_bytes"]


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("layer", LAYERS)
def test_weights_stay_narrow(layer, dtype):
    shape, weights, nodes = LAYERS[layer]
    w = random(*weights).astype(dtype)
    model = parse(f"g ({w.dtype.name}{shape} x) => (y) {{ {nodes} }}", 22, w=w, v=abs(random(64)).astype(dtype))
    assert weight_bytes(model) <= 1.15 * w.nbytes * (1 + (layer == "recurrent"))


@pytest.mark.parametrize(("taps", "stride"), [(1, 1), (3, 2)])
def test_a_large_core_widens_no_convolution_that_winograd_cannot_take(taps, stride):
    w = random(64, 64, taps, taps).astype(np.float16)
    model = parse(f"g (float16[1,64,8,8] x) => (y) {{ y = Conv<strides=[{stride},{stride}]>(x, w) }}", w=w)
    assert weight_bytes(model, "x86-64-v3") <= 1.15 * w.nbytes


def test_a_table_that_is_cast_stays_narrow():
    table = random(100, 32).astype(np.float16)
    model = parse("g (int64[3] x) => (y) { t = Cast<to=1>(table) y = Gather(t, x) }", table=table)
    assert weight_bytes(model) == table.nbytes


def test_weights_that_are_only_round_stay_on_the_float_kernels():
    w = np.sign(random(64, 64))
    assert weight_bytes(parse("g (float[2,64] x) => (y) { y = MatMul(x, w) }", w=w)) >= w.nbytes


@pytest.mark.parametrize("target", [*TARGETS, *slow("cortex-m4", "cortex-m55")])
def test_kernels_widen_every_kind_of_number(target):
    case, outputs = Case(), []
    for dtype in HALVES:
        w = random(67, 21).astype(dtype)
        w[:, 0] = (random(67) * 1e-6).astype(dtype)  # subnormal in float16
        w[0, 1], w[0, 2] = np.inf, -np.inf
        product = ops.matmul(case.input(F32, (5, 67)), constant(w, F32))
        filters = constant(random(130, 3, 3, 1).astype(dtype), F32)
        depthwise = ops.conv(case.input(F32, (1, 4, 5, 130)), filters, None, [Window(3)] * 2, 130)
        outputs += [product, ops.slice_axis(product, 1, 0, 1), depthwise]
    case.check(outputs, target, optimize="ram")
