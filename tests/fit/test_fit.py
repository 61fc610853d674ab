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
from tests.budgets.networks import inputs_for, network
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


def link(folder, compiled, ram, flash, stack, expect=tool):
    compiled.write(folder / "model.c")
    (folder / "chip.ld").write_text(CHIP.format(ram=ram, flash=flash, stack=stack))
    flags = [*compiled.report()["flags"], "-std=c99", "-O2", "-ffunction-sections", "-fdata-sections", "-nostartfiles"]
    return expect(folder, "arm-none-eabi-gcc", *flags, "-Wl,--gc-sections,-emodel_run", "-Tchip.ld", "model.c", "-lm")


def called(compiled):
    compilation = compiled._compilation
    return Bench(compilation, inputs_for(compilation), Build()).whole_call()


def least(model, **options):
    with pytest.raises(aot.CompileError, match="nothing fits") as refused:
        aot.compile(model, fit=(1, 1), **options)
    return tuple(map(int, re.search(r"would is --fit (\d+),(\d+)", str(refused.value)).groups()))


@pytest.mark.slow
def test_a_model_links_into_each_budget_and_gets_no_slower_as_they_grow(tmp_path):
    model = network("mobilenet_int8")
    smallest = least(model, **CAMERA)
    unlimited = aot.compile(model, fit=(1 << 30, 1 << 30), **CAMERA)
    most = unlimited.report()["fit"]
    assert smallest[0] < most["ram"]
    cycles = []
    for share in (0, 0.5, 1):
        ram, flash = (
            round(low + share * max(most[key] - low, 0)) for key, low in zip(("ram", "flash"), smallest, strict=True)
        )
        compiled = aot.compile(model, fit=(ram, flash), **CAMERA)
        call = called(compiled)
        link(tmp_path, compiled, ram, flash, call.stack)
        cycles.append(call.modelled_cycles.total)
    assert cycles == sorted(cycles, reverse=True)
    assert cycles[-1] == called(aot.compile(model, **CAMERA)).modelled_cycles.total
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
    model, budget = network("mobilenet_int8"), (12 << 10, 64 << 10)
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
