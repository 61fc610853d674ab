import ml_dtypes
import numpy as np
import pytest

from aot.compiler import compile_model
from aot.options import Options
from aot.report.facts import report_of
from tests.lowering.programs import slow
from tests.models import check, parse, random, run_compiled
from tests.passes.quantization.layer import integers

ROWS = 9


def blocked(dtype, depth, columns, block, *, symmetric=False):
    """A layer with a bias, a residual and an activation, whose weights are stored transposed."""
    generator, blocks = np.random.default_rng(0), -(-depth // block)
    zero_point = integers(generator, dtype, columns, blocks)
    text = f"""g (float[1,{ROWS},{depth}] x, float[1,{ROWS},{columns}] r) => (y) {{
        d = DequantizeLinear<axis=1, block_size={block}>(q, scale, zero) w = Transpose(d)
        p = MatMul(x, w) b = Add(p, bias) s = Add(b, r) y = Relu(s) }}"""
    return parse(
        text,
        q=integers(generator, dtype, columns, depth),
        scale=generator.uniform(0.001, 0.01, (columns, blocks)).astype(np.float32),
        zero=np.full_like(zero_point, 3) if symmetric else zero_point,
        bias=random(columns),
    )


@pytest.mark.parametrize("target", ["native", *slow("generic", "armv8-a")])
@pytest.mark.parametrize(
    ("dtype", "depth", "columns", "block", "symmetric"),
    [(ml_dtypes.uint4, 90, 150, 32, False), (ml_dtypes.int4, 35, 20, 7, True), (np.int8, 64, 128, 16, False)],
)
def test_the_result_is_that_of_the_whole_matrix(dtype, depth, columns, block, symmetric, target):
    inputs = {"x": random(1, ROWS, depth), "r": random(1, ROWS, columns)}
    check(blocked(dtype, depth, columns, block, symmetric=symmetric), inputs, run_compiled, target=target)


@pytest.mark.parametrize("symmetric", [True, False])
def test_scratch_holds_one_panel_and_a_byte_two_weights(symmetric):
    model = blocked(ml_dtypes.uint4, 128, 1024, 32, symmetric=symmetric)
    facts = report_of(compile_model(model, Options(target="x86-64-v4")))
    assert facts["scratch_bytes"] <= 128 * 64 * 4
    assert facts["weight_bytes"] < 0.7 * 128 * 1024
