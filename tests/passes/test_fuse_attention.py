import ml_dtypes
import numpy as np
import pytest

import aot
from aot import ops
from aot.compiler import compile_graph
from aot.harness.probes import model_of
from aot.ir.types import F32
from aot.options import Options
from aot.targets import resolve_target
from tests.lowering.programs import Case
from tests.lowering.test_sliding import with_epilogue
from tests.models import assert_same, parse, random, run_compiled


def attention(case, batch, heads, tokens, key_heads):
    queries = case.input(F32, (batch, heads, tokens, 8))
    keys, values = (case.input(F32, (batch, key_heads, tokens, 8)) for _ in range(2))
    scores = ops.matmul(queries, ops.transpose(keys, (0, 1, 3, 2)))
    masked = with_epilogue(scores, lambda s, mask: s * 0.3 + mask, case.input(F32, (batch, 1, 1, tokens)))
    weights = ops.compute(lambda p, kept: p * kept, ops.softmax(masked, 3), case.weights(F32, (tokens, tokens)))
    return ops.matmul(weights, values)


@pytest.mark.parametrize(
    ("target", "optimize"),
    [("native", "speed"), ("native", "ram"), pytest.param("cortex-m4", "speed", marks=pytest.mark.slow)],
)
def test_it_means_the_same_in_parts(target, optimize):
    case = Case()
    outputs = [attention(case, 2, 3, 128, 3), attention(case, 1, 4, 67, 1)]
    case.check(outputs, target, optimize=optimize)


@pytest.mark.parametrize("tokens", [256, 257])
def test_the_scores_are_never_whole(tokens):
    case = Case()
    graph = case.graph([attention(case, 1, 4, tokens, 4)])
    plan = compile_graph(model_of(graph), Options(), resolve_target("x86-64-v3")).plan
    assert plan.scratch_size < 256 * 256 * 4 / 4


def test_a_microcontroller_reads_the_keys_as_they_lie():
    case = Case()
    plan = compile_graph(
        model_of(case.graph([attention(case, 1, 2, 67, 2)])), Options(), resolve_target("cortex-m4")
    ).plan
    assert not any(call.operands["y"].layout.size == 67 * 8 for call in plan.calls)


def test_values_that_are_int4_weights():
    case = Case()
    scores = ops.matmul(case.input(F32, (2, 24, 4)), case.input(F32, (2, 4, 24)))
    case.check([ops.matmul(ops.softmax(scores, 2), case.weights(ml_dtypes.int4, (2, 24, 6)))], optimize="ram")


def test_integer_attention_takes_a_head_at_a_time():
    def quantized(name, scale):
        return f"{name}_q = QuantizeLinear({name}, {scale}, zero) {name}_d = DequantizeLinear({name}_q, {scale}, zero)"

    nodes = f"""{quantized("x", "coarse")} t = Transpose<perm=[0,2,1]>(x_d) s = MatMul(x_d, t) {quantized("s", "wide")}
        p = Softmax(s_d) {quantized("p", "fine")} r = MatMul(p_d, x_d) y = QuantizeLinear(r, coarse, zero)"""
    scales = {"coarse": np.float32(0.03), "wide": np.float32(0.2), "fine": np.float32(1 / 128)}
    model = parse(f"g (float[8,67,8] x) => (y) {{ {nodes} }}", zero=np.int8(-5), **scales)
    assert aot.compile(model, target="cortex-m4").report()["scratch_bytes"] < 8 * 67 * 67 / 2
    inputs = {"x": random(8, 67, 8)}
    assert_same(
        run_compiled(model, inputs, optimize="ram"), run_compiled(model, inputs, disable_passes=["fuse_attention"])
    )


@pytest.mark.parametrize("queries_are", ["apart", "keys and values too", "read later"])
def test_the_result_replaces_the_queries_only_if_nothing_else_needs_them(queries_are):
    case, tokens = Case(), 48
    projected = ops.matmul(case.input(F32, (tokens, 4)), case.weights(F32, (4, 192)))
    q, k, v = (ops.slice_axis(projected, 1, first, first + 64) for first in (0, 64, 128))
    sources = (q, q, q) if queries_are == "keys and values too" else (q, k, v)
    queries, keys, values = (ops.transpose(ops.reshape(x, (tokens, 4, 16)), (1, 0, 2)) for x in sources)
    weights = ops.softmax(ops.matmul(queries, ops.transpose(keys, (0, 2, 1))), 2)
    joined = ops.reshape(ops.transpose(ops.matmul(weights, values), (1, 0, 2)), (tokens, 64))
    y = ops.matmul(ops.scalar("add", joined, q) if queries_are == "read later" else joined, case.weights(F32, (64, 2)))
    plan = compile_graph(model_of(case.graph([y])), Options(optimize="ram"), resolve_target("generic")).plan
    assert (plan.scratch_size < projected.nbytes + q.nbytes) == (queries_are == "apart")
    case.check([y], tolerance=1e-4, optimize="ram", debug_memory="poison")
