"""A build that would go wrong stops at an #error whose advice works, and no other build stops."""

import re

import numpy as np
import pytest

import aot
from tests.budgets.networks import network
from tests.emit.c_programs import STRICT, affine, refusal, tool, write
from tests.lowering.programs import X86
from tests.models import assert_same, parse, random, run_reference

ARM = ("arm-none-eabi-gcc", "-mthumb")
FINITE = "-ffinite-math-only"


def first_error(folder, *command):
    return re.search(r'error: (?:#error )?"(.*)"', refusal(folder, *command, "-E", "model.c"))[1]


def advised_flags(message):
    return re.search(r"build it with (-[^,(]*)", message)[1].split()


@pytest.mark.parametrize(
    ("options", "flag"), [({"target": "cortex-m4"}, "-mcpu=cortex-m4"), ({"threads": 2}, "-fopenmp")]
)
def test_a_missing_flag_is_named(tmp_path, options, flag):
    write(tmp_path, affine(), **options)
    assert flag in advised_flags(first_error(tmp_path, "cc"))
    assert re.search(f"MODEL_CFLAGS .*{flag}", (tmp_path / "model.h").read_text())


@pytest.mark.parametrize("target", X86[:1])
def test_only_float16_needs_f16c(tmp_path, target):
    write(tmp_path, parse("g (float[32] x) => (y) { y = Cast<to = 10>(x) }"), target=target)
    assert "needs F16C; build it with -march=x86-64-v3" in first_error(tmp_path, "cc", "-mavx2", "-mfma")
    write(tmp_path, affine(), target=target)
    tool(tmp_path, "cc", "-mavx2", "-mfma", "-E", "model.c")


def test_building_as_cpp_stops_with_the_way_out(tmp_path):
    write(tmp_path, affine())
    assert "build it as C (-x c)" in first_error(tmp_path, "cc", "-x", "c++")


@pytest.mark.parametrize("flag", ["-ffast-math", "-Ofast"])
def test_float_code_refuses_to_be_reordered(tmp_path, flag):
    write(tmp_path, affine())
    tool(tmp_path, "cc", flag, *advised_flags(first_error(tmp_path, "cc", flag)), "-c", "model.c")


def test_integer_code_builds_with_fast_math(tmp_path):
    write(tmp_path, network("mlp_int8"), quantized_io=True)
    assert tool(tmp_path, "cc", *STRICT, "-ffast-math", "-c", "model.c") == ""


@pytest.mark.parametrize(
    "body",
    [
        "[guilty] y = IsNaN(x)",
        "[guilty] y = IsInf(x)",
        "[guilty] y = Add(x, mask)",
        "hidden = Less(x, zero) [guilty] y = Where(hidden, lowest, x)",
    ],
)
def test_a_model_that_relies_on_infinity_or_nan_refuses_finite_maths(tmp_path, body):
    numbers = {"mask": np.float32([0, 0, -np.inf]), "zero": np.float32(0), "lowest": np.float32(-np.inf)}
    write(tmp_path, parse(f"g (float[3] x) => (y) {{ {body} }}", **numbers))
    message = first_error(tmp_path, "cc", FINITE)
    assert "guilty" in message and "-ffp-mode=full" in message
    tool(tmp_path, "cc", FINITE, *advised_flags(message), "-c", "model.c")


