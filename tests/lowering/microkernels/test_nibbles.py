"""The matrix-vector product that reads 4-bit weights as they are stored."""

import numpy as np
import pytest

from aot import ops
from aot.ir import constant
from aot.ir.types import I8
from tests.lowering.microkernels.layers import Layers

pytestmark = pytest.mark.slow
KERNEL = "gemm_i8_1x4c4_i4_dsp"


@pytest.mark.parametrize("cflags", ["", "-O0"])
def test_any_depth_and_number_of_channels(cflags):
    layers, outputs = Layers(1), []
    for depth, channels in ((48, 16), (51, 22), (257, 7), (6, 64), (130, 13)):
        weights = constant(layers.random.integers(-8, 8, (depth, channels)), I8)
        sums = ops.matmul(layers.input((1, depth)), weights, layers.bias(channels))
        outputs.append(layers.requantized(sums) if channels % 2 == 0 else sums)
    assert KERNEL in layers.check(outputs, "cortex-m4", cflags=cflags).sources.source


@pytest.mark.parametrize(("depth", "is_taken"), [(508, True), (512, False)])
def test_the_deepest_sums_that_fit(depth, is_taken):
    layers = Layers(2)
    x = layers.given(np.full((1, depth), -128, I8))
    sums = ops.matmul(x, constant(np.full((depth, 32), -8, I8)), layers.bias(32))
    assert (f"aot_{KERNEL}" in layers.check([sums], "cortex-m4").sources.source) == is_taken
