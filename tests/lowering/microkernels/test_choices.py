"""What the kernels decide, which needs no toolchain to see."""

from dataclasses import replace

import numpy as np
import pytest

from aot import ops
from aot.emit.functions import kernels_for
from aot.ir import constant
from aot.ir.expr import arg
from aot.ir.types import F32, I8, I32
from aot.ir.window import Window
from aot.lowering.microkernels.gemm_loops import DepthLoop
from aot.lowering.program import calls
from aot.ops.requantize import Rounding, requantize
from tests.lowering.microkernels.layers import Layers

SAME = [Window(3, 1, 1, 1, 1)] * 2


def only_call(layers, output, target="cortex-m4"):
    (call,) = calls(layers.compile([output], target).plan.program.steps)
    return call


@pytest.mark.parametrize(
    ("kind", "tile"),
    [("plain", None), ("left", None), ("relu", None), ("relu6", "int8"), ("residual", "int8"), ("float", "int32")],
)
def test_only_what_a_routine_cannot_finish_goes_through_a_tile(kind, tile):
    layers = Layers(0)
    call = only_call(layers, layers.requantized(layers.conv(layers.input((1, 6, 6, 8)), 8, windows=SAME), kind))
    assert (call.operands["tile"].dtype.name if "tile" in call.operands else None) == tile


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_a_matrix_vector_product_needs_no_temporary(target):
    layers = Layers(0)
    sums = layers.conv(layers.input((1, 1, 1, 641)), 16, windows=[Window()] * 2)
    assert only_call(layers, layers.requantized(sums), target).temporaries == ()


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4", "cortex-m55", "rv32imc"])
def test_layers_of_any_size_share_kernels_for_flash(target):
    layers, outputs = Layers(0), []
    layers.pick = lambda *choices: choices[0]
    for size, channels in ((6, 8), (9, 24), (12, 33), (7, 16), (5, 40)):
        x = layers.input((1, size, size, channels))
        outputs += [layers.conv(x, channels, groups, SAME) for groups in (1, channels)]
    layers.pick = lambda *choices: choices[-1]
    program = layers.compile(map(layers.requantized, outputs), target, optimize="flash").plan.program
    kernels = set(kernels_for(list(calls(program.steps)), program.target).values())
    assert len(kernels) <= 3  # one layer may do better with a kernel of its own


@pytest.mark.parametrize(("count", "shares"), [(1, False), (8, True)])
def test_a_shared_kernel_must_pay_for_itself(count, shares):
    layers = Layers(0)
    layers.pick = lambda *choices: choices[0]
    outputs = [layers.conv(layers.input((1, 6 + k, 6 + k, 8)), 8, windows=SAME) for k in range(count)]
    program = layers.compile(map(layers.requantized, outputs), "cortex-m4", optimize="flash").plan.program
    assert {call.label == "any_dense_i8" for call in calls(program.steps)} == {shares}


def chosen(layers, output, target="cortex-m4", **options):
    steps = layers.compile([output], target, **options).plan.program.steps
    return next(call.selection for call in calls(steps) if call.selection)


def pointwise(layers, weights, pixels=24):
    x = layers.input((pixels, len(weights)))
    return ops.matmul(x, constant(weights), layers.bias(weights.shape[1]))


def test_a_weight_that_cannot_be_blended_is_given_as_the_reason():
    layers = Layers(0)
    weights = np.full((64, 16), 100, I8)
    assert "blended" in chosen(layers, pointwise(layers, weights)).chosen.name
    weights[5, 3] = -128
    selection = chosen(layers, pointwise(layers, weights))
    assert "blended" not in selection.chosen.name
    faster = {refusal.reason for refusal in selection.refusals if refusal.cycles < selection.chosen.cycles}
    assert faster == {"a weight of -128 cannot be blended"}


@pytest.mark.parametrize("target", ["cortex-m0", "cortex-m4", "cortex-m55"])
def test_weights_of_four_bits_take_half_a_byte(target):
    layers = Layers(0)
    sizes = [chosen(layers, pointwise(layers, np.full((64, 32), most, I8)), target).chosen.weights for most in (7, 8)]
    assert sizes == [32 * (4 + 32), 32 * (4 + 64)]


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
@pytest.mark.parametrize("rounding", list(Rounding))
def test_both_roundings_are_done_in_registers(target, rounding):
    layers = Layers(0)
    sums = pointwise(layers, np.full((32, 16), 100, I8))
    epilogue = requantize(arg(0, I32), 2**30 + 1, right=9, zero_point=3, low=-128, high=127, rounding=rounding)
    assert "tile" not in only_call(layers, replace(sums.node, epilogue=epilogue.cast(I8)).output, target).operands


def test_a_product_of_two_activations_takes_a_microkernel():
    layers = Layers(0)
    selection = chosen(layers, ops.matmul(layers.input((24, 32)), layers.input((32, 24))))
    assert selection.chosen.name.startswith("gemm_i8_3x2c2_dsp")


def test_ram_that_is_allowed_buys_a_faster_kernel():
    layers = Layers(0)
    sums = layers.conv(layers.input((1, 16, 16, 32)), 32, windows=SAME)
    least, roomy = (chosen(layers, sums, **options).chosen for options in ({"optimize": "ram"}, {"max_ram": 1 << 20}))
    assert least.scratch < roomy.scratch
    assert roomy.cost(0) < 0.85 * least.cost(0)


def test_a_limit_that_leaves_no_room_for_a_panel_still_fits():
    layers = Layers(0, F32)
    sums = layers.conv(layers.input((1, 8, 8, 16)), 16, windows=SAME)
    assert chosen(layers, sums, max_ram=4).chosen.scratch == 0


@pytest.mark.parametrize(("steps", "most"), [(3, 4), (31, 13), (31, 5), (159, 5), (63, 1), (71, 13)])
def test_a_loop_over_depth_takes_every_step_within_its_code(steps, most):
    loop = DepthLoop.of(steps, most)
    assert loop.before + loop.trips * loop.unrolled - loop.skipped == steps
    assert loop.before + loop.unrolled <= most
    assert loop.trips <= steps / most + 2
