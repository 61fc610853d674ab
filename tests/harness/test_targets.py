"""Every target is built and run, under QEMU where this machine is another CPU."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import aot
from aot.harness.toolchains import toolchain_for
from aot.targets import TARGET_NAMES, resolve_target
from tests.command import BEEP, DIGITS, DIGITS_INT8, aotc, run

pytestmark = pytest.mark.slow
VARIANTS = ["armv8-a+dotprod", "cortex-m4+nofp", "cortex-m33+nodsp", "cortex-m55+nomve", "cortex-m55+nomve.fp"]
VARIANTS += ["rv64gcv+zvl512b"]
EMULATED = [name for name in (*TARGET_NAMES, *VARIANTS) if toolchain_for(resolve_target(name)).emulator]
SAME_FLOAT_CODE = ["armv8-a+dotprod", "cortex-m0plus", "cortex-m7", "cortex-m85", "cortex-m33+nodsp"]
STRICT = "-Wall -Wextra -Werror"
IMAGE = {"image": np.random.default_rng(0).integers(-128, 128, (1, 1, 8, 8), np.int8)}


def logits(target, **build):
    """Before the softmax, which would hide small differences."""
    compiled = aot.compile(
        DIGITS_INT8, target=target, quantized_io=True, outputs=["/0/0.14/Gemm_output_0_DequantizeLinear_Output"]
    )
    return next(iter(compiled.load(**build)(IMAGE).values())).tolist()


on_host = cache(lambda: logits("generic"))


@pytest.mark.parametrize("target", EMULATED)
def test_int8_is_the_same_as_on_the_host(target):
    assert logits(target, cflags=STRICT) == on_host()
    assert len(set(on_host()[0])) > 5


@pytest.mark.parametrize("target", [name for name in EMULATED if name not in SAME_FLOAT_CODE])
def test_a_float_stream_verifies(target):
    result = aot.verify(BEEP, target=target, states={"next_state": "state"}, self_test=True, cflags=STRICT)
    assert result.passed, result.fault


@pytest.mark.parametrize(("target", "bits"), [("rv64gcv", 256), ("rv64gcv", 1024), ("rv64gcv+zvl256b", 512)])
def test_risc_v_code_runs_at_any_longer_vector_length(target, bits, monkeypatch):
    def with_longer_vectors(target):
        toolchain = toolchain_for(target)
        qemu, option, cpu = toolchain.emulator
        return replace(toolchain, emulator=(qemu, option, f"{cpu},vlen={bits}"))

    expected = on_host()
    monkeypatch.setattr("aot.harness.build.toolchain_for", with_longer_vectors)
    assert logits(target) == expected
    assert aot.verify(DIGITS, target=target).passed


def test_webassembly_embeds_large_weights(monkeypatch):
    monkeypatch.setattr("aot.emit.constants.EMBEDDED_TOTAL", 0)
    assert ".incbin" in aot.compile(DIGITS_INT8, target="wasm32").source
    assert logits("wasm32", cflags=STRICT) == on_host()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("verify", "--target", "wasm32", "--threads", "2"), "no OpenMP library; leave out --threads"),
        (("-o", "model.c", "--target", "wasm32", "--fit", "1M,1M"), "building ELF objects"),
        (("report", "--target", "rv64gcv", "--stack", "--cflags=-O0"), "grows with the vector length"),
    ],
)
def test_what_a_toolchain_cannot_do_is_refused(arguments, message, tmp_path):
    assert message in aotc(*arguments, DIGITS, cwd=tmp_path, status=2 if "--threads" in arguments else 1).stderr


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_clang_can_build_the_model_for_a_board(target):
    assert (
        logits(target, cc="clang --target=arm-none-eabi --sysroot=/usr/lib/arm-none-eabi", cflags=STRICT) == on_host()
    )


@pytest.mark.parametrize(
    "target", [name for name in (*TARGET_NAMES, "x86-64-v3+avxvnni", "x86-64-v4+vnni") if name.startswith("x86")]
)
def test_x86_builds_whatever_this_cpu_is(target, tmp_path):
    compiled = aot.compile(DIGITS_INT8, target=target)
    compiled.write(tmp_path / "m.c")
    run("gcc", "-std=c99", *STRICT.split(), *compiled.report()["flags"], "-c", tmp_path / "m.c", "-o", tmp_path / "m.o")


def test_sanitizers_are_refused_under_an_emulator():
    with pytest.raises(aot.CompileError, match="sanitizers do not run under QEMU"):
        aot.compile(BEEP, target="cortex-m4").load(sanitize=True)
