"""The cycle model is held to loops whose cost can be worked out from docs/cycles.md."""

import os
import shutil

import pytest

from aot import CompileError, CustomOp
from aot.compiler import compile_model
from aot.errors import UsageError
from aot.harness.bench import Bench, measure
from aot.harness.build import Build
from aot.options import Options
from aot.report import terminal
from aot.report.facts import report_of
from aot.targets.timings import TYPICAL_FLASH, Flash
from tests.models import parse, random

TRIPS = 2000
SPIN = """
static const unsigned table[2 * TRIPS + 8] __attribute__((aligned(16))) = {1};
static unsigned ram[8] __attribute__((aligned(16)));
int spin(const float *x, float *y) {
    register const void *in_flash __asm__("r0") = table, *in_ram __asm__("r1") = ram;
    register unsigned trips __asm__("r2") = TRIPS;
    __asm__ volatile(".syntax unified; LOOP"
                     : "+r"(in_flash), "+r"(in_ram), "+r"(trips) : : "r3", "r4", "lr", "cc", "memory");
    *y = *x;
    return 0;
}
"""
INPUTS = {"x": random(1)}


def counted(body):
    return f".balign 16; 1: {body}; subs r2, #1; bne 1b"


def spinning(target, loop, folder):
    (folder / "spin.c").write_text(SPIN.replace("TRIPS", str(TRIPS)).replace("LOOP", loop))
    model = parse("g (float[1] x) => (y) { a = my.Spin(x) y = Neg(a) }", domains={"my": 1})
    options = Options(target=target, custom_ops={"Spin": CustomOp("spin", [("float32", [1])])})
    return compile_model(model, options), INPUTS, Build(link=[folder / "spin.c"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "loop", "cycles"),
    [
        ("cortex-m0", counted("ldr r3, [r1]; ldr r4, [r1]"), 8),
        ("cortex-m4", counted("ldr r3, [r1]; ldr r4, [r1]; ldm r1, {r3, r4}"), 9),
        ("cortex-m4", counted("ldr r3, [r1, #2]; ldr r4, [r1, #1]"), 9),
        ("cortex-m4", ".balign 4; nop; 1: subs.w r2, r2, #1; bne 1b", 4),
        ("cortex-m55", "dls lr, r2; 1: vldrw.u32 q0, [r1]; vmla.u32 q1, q0, r3; le lr, 1b", 2),
        ("cortex-m55", "dls lr, r2; 1: vldrw.u32 q0, [r1]; vldrw.u32 q1, [r1]; le lr, 1b", 4),
    ],
)
def test_a_trip_takes_what_the_rules_say(target, loop, cycles, tmp_path):
    found = Bench(*spinning(target, loop, tmp_path), TYPICAL_FLASH).whole_call().modelled_cycles
    assert ((found.total - found.waiting) // TRIPS, found.waiting // TRIPS) == (cycles, 0)


LONG = counted(".rept 300; mov.w r3, #0; .endr").replace("bne", "bne.w")  # 151 lines of 8 bytes


@pytest.mark.slow
@pytest.mark.parametrize(
    ("loop", "flash", "waiting"),
    [
        (counted("ldm r0!, {r3, r4}"), TYPICAL_FLASH, 5),
        (counted("ldm r0!, {r3, r4}"), Flash(4, 16, 1024, 0), 2),
        (counted("ldr r3, [r0]; ldr r4, [r0, #8]"), TYPICAL_FLASH, 0),
        (counted("ldr r3, [r0]; ldr r4, [r0, #8]"), Flash(5, 8, 1024, 0), 10),
        (LONG, TYPICAL_FLASH, 5 + 150 * 4),  # two instructions hide two of each prefetch's six cycles
        (LONG, Flash(5, 8, 2048, 256), 0),
    ],
)
def test_a_trip_waits_for_the_lines_that_no_cache_holds(loop, flash, waiting, tmp_path):
    found = Bench(*spinning("cortex-m4", loop, tmp_path), flash).whole_call().modelled_cycles
    assert found.waiting // TRIPS == waiting


@pytest.mark.slow
def test_each_step_has_its_cycles_and_they_are_called_modelled(tmp_path):
    compilation, inputs, build = spinning("cortex-m4", counted("udiv r3, r2, r2"), tmp_path)
    found = measure(compilation, inputs, build)
    assert found.modelled_cycles.steps == [pytest.approx(10 * TRIPS + 40, abs=40), pytest.approx(15, abs=15)]
    text = terminal.bench(report_of(compilation, found))
    assert f"modelled {found.modelled_cycles.total:,} cycles on a Cortex-M4" in text
    assert "instructions  modelled cycles" in text


@pytest.mark.slow
@pytest.mark.parametrize("lacking", ["compiler", "plugins"])
def test_instructions_are_counted_even_where_cycles_cannot_be_modelled(lacking, tmp_path, monkeypatch):
    if lacking == "compiler":
        monkeypatch.setenv("CC", "no-such-cc")
    else:
        qemu = tmp_path / "qemu-system-arm"
        refusal = '[ "$1" = -plugin ] && echo "-plugin: invalid option" >&2 && exit 1'
        qemu.write_text(f'#!/bin/sh\n{refusal}\nexec {shutil.which(qemu.name)} "$@"\n')
        qemu.chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    compilation, inputs, build = spinning("cortex-m4", counted("nop"), tmp_path)
    found = measure(compilation, inputs, build)
    assert (found.total // TRIPS, found.modelled_cycles) == (3, None)
    assert "note     modelling cycles needs" in terminal.bench(report_of(compilation, found))
    with pytest.raises(CompileError, match="modelling cycles needs"):
        measure(compilation, inputs, build, TYPICAL_FLASH)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("access", "size"),
    [
        ("adds r1, #2; vldrw.u32 q0, [r1]", 4),
        ("adds r1, #1; vstrh.32 q0, [r1]", 2),
        ("adds r1, #2; vmov.i32 q1, #0; vldrw.u32 q0, [r1, q1]", 4),
    ],
)
def test_a_misaligned_helium_access_is_an_error(access, size, tmp_path):
    with pytest.raises(CompileError, match=f"fault in spin: a Helium load or store of {size}-byte elements"):
        Bench(*spinning("cortex-m55", access, tmp_path)).whole_call()


@pytest.mark.slow
def test_helium_needs_only_the_alignment_of_its_elements_and_scalar_loads_none(tmp_path):
    accesses = "adds r1, #1; vldrb.s32 q0, [r1]; ldr r3, [r1]; adds r1, #1; vldrh.u16 q0, [r1]; str r3, [r1]"
    assert Bench(*spinning("cortex-m55", accesses, tmp_path)).whole_call().modelled_cycles


def test_flash_is_refused_for_a_core_that_is_not_modelled(tmp_path):
    with pytest.raises(UsageError, match="not modelled for cortex-m7"):
        measure(*spinning("cortex-m7", "", tmp_path), TYPICAL_FLASH)
