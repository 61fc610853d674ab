"""Optimisations that the budgets do not reach, most of them for large cores. Each leaves a trace in the program."""

import re

import numpy as np
import pytest

from aot.compiler import compile_model
from aot.options import Options
from tests.budgets.networks import network
from tests.models import parse, random


def compiled(model, target="x86-64-v4", **options):
    return compile_model(model, Options(target=target, **options))


def kernels_in_c(model, target="x86-64-v4", **options):
    """Without the runtime, which comes before them."""
    sources = compiled(model, target, **options).sources
    text = b"".join(sources.files["model.c"]).decode()
    return text[text.index(f"{sources.kernels[0]}(") :]


def labels(model, target="x86-64-v4", **options):
    return [kernel.rsplit("_k", 1)[0] for kernel in compiled(model, target, **options).sources.kernels]


def product(rows, depth, columns):
    return parse(f"g (float[{rows},{depth}] x) => (y) {{ y = MatMul(x, w) }}", w=random(depth, columns))


def convolution(channels, size, groups=1):
    text = f"""g (float[1,{size},{size},{channels}] x) => (y) {{
        first = Transpose<perm=[0,3,1,2]>(x) c = Conv<group={groups}>(first, w) y = Transpose<perm=[0,2,3,1]>(c) }}"""
    return parse(text, w=random(channels, channels // groups, 3, 3))


def test_a_small_product_is_summed_in_parts():
    totals = set(re.findall(r"(\w+) = aot_vf_fma", kernels_in_c(product(1, 256, 16))))
    assert len(totals) == 4


def test_a_long_reduction_is_summed_in_parts():
    code = kernels_in_c(parse("g (float[4,256] x) => (y) { y = ReduceSum(x, last) }", last=np.int64([1])))
    assert len(set(re.findall(r"(\w+) = aot_vf_add\(\1,", code))) == 4


def test_few_channels_are_spread_over_a_vector():
    assert "aot_vf_splatx8" in kernels_in_c(product(64, 64, 2))


def test_weights_beyond_the_cache_are_prefetched():
    assert "aot_prefetch" in kernels_in_c(product(32, 512, 512))
    assert "aot_prefetch" not in kernels_in_c(product(32, 64, 64))


def test_a_depthwise_row_loads_each_input_once():
    code = kernels_in_c(convolution(16, 16, groups=16))
    assert (code.count("aot_vf_load("), code.count("aot_vf_fma(")) == (16 + 3, 14 * 3)


def test_a_row_of_taps_is_one_loop_whose_pointer_the_compiler_cannot_track():
    code = kernels_in_c(convolution(32, 16), optimize="ram")
    assert "k < 96" in code
    assert "aot_pointer_barrier" in code


def test_a_short_epilogue_stays_in_registers():
    assert "tile[" not in kernels_in_c(product(8, 64, 64))


def test_a_transpose_moves_squares_of_vectors():
    assert "aot_vf_zip_low" in kernels_in_c(parse("g (float[32,48] x) => (y) { y = Transpose(x) }"))


def test_a_long_copy_is_left_to_the_library():
    assert "memmove" in kernels_in_c(parse("g (float[4096] x) => (y) { y = Concat<axis=0>(x, x) }"))


def test_a_map_with_short_rows_goes_along_a_longer_axis():
    code = kernels_in_c(parse("g (float[256,2] x, float[256,1] s) => (y) { e = Exp(x) y = Mul(e, s) }"))
    assert "i < 256; i += 16" in code


@pytest.mark.parametrize(
    ("target", "inputs", "dot"),
    [
        ("x86-64-v3", "i16", "dot2"),
        ("x86-64-v3+avxvnni", "u8", "dot4"),
        ("x86-64-v4+vnni", "u8", "dot4"),
        ("armv8-a+dotprod", "i8", "dot4"),
    ],
)
def test_integer_layers_take_the_form_that_the_core_is_fastest_in(target, inputs, dot):
    """A first layer's taps become its channels, depthwise layers run in float, and producers convert for them."""
    model = network("mobilenet_int8")
    found = labels(model, target, quantized_io=True)
    pair = ["depthwise3x3_f32", f"conv1x1_{inputs}"]
    assert found[found.index(f"conv3x1_{inputs}") + 1 :][:4] == pair * 2
    assert f"aot_vi_{dot}" in kernels_in_c(model, target, quantized_io=True)


def test_an_integer_depthwise_layer_that_stays_narrow_uses_dot_products():
    code = kernels_in_c(network("mobilenet_int8"), quantized_io=True, optimize="ram")
    assert "aot_vi_dot2" in re.search(r"depthwise3x3_i8_k\d+\(.*?\n}", code, re.DOTALL)[0]


def test_odd_channels_are_padded_for_dot_products():
    assert kernels_in_c(network("mlp_int8"), "armv8-a+dotprod", quantized_io=True).count("aot_vi_mla") == 0


@pytest.mark.parametrize(
    "node",
    ["b = Softmax(a)", "b = LayerNormalization(a, gain)", "b = CumSum(a, last)", "s = Softmax(a) b = Sqrt(s)"],
)
def test_a_result_takes_the_place_of_its_operand(node):
    text = f"g (float[64,8] x) => (y) {{ a = MatMul(x, wide) {node} y = MatMul(b, narrow) }}"
    model = parse(text, wide=random(8, 64), narrow=random(64, 8), gain=random(64), last=np.int64(1))
    assert compiled(model, "generic").plan.scratch_size == 64 * 64 * 4


def test_a_residual_sum_takes_the_place_of_its_shortcut():
    text = """g (float[64,8] x) => (y) {
        a = MatMul(x, wide) b = MatMul(a, narrow) c = MatMul(b, wide) d = Add(a, c) y = MatMul(d, narrow) }"""
    assert compiled(parse(text, wide=random(8, 64), narrow=random(64, 8))).plan.scratch_size == 64 * (64 + 8) * 4


def test_a_layer_writes_over_the_input_that_it_has_passed():
    text = "g (float[256,8] x) => (y) { a = MatMul(x, wide) b = MatMul(a, square) y = MatMul(b, narrow) }"
    model = parse(text, wide=random(8, 32), square=random(32, 32), narrow=random(32, 8))
    assert compiled(model).plan.scratch_size < 1.1 * 256 * 32 * 4
