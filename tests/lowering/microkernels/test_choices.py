"""What the kernels decide, which needs no toolchain to see."""

import pytest

from aot.emit.functions import kernels_for
from aot.ir.window import Window
from aot.lowering.program import calls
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
    for size, channels in ((6, 8), (9, 24), (12, 33)):
        x = layers.input((1, size, size, channels))
        outputs += [layers.conv(x, channels, groups, SAME) for groups in (1, channels)]
    layers.pick = lambda *choices: choices[-1]
    program = layers.compile(map(layers.requantized, outputs), target, optimize="flash").plan.program
    kernels = set(kernels_for(list(calls(program.steps)), program.target).values())
    assert len(kernels) <= 3  # DSP has two dense routines: for weights that blend, and for those that do not
