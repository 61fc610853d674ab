"""A build that --fit accepts is held to a linker script of that size, and to the stack that a call uses."""

import re

import onnx
import pytest

import aot
from aot.compiler import compile_model
from aot.harness.bench import Bench
from aot.harness.build import Build
from aot.harness.totals import measure_totals
from aot.options import Options
from aot.targets.timings import TYPICAL_FLASH
from tests.budgets.networks import Int8, inputs_for, network
from tests.command import aotc
from tests.emit.c_programs import refusal, tool

CHIP = """
MEMORY {{ RAM : ORIGIN = 0x20000000, LENGTH = {ram}  FLASH : ORIGIN = 0, LENGTH = {flash} }}
SECTIONS {{
    .text : {{ *(.text*) *(.rodata*) *(.ARM.exidx*) }} > FLASH
    .data : {{ *(.data*) }} > RAM AT > FLASH
    .bss : {{ *(.bss*) . += {stack}; }} > RAM
}}
"""
CAMERA = {"target": "cortex-m4", "quantized_io": True, "io_in_scratch": True, "channels_last": ["x"]}


def separable():
    net = Int8()
    x = net.conv(net.input((1, 3, 16, 16), 3), 16, (3, 3))
    return net.model(net.conv(net.conv(x, 16, (5, 5), stride=2, groups=16), 8, (1, 1)))


def link(folder, compiled, ram, flash, stack, expect=tool):
    compiled.write(folder / "model.c")
    (folder / "chip.ld").write_text(CHIP.format(ram=ram, flash=flash, stack=stack))
    flags = [*compiled.report()["flags"], "-std=c99", "-O2", "-ffunction-sections", "-fdata-sections", "-nostartfiles"]
    return expect(folder, "arm-none-eabi-gcc", *flags, "-Wl,--gc-sections,-emodel_run", "-Tchip.ld", "model.c", "-lm")


def called(compiled):
    compilation = compiled._compilation
    return Bench(compilation, inputs_for(compilation), Build(), TYPICAL_FLASH).whole_call()


def time_of(call):
    """On a chip between one with slow flash and one with none, which is what kernels are chosen for."""
    return call.modelled_cycles.total - call.modelled_cycles.waiting / 2


def least(model, **options):
    with pytest.raises(aot.CompileError, match="nothing fits") as refused:
        aot.compile(model, fit=(1, 1), **options)
    return tuple(map(int, re.search(r"would is --fit (\d+),(\d+)", str(refused.value)).groups()))


@pytest.mark.slow
def test_a_model_links_into_each_budget_and_gets_no_slower_as_they_grow(tmp_path):
    model = separable()
    smallest = least(model, **CAMERA)
    unlimited = aot.compile(model, fit=(1 << 30, 1 << 30), **CAMERA)
    most = unlimited.report()["fit"]
    assert smallest[0] < most["ram"]
    cycles = []
    for ram, flash in [smallest, (most["ram"], most["flash"] - 400), (most["ram"], most["flash"])]:
        compiled = aot.compile(model, fit=(ram, flash), **CAMERA)
        call = called(compiled)
        link(tmp_path, compiled, ram, flash, call.stack)
        cycles.append(time_of(call))
    assert cycles[0] > cycles[1] >= 0.99 * cycles[2]  # kernels are chosen by estimates
    assert cycles[-1] <= 1.01 * time_of(called(aot.compile(model, **CAMERA)))
    assert "overflowed" in link(tmp_path, unlimited, most["ram"], most["flash"] - 200, 0, expect=refusal)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "build"),
    [
        ("cortex-m0", Build()),
        ("cortex-m4", Build(cc="clang --target=arm-none-eabi --sysroot=/usr/lib/arm-none-eabi")),
        ("rv32imc", Build()),
    ],
)
def test_the_totals_count_library_routines_and_their_stack(target, build):
    compilation = compile_model(network("recurrent_f32"), Options(target=target))
    totals = measure_totals(compilation, build)
    call = Bench(compilation, inputs_for(compilation), build).whole_call()
    assert call.stack <= totals.stack <= call.stack + 256
    assert call.footprint.flash <= totals.flash <= call.footprint.flash + 256
    assert totals.io == 4 * (8 * 12 + 8 * 4)


@pytest.mark.slow
def test_the_refusal_names_interface_options_that_make_it_fit():
    model, budget = separable(), (4 << 10, 64 << 10)
    with pytest.raises(aot.CompileError, match=r"With --quantized-io.*, it fits") as refused:
        aot.compile(model, target="cortex-m4", fit=budget)
    assert "of inputs and outputs" in str(refused.value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fit": 4096}, "bytes of RAM and of flash"),
        ({"fit": (1, 2), "max_ram": 5}, "leave out --optimize, --max-ram"),
        ({"cflags": "-Os"}, "are for --fit"),
        ({"fit": (1, 2), "cc": "no-such-gcc"}, "cannot find no-such-gcc"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(aot.CompileError, match=message):
        aot.compile(network("mlp_int8"), **options)


def test_the_partial_limits_warn_unless_there_is_plainly_room(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(network("mlp_f32"), "mlp.onnx")
    warned = aotc("mlp.onnx", "-o", "m.c", "--quiet", "--max-ram", "900", "--max-flash", "72K").stderr.splitlines()
    assert [line.split()[2] for line in warned] == ["--max-ram", "--max-flash"]
    assert all("--fit" in line for line in warned)
    assert aot.compile("mlp.onnx", max_ram=8192, max_flash=1 << 20).report()["warnings"] == []
