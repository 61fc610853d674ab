"""The contract of model.c and model.h."""

import re
from dataclasses import replace

import numpy as np
import pytest

import aot
from aot import ops
from aot.compiler import compile_graph
from aot.harness.build import Build
from aot.ir import Graph, Model, Port, placeholder
from aot.options import Memory, Options
from aot.targets import resolve_target
from tests.emit.c_programs import STRICT, affine, refusal, run_main, tool, write
from tests.memory.networks import bottleneck, compiled, run, stack
from tests.models import parse, random

EVERYTHING = {
    "memories": [Memory("tcm", 4096, ".tcm"), Memory("sram", 1 << 20)],
    "stream_weights": 4096,
    "max_transfer": 64,
    "weights_blob": True,
    "self_test": True,
    "remote": True,
    "io_in_scratch": True,
    "debug_memory": "poison",
    "states": {"next": "h"},
}


def streaming():
    text = "g (float[3] x, float[3] h) => (y, found, next) { next = Add(x, h) y = Mul(next, w) found = NonZero(x) }"
    return parse(text, w=np.float32([1, 2, 3]))


def test_options_add_arguments_in_a_fixed_order():
    header = " ".join(aot.compile(streaming(), **EVERYTHING).header.split())
    assert (
        "int model_run_in(void *scratch_tcm, void *scratch_sram, void *state, const void *weights, void *context, "
        "const float *x, float *y, int64_t *found, size_t *found_shape);"
    ) in header


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=pytest.mark.slow)])
@pytest.mark.parametrize("options", [{}, EVERYTHING], ids=["plain", "everything"])
def test_it_builds_clean_and_exports_only_its_own_names(tmp_path, compiler, options):
    write(tmp_path, streaming(), **options)
    tool(tmp_path, compiler, *STRICT, "-O2", "-Wmissing-prototypes", "-Wcast-qual", "-c", "model.c")
    assert all(name.startswith("model_") for name in tool(tmp_path, "nm", "-gj", "--defined-only", "model.o").split())
    (tmp_path / "user.cpp").write_text('#include "model.h"\n#include "model.h"\nint main() { return !&model_run; }')
    tool(tmp_path, compiler, "-Wall", "-Wno-address", "-Werror", "-pedantic", "user.cpp", "model.o", "-lm")


@pytest.mark.parametrize("rolling", [False, True])
def test_every_name_at_file_scope_has_a_prefix(tmp_path, rolling):
    made = compiled(bottleneck(), optimize="ram").sources if rolling else aot.compile(streaming(), **EVERYTHING)
    text = made.source
    (tmp_path / "model.c").write_text(text)
    (tmp_path / "model.h").write_text(made.header)
    tool(tmp_path, "gcc", "-DKERNEL", "-Werror", "-fkeep-inline-functions", "-c", "model.c")
    symbols = [name for name in tool(tmp_path, "nm", "-j", "--defined-only", "model.o").split() if "." not in name]
    macros = set(re.findall(r"#define (\w+)", text)) - {"for"}
    assert "AOT_KERNEL" in macros
    assert [name for name in [*symbols, *macros] if not name.lower().startswith(("aot_", "model_"))] == []


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=pytest.mark.slow)])
def test_rolling_code_builds_clean(compiler):
    run(bottleneck(), Build(cc=compiler, cflags=" ".join([*STRICT, "-O0"])), optimize="ram")


@pytest.mark.parametrize("text", ["g (float[0] x) => (y) { y = Neg(x) }", "g (float x) => (y) { y = Size(x) }"])
@pytest.mark.parametrize("options", [{}, {"io_in_scratch": True, "weights_blob": True, "stream_weights": 64}])
def test_a_model_with_next_to_nothing_to_do_builds_clean(tmp_path, text, options):
    write(tmp_path, parse(text), self_test=True, **options)
    assert (
        run_main(tmp_path, "const int shape[] = MODEL_OUTPUT_0_SHAPE; CHECK(MODEL_SCRATCH_SIZE && shape[0] < 2);") == ""
    )


def write_graph(folder, graph, inputs, outputs, states=()):
    model = Model(graph, tuple(inputs), tuple(outputs), tuple(states))
    for name, chunks in compile_graph(model, Options(), resolve_target("generic")).sources.files.items():
        (folder / name).write_bytes(b"".join(chunks))


def test_the_header_describes_each_port(tmp_path):
    x = placeholder("int8", (2, 3))
    y = ops.cast(x, "float64")
    write_graph(tmp_path, Graph((x,), (y,)), [Port("in", x.type, 0.1, -128)], [Port("out", y.type)])
    body = """const int shape[MODEL_INPUT_0_RANK] = MODEL_INPUT_0_SHAPE;
        CHECK(shape[0] == 2 && shape[1] == 3 && MODEL_INPUT_0_COUNT == 6 && sizeof(MODEL_OUTPUT_0_TYPE) == 8);
        CHECK(MODEL_INPUT_0_SCALE == 0.1f && 1-MODEL_INPUT_0_ZERO_POINT == 129 && !strcmp(MODEL_TARGET, "generic"));"""
    assert run_main(tmp_path, body) == ""


