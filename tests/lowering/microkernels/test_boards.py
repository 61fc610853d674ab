"""The kernels against the reference, bit for bit, under QEMU."""

import numpy as np
import pytest

from aot import ops
from aot.ir import constant
from aot.ir.types import F32, I8, I16
from aot.ir.window import Window
from aot.lowering.drivers import compact
from aot.memory.steps import Rolling
from tests.lowering.microkernels import trial
from tests.lowering.microkernels.layers import Layers, kernels_at_random

pytestmark = pytest.mark.slow

UNITS = [
    ("cortex-m4", I8),
    ("cortex-m55", I8),
    ("cortex-m55", F32),
    ("cortex-m4", F32),
    ("cortex-m3", I8),
    ("cortex-m0", I8),
    ("rv32imc", I8),
    ("cortex-m4", I16),
    ("cortex-m55", I16),
    ("cortex-m0", I16),
]
CLANG = "clang --target=arm-none-eabi --sysroot=/usr/lib/arm-none-eabi"


def check_random(seed, count, target, dtype, **options):
    layers = Layers(seed, dtype)
    layers.check([layers.finished_layer() for _ in range(count)], target, **options)


@pytest.mark.parametrize(("target", "dtype"), UNITS)
def test_random_layers(target, dtype):
    check_random(1, 20, target, dtype)


@pytest.mark.parametrize(("target", "dtype"), UNITS)
def test_kernels_and_plans_that_the_selector_would_not_take(target, dtype):
    with kernels_at_random(11):
        check_random(11, 40, target, dtype)


@pytest.mark.parametrize("dtype", [I8, I16, F32])
def test_layers_without_a_bias(dtype):
    layers = Layers(5, dtype, has_biases=False)
    with kernels_at_random(5):
        layers.check([layers.pick(layers.layer, layers.finished_layer)() for _ in range(40)], "cortex-m4")


@pytest.mark.parametrize(("target", "dtype"), UNITS[:4])
def test_rows_too_far_apart_to_share_a_pointer(target, dtype):
    layers = Layers(3, dtype)
    products = [
        ops.matmul(layers.input((rows, depth)), constant(layers.weights((depth, 8))), layers.bias(8))
        for rows in (3, 5, 6)
        for depth in (1030, 2050, 2720)
    ]
    with kernels_at_random(3):
        layers.check(products, target)


@pytest.mark.parametrize(
    ("target", "optimize"), [("cortex-m4", "speed"), ("cortex-m4", "flash"), ("cortex-m55", "speed")]
)
def test_tables_after_any_kernel(target, optimize):
    layers = Layers(12)
    x, same = layers.input((1, 4, 8, 16)), [Window(3, 1, 1, 1, 1)] * 2
    sums = [*(layers.layer() for _ in range(24)), *(layers.conv(x, 8, windows=same) for _ in range(8))]
    with kernels_at_random(12):
        outputs = [layers.requantized(each, "table") for each in sums if each.node.op != "pool"]
        layers.check(outputs, target, optimize=optimize)


@pytest.mark.parametrize("name", ["winograd_i8_2x2_dsp", "winograd_f32_2x2_fpu", "depthwise_i8_2x8_paired_helium"])
def test_a_microkernel_alone(name):
    assert trial.check(name) >= 2


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55", "cortex-m0"])
def test_shared_kernels(target, monkeypatch):
    monkeypatch.setattr(compact, "_SHARED_BYTES", 0)  # so that even one layer keeps its kernel
    check_random(2, 15, target, I8, optimize="flash")


@pytest.mark.parametrize(
    "target",
    ["cortex-m33+nodsp", "cortex-m55+nofp", "cortex-m55+nomve"],
)
def test_other_cores(target):
    check_random(3, 8, target, I8)


@pytest.mark.parametrize(("target", "dtype"), UNITS[:4])
@pytest.mark.parametrize(
    ("cc", "cflags"),
    [(None, "-O0"), (None, "-O3 -fno-omit-frame-pointer"), (CLANG, "-Os")],
    ids=["gcc-O0", "gcc-O3", "clang-Os"],
)
def test_other_builds(target, dtype, cc, cflags):
    check_random(4, 10, target, dtype, cc=cc, cflags=cflags)


@pytest.mark.parametrize(("target", "dtype"), UNITS[:5])
@pytest.mark.parametrize("optimize", ["speed", "ram"])
def test_layers_that_share_memory(target, dtype, optimize):
    layers = Layers(5, dtype)
    compilation = layers.check([layers.chain()], target, optimize=optimize, io_in_scratch=True, max_ram=1 << 20)
    assert any(isinstance(step, Rolling) for step in compilation.plan.program.steps) == (optimize == "ram")


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55", "cortex-m0"])
def test_extreme_sums(target):
    """At depth 516 and beyond, 127s no longer fit the 24 bits that blended weights leave."""
    layers, outputs = Layers(6), []
    for pixels in (1, 3):
        for depth, weight in ((516, 127), (520, 127), (516, -127), (512, -128), (4100, -128)):
            x = layers.given(np.array([[-128], [127], [-128]], I8)[:pixels].repeat(depth, 1))
            outputs.append(ops.matmul(x, constant(np.full((depth, 4), weight, I8)), layers.bias(4)))
    layers.check(outputs, target)


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_pixels_farther_apart_than_an_offset_reaches(target):
    layers = Layers(7)
    x = layers.input((1, 2, 11, 1100))
    sums = layers.conv(x, 1100, 1100, [Window(3, 1, 1, 1, 1), Window(3, 1, 2, 2, 2)])
    layers.check([sums, layers.requantized(sums)], target)


@pytest.mark.parametrize(("target", "shapes"), [("cortex-m4", [(15, 17), (16, 16)]), ("cortex-m55", [(1, 1030)])])
def test_depthwise_windows_larger_than_an_offset_reaches(target, shapes):
    layers = Layers(9)
    sums = [layers.conv(layers.input((1, *shape, 8)), 8, 8, list(map(Window, shape))) for shape in shapes]
    layers.check(list(map(layers.requantized, sums)), target, optimize="flash")


def test_a_ceiling_leaves_the_predicate_register_as_it_was(tmp_path):
    swap = '__asm__ volatile("vmrs %0, p0; vmsr p0, %1" : "=&r"(p) : "r"(0x1234));'
    hook = f"{{ int p; {swap} if (step && p != 0x1234) return 9; }}"
    (tmp_path / "hook.h").write_text(f"#define MODEL_STEP_HOOK(step, output, size) {hook}\n")
    layers = Layers(10, F32)
    x, windows = layers.input((1, 3, 4, 8)), [Window()] * 2
    outputs = [layers.requantized(layers.conv(x, 8, groups, windows), "relu6") for groups in (1, 8, 1)]
    layers.check(outputs, "cortex-m55", cflags=f"-include {tmp_path / 'hook.h'}")


@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_a_rectifier_keeps_nan(target):
    layers = Layers(8, F32)
    data = layers.values((1, 3, 4, 8))
    data[0, 0, 0, :2], data[0, 2, 3, :2] = (np.nan, -np.nan), (np.inf, -np.inf)
    x, windows = layers.given(data), [Window()] * 2
    sums = [layers.conv(x, 8, groups, windows) for groups in (1, 8)]
    layers.check([layers.requantized(each, kind) for each in sums for kind in ("relu", "relu6", "plain")], target)
