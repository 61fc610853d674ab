"""Compilers that CI cannot have are judged by what the preprocessor leaves under their macros."""

import re

import pytest

import aot
from tests.budgets.networks import inputs_for, network
from tests.emit.c_programs import STRICT, tool, write
from tests.models import assert_same

IN_GCC_7 = {
    *("always_inline", "aligned", "noinline", "may_alias", "unused"),
    *(f"__builtin_{name}" for name in ("memcpy", "memset", "expect", "clz", "clzll", "fabsf", "sqrtf", "fmaf")),
}


def preprocessed(folder, *command):
    """Less the system's headers."""
    for header in ("stddef.h", "stdint.h", "string.h", "math.h"):
        (folder / header).touch()
    return tool(folder, *command, "-E", "-w", "-nostdinc", "-I.", "model.c")


def extensions(code):
    attributes = re.findall(r"__attribute__\(\((\w+)", code)
    return {*attributes, *re.findall(r"__builtin_\w+|#pragma.*|asm goto|asm inline", code)}


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cortex-m0plus", "cortex-m3", "cortex-m4"])
@pytest.mark.parametrize("name", ["resnet_int8", "attention_int8", "recurrent_f32"])
def test_nothing_is_newer_than_gcc_7(target, name, tmp_path):
    compiled = aot.compile(network(name), target=target)
    compiled.write(tmp_path / "model.c")
    code = preprocessed(tmp_path, "arm-none-eabi-gcc", *compiled.report()["flags"], "-U__GNUC__", "-D__GNUC__=7")
    assert {"noinline"} <= extensions(code) <= IN_GCC_7


@pytest.mark.parametrize("name", ["mobilenet_int8", "recurrent_f32"])
def test_mcu_is_plain_c99_to_a_compiler_that_is_not_gcc(name, tmp_path):
    write(tmp_path, network(name), target="mcu")
    code = preprocessed(tmp_path, "cc", "-std=c99", "-undef", "-U__GNUC__")
    assert not extensions(code) and not re.search(r"__asm|__extension|_Align|__restrict", code)


@pytest.mark.parametrize("name", ["ds_cnn_int8", "recurrent_f32"])
def test_mcu_gives_the_answers_of_generic(name):
    small, generic = (aot.compile(network(name), target=target) for target in ("mcu", "generic"))
    inputs = inputs_for(small._compilation)
    assert_same(small.load(cflags=" ".join(STRICT)).listed(inputs), generic.load().listed(inputs))