def test_a_quantised_state_starts_at_its_zero_point(tmp_path):
    x, h = placeholder("int8", (200,)), placeholder("int8", (200,))
    port = Port("h", h.type, 0.5, -7)
    write_graph(tmp_path, Graph((x, h), (h, x)), [replace(port, name="x")], [port], [port])
    body = """int8_t x[200] = {[199] = 9}, y[200];
        CHECK(!model_run(x, y) && y[199] == -7 && !model_run(x, y) && y[199] == 9);
        model_reset();
        CHECK(!model_run(x, y) && y[0] == -7 && y[199] == -7);"""
    assert run_main(tmp_path, body) == ""


def test_two_streams_share_one_model_and_one_scratch(tmp_path):
    write(tmp_path, streaming(), states={"next": "h"})
    body = """static char a[MODEL_STATE_SIZE] AOT_ALIGNED(MODEL_STATE_ALIGN);
        static char b[MODEL_STATE_SIZE] AOT_ALIGNED(MODEL_STATE_ALIGN);
        float x[3] = {1, 0, 1}, y[3]; int64_t found[3]; size_t shape[2];
        memset(b, 1, sizeof b); model_reset_in(a); model_reset_in(b);
        for (int frame = 1; frame < 4; frame++)
            CHECK(!model_run_in(model_scratch(), a, x, y, found, shape) && y[2] == 3 * frame);
        CHECK(!model_run_in(model_scratch(), b, x, y, found, shape) && y[2] == 3);
        CHECK(shape[0] == 1 && shape[1] == 2 && found[1] == 2);"""
    assert run_main(tmp_path, body) == ""


def test_tensors_may_be_in_their_place_in_scratch_or_anywhere_else(tmp_path):
    write(tmp_path, affine(), io_in_scratch=True)
    body = """float x[6] = {1, 2, 3, 4, 5, 6}, y[6];
        float *in = AOT_AT(model_scratch(), MODEL_INPUT_0_OFFSET);
        float *out = AOT_AT(model_scratch(), MODEL_OUTPUT_0_OFFSET);
        CHECK(!model_run(x, y) && x[5] == 6);
        memcpy(in, x, sizeof x);
        CHECK(!model_run(in, out) && !memcmp(out, y, sizeof y));"""
    assert run_main(tmp_path, body) == ""


def test_the_hook_sees_each_step_and_its_result(tmp_path):
    write(tmp_path, affine())
    hook = '#define MODEL_STEP_HOOK(step, output, size) printf("%d:%d:%g ", step, size, (double)*(float *)(output))'
    printed = run_main(tmp_path, "float x[6] = {0, 2, 3}, y[6]; model_run(x, y); CHECK(MODEL_STEP_COUNT == 2);", hook)
    assert printed == "0:4:5 1:24:5 "


def test_poison_fills_what_is_dead(tmp_path):
    write(tmp_path, affine(), debug_memory="poison")
    body = "float x[6] = {1}, y[6]; model_run(x, y); CHECK(*(unsigned char *)model_scratch() == 0xFF);"
    assert run_main(tmp_path, body) == ""


def test_weights_and_scratch_go_to_their_sections(tmp_path):
    write(tmp_path, affine(), weights_section=".qspi", scratch_section=".dtcm")
    tool(tmp_path, "cc", *STRICT, "-c", "model.c")
    sizes = dict(line.split()[:2] for line in tool(tmp_path, "size", "-A", "model.o").splitlines() if line)
    assert (sizes[".qspi"], sizes[".dtcm"], sizes[".bss"]) == ("24", "8", "0")


def test_the_preallocated_scratch_can_be_left_out(tmp_path):
    write(tmp_path, affine())
    tool(tmp_path, "cc", *STRICT, "-DMODEL_NO_STATIC_SCRATCH", "-c", "model.c")
    symbols = tool(tmp_path, "nm", "--defined-only", "model.o")
    assert re.findall(r" [TbB] (\w+)", symbols) == ["model_run_in"]


def test_a_stale_header_is_noticed(tmp_path):
    write(tmp_path, affine())
    (tmp_path / "model.h").write_text(aot.compile(affine(seed=1)).header)
    assert "another run of aotc" in refusal(tmp_path, "cc", "-c", "model.c")


def test_the_hash_follows_the_weights_and_the_options_and_nothing_else():
    variants = [(affine(), {}), (affine(), {}), (affine(seed=1), {}), (affine(), {"optimize": "flash"})]
    hashes = [re.search(r"HASH +(\w+)", aot.compile(model, **options).header)[1] for model, options in variants]
    assert hashes[0] == hashes[1] and len(set(hashes)) == 3


def test_layers_of_one_shape_share_a_kernel():
    kernels = compiled(stack(5)).sources.kernels
    assert len(kernels) == 5 > len(set(kernels))


@pytest.mark.parametrize("compiler", ["gcc", pytest.param("clang", marks=pytest.mark.slow)])
def test_kernels_are_neither_inlined_nor_cloned(tmp_path, compiler):
    write(tmp_path, parse("g (float[6] x) => (y) { p = Mul(x, w) s = ReduceSum(p) y = Div(x, s) }", w=random(6)))
    tool(tmp_path, compiler, "-O3", "-c", "model.c")
    written = re.findall(r"\nAOT_KERNEL \w+ (\w+)\(", (tmp_path / "model.c").read_text())
    assert sorted(re.findall(r" t (\S+)", tool(tmp_path, "nm", "model.o"))) == sorted(written)
