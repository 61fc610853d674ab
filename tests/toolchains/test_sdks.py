"""The flags that vendors' SDKs build with. Each must give the right answers, and cost little more than -O2 does."""

from functools import cache

import numpy as np
import pytest

from aot.compiler import compile_model
from aot.harness.bench import Bench
from aot.harness.build import Build
from aot.harness.runners import load
from aot.options import Options
from tests.budgets.networks import inputs_for, network

pytestmark = pytest.mark.slow

# The target, the flags, and the most cycles as a multiple of those at -O2.
SDKS = {
    "zephyr": (
        "cortex-m4",
        "-Os -DKERNEL -D__ZEPHYR__=1 -ffreestanding -fno-strict-aliasing -fno-common -mabi=aapcs -mfp16-format=ieee "
        "-mtp=soft -fno-pic -fno-reorder-functions -fno-defer-pop -Wformat -Wpointer-arith -Wdouble-promotion",
        1.05,
    ),
    "zephyr-helium": ("cortex-m55", "-Os -DKERNEL -ffreestanding -fno-strict-aliasing -mfp16-format=ieee", 1.05),
    "arduino": (
        "cortex-m4",
        "-std=gnu11 -Os -funsigned-char -fomit-frame-pointer -fno-exceptions -mfloat-abi=softfp -mfpu=fpv4-sp-d16",
        1.05,
    ),
    "mcuxpresso": (
        "cortex-m4",
        "-std=gnu99 -Os -fno-common -fno-builtin -ffreestanding -mapcs -fmerge-constants",
        1.05,
    ),
    "nrf5": ("cortex-m4", "-std=gnu11 -O3 -mabi=aapcs -fno-strict-aliasing -fno-builtin -fshort-enums", 1.05),
    "pico": ("cortex-m0plus", "-std=gnu11 -O3 -DNDEBUG", 1.05),
    "pico-2": ("cortex-m33", "-std=gnu11 -O3 -march=armv8-m.main+fp+dsp -mfloat-abi=softfp -mcmse", 1.05),
    "stm32cube": ("cortex-m4", "-std=gnu11 -Os -mfpu=fpv4-sp-d16 --specs=nano.specs", 1.05),
}

ODD_BUILDS = [
    ("cortex-m4", "-O0 -g3"),
    ("cortex-m4", "-ffixed-r9 -fno-omit-frame-pointer"),
    ("cortex-m4", "-Og -ffixed-r9 -mpure-code -flto"),
    ("cortex-m55", "-ffixed-r11 -fno-omit-frame-pointer"),  # as clang's -mframe-chain=aapcs does
    ("cortex-m55", "-O0 -ffixed-r9"),
    ("cortex-m3", "-mno-unaligned-access"),
]


@cache
def compiled(name, target):
    return compile_model(network(name), Options(target=target, quantized_io=name.endswith("int8")))


def answers(compilation, cflags=""):
    return load(compilation, Build(cflags=cflags)).listed(inputs_for(compilation))


@cache
def expected(name):
    return answers(compiled(name, "generic"))


def check_answers(name, target, cflags):
    for got, wanted in zip(answers(compiled(name, target), f"{cflags} -Wall -Werror"), expected(name), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


@cache
def cost(name, target, cflags=""):
    """Modelled cycles, or instructions on a core that has no model."""
    compilation = compiled(name, target)
    call = Bench(compilation, inputs_for(compilation), Build(cflags=cflags)).whole_call()
    return call.modelled_cycles.total if call.modelled_cycles else call.total


@pytest.mark.parametrize(
    ("sdk", "name"),
    [
        *((sdk, "ds_cnn_int8") for sdk in SDKS),
        *((sdk, "ds_cnn_f32") for sdk in ("zephyr-helium", "arduino", "mcuxpresso")),
    ],
)
def test_an_sdks_flags_keep_the_answers_and_the_speed(sdk, name):
    target, cflags, budget = SDKS[sdk]
    check_answers(name, target, cflags)
    ratio = cost(name, target, cflags) / cost(name, target)
    assert ratio <= budget


@pytest.mark.parametrize(("target", "cflags"), ODD_BUILDS)
def test_reserved_registers_and_debug_builds_keep_the_answers(target, cflags):
    check_answers("ds_cnn_f32" if "-O0" in cflags else "ds_cnn_int8", target, cflags)
