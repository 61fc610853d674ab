"""The plain C of `generic`, which compilers are to vectorise."""

import re
import subprocess

import numpy as np
import pytest

import aot
from aot import ops
from aot.ir import constant
from aot.ir.types import I8, I16
from aot.ir.window import Window
from aot.lowering.program import calls
from tests.budgets.networks import network
from tests.lowering.microkernels.layers import Layers
from tests.lowering.programs import slow
from tests.models import parse, random


def chosen(compilation):
    return [call.selection.chosen.name for call in calls(compilation.plan.program.steps) if call.selection]


@pytest.mark.parametrize(("dtype", "cc"), [(I8, "gcc"), pytest.param(I16, "clang", marks=pytest.mark.slow)])
def test_random_layers(dtype, cc):
    layers = Layers(1, dtype)
    compilation = layers.check([layers.finished_layer() for _ in range(24)], "generic", "-pedantic", cc)
    assert sum("dots" in name for name in chosen(compilation)) >= 4


def test_sums_of_int16_wrap():
    layers = Layers(2, I16)
    x = layers.given(np.full((8, 1030), -32768, I16))
    compilation = layers.check([ops.matmul(x, constant(np.full((1030, 9), -128, I8)))], "generic", "-O3")
    assert "dots" in chosen(compilation)[0]


def test_only_a_build_for_speed_spends_ram_on_a_panel():
    layers = Layers(3)
    outputs = [layers.conv(layers.input((1, 8, 8, 16)), 16, windows=[Window(3, 1, 1, 1, 1)] * 2)]
    uses = {goal: "dots" in chosen(layers.compile(outputs, "generic", optimize=goal))[0] for goal in ("speed", "ram")}
    assert uses == {"speed": True, "ram": False}


def innermost_loops(model, cc, tmp_path):
    """The x86-64 assembly from each label to a jump back to it, where no label lies between."""
    aot.compile(model).write(tmp_path / "m.c")
    command = [*cc.split(), "-std=c99", "-O2", "-S", tmp_path / "m.c", "-o", "-"]
    assembly = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return [body for _, body in re.findall(r"^(\.L\w+):((?:(?!^\.L\w+:).)*?)\tj\w+\t\1$", assembly, re.M | re.S)]


COMPILERS = ["x86_64-linux-gnu-gcc", *slow("clang --target=x86_64-linux-gnu")]


@pytest.mark.parametrize("cc", COMPILERS)
def test_int8_comes_out_as_dot_products(cc, tmp_path):
    """Eight pixels by 16 inputs a trip. gcc has registers for all their sums."""
    loops = [loop for loop in innermost_loops(network("resnet_int8"), cc, tmp_path) if loop.count("pmaddwd") == 16]
    assert len(loops) >= 3
    assert "clang" in cc or not any(re.search(r"xmm\d+, -?\d*\(%rsp\)", loop) for loop in loops)


@pytest.mark.parametrize("cc", COMPILERS)
def test_float_sums_stay_in_vector_registers(cc, tmp_path):
    model = parse("g (float[16,64] x) => (y) { y = MatMul(x, w) }", w=random(64, 64))
    loops = [loop for loop in innermost_loops(model, cc, tmp_path) if loop.count("mulps") >= 8]
    assert loops and not any("%rsp" in loop for loop in loops)