@pytest.mark.parametrize(
    ("cc", "target"),
    [
        ("gcc", "generic"),
        pytest.param("gcc", "cortex-m55", marks=pytest.mark.slow),
        *(pytest.param("clang", target, marks=pytest.mark.slow) for target in ("generic", *X86)),
    ],
)
def test_any_other_model_is_right_with_finite_maths(cc, target):
    text = """g (float[1,2,6,6] x) => (pooled, soft, gate, logarithm, root, top) {
        pooled = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(x)
        soft = Softmax(x)
        gate = Sigmoid(x)
        size = Abs(x)
        logarithm = Log(size)
        root = Pow(size, half)
        top = ArgMax<axis = 3>(x)
    }"""
    model, inputs = parse(text, half=np.float32(0.5)), {"x": 100 * random(1, 2, 6, 6) - 100}
    compiled = aot.compile(model, target=target)
    outputs = compiled.load(cc=None if cc == "gcc" else cc, cflags=f"{FINITE} -Wall -Werror")(inputs)
    assert_same(list(outputs.values()), run_reference(model, inputs))
    assert set(re.findall(r".*\bINFINITY\b.*", compiled.source)) == {"#define AOT_INFINITYF INFINITY"}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "name", "flags", "feature"),
    [
        ("cortex-m3", "mlp_int8", "-mcpu=cortex-m0", "Thumb-2"),
        ("cortex-m4", "mlp_int8", "-mcpu=cortex-m3", "the DSP extension"),
        ("cortex-m33", "mlp_int8", "-mcpu=cortex-m33+nodsp", "the DSP extension"),
        ("cortex-m4", "mlp_int8", "-mcpu=cortex-m4 -mno-unaligned-access", "loads from any address"),
        ("cortex-m4", "mlp_f32", "-mcpu=cortex-m4 -mfloat-abi=soft", "the FPU"),
        ("cortex-m55", "mlp_int8", "-mcpu=cortex-m55 -mfloat-abi=soft", "Helium"),
        ("cortex-m55", "mlp_f32", "-mcpu=cortex-m55+nomve.fp -mfloat-abi=hard", "Helium's floats"),
    ],
)
def test_a_missing_feature_is_named_with_two_ways_out(tmp_path, target, name, flags, feature):
    options = {"quantized_io": name.endswith("int8")}
    write(tmp_path, network(name), target=target, **options)
    message = first_error(tmp_path, *ARM, *flags.split())
    assert f"needs {feature};" in message
    tool(tmp_path, *ARM, *flags.split(), *advised_flags(message), "-c", "model.c")
    write(tmp_path, network(name), target=message.split("--target ")[1], **options)
    tool(tmp_path, *ARM, *flags.split(), "-c", "model.c")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "compiler"),
    [
        ("armv7-a", "arm-linux-gnueabihf-gcc"),
        ("rv64gcv", "clang-19 --target=riscv64-linux-gnu"),
        ("wasm32", "clang --target=wasm32-wasi"),
    ],
)
def test_vectors_that_a_compiler_leaves_off_are_named_with_their_flags(tmp_path, target, compiler):
    write(tmp_path, network("mlp_f32"), target=target)
    message = first_error(tmp_path, *compiler.split())
    tool(tmp_path, *compiler.split(), *advised_flags(message), "-c", "model.c")


@pytest.mark.slow
def test_assembly_that_borrows_r9_refuses_to_share_it_with_interrupts(tmp_path):
    clang = ("clang", "--target=arm-none-eabi", "--sysroot=/usr/lib/arm-none-eabi", "-mcpu=cortex-m4", "-frwpi")
    write(tmp_path, network("ds_cnn_int8"), target="cortex-m4", quantized_io=True)
    fallback = first_error(tmp_path, *clang).split("--target ")[1]
    write(tmp_path, network("ds_cnn_int8"), target=fallback, quantized_io=True)
    tool(tmp_path, *clang, "-c", "model.c")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "flags"),
    [
        *(("cortex-m4", f"-mcpu=cortex-m4 -mfloat-abi={abi}") for abi in ("soft", "softfp", "hard")),
        ("cortex-m33", "-mcpu=cortex-m33+nofp"),
        ("cortex-m55", "-mcpu=cortex-m55+nofp -mfloat-abi=softfp"),
    ],
)
def test_integer_code_builds_under_any_float_abi(tmp_path, target, flags):
    write(tmp_path, network("ds_cnn_int8"), target=target, quantized_io=True)
    tool(tmp_path, *ARM, *flags.split(), "-Wall", "-Werror", "-O1", "-c", "model.c")
