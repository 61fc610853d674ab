"""Each pass pays its way in the pipeline: there is a model that costs more without it."""

import numpy as np
import pytest

from aot.compiler import compile_model
from aot.ops.elementwise import formula_of
from aot.options import Options
from aot.passes.pipeline import NEEDED, PASS_NAMES
from aot.report.facts import report_of
from tests.budgets.networks import network
from tests.models import parse, random
from tests.passes.test_merge_trees import isolation_forest

CONSTANTS = {
    "codes": (random(64, 256) * 20).astype(np.int8),
    "steps": random(2, 256),
    "w": random(8, 8),
    "v": random(8, 8, seed=1),
    "tall": random(128, 8),
    "halves": random(128, 16).astype(np.float16),
    "taps": random(8, 8, 3, 3),
    "scales": random(8),
    "table": np.arange(256, dtype=np.int32) ** 2,
    "gates": random(2, 12, 4),
    "memory": random(2, 12, 4, seed=1),
    "one": np.float32(1),
    "yes": np.True_,
    "once": np.int64(1),
    "trips": np.int64(5),
    "first": np.int64([0]),
    "second": np.int64([1]),
    "fourth": np.int64(4),
    "eighth": np.int64([8]),
    "border": np.int64([0, 0, 1, 1, 0, 0, 1, 1]),
    "flat": np.int64([64]),
}
MATRIX = "float[8,8]"
IMAGE = "float[1,8,4,4]"
GRAPHS = {
    "recognize_log_softmax": (
        MATRIX,
        """m = ReduceMax(x, second) d = Sub(x, m) e = Exp(d)
        s = ReduceSum(e, second) l = Log(s) y = Sub(d, l)""",
    ),
    "eliminate_convert": (MATRIX, "d = Cast<to=11>(x) f = Cast<to=1>(d) y = MatMul(f, w)"),
    "propagate_constant": (MATRIX, "p = MatMul(w, v) y = MatMul(x, p)"),
    "simplify_control_flow": (
        MATRIX,
        """y = Loop(once, yes, x) <body = b (int64 i, bool go, float[8,8] s) => (on, t) {
        on = Identity(go) t = MatMul(s, w) }>""",
    ),
    "simplify_reshapes": (
        MATRIX,
        "n = Neg(x) e = Exp(n) t = Transpose(e) u = Transpose(t) d = Add(u, one) y = Div(one, d)",
    ),
    "eliminate_identity": (IMAGE, "p = MaxPool<kernel_shape=[1,1]>(x) y = Conv(p, taps)"),
    "eliminate_common_subexpressions": (MATRIX, "a = Softmax(x) b = Softmax(x) y = MatMul(a, b)"),
    "recognize_normalizations": (
        MATRIX,
        """m = ReduceMax(x, second) d = Sub(x, m) e = Exp(d)
        s = ReduceSum(e, second) y = Div(e, s)""",
    ),
    "recognize_activations": (MATRIX, "n = Neg(x) e = Exp(n) d = Add(e, one) y = Div(one, d)"),
    "simplify_algebra": (MATRIX, "a = Mul(x, one) y = Softmax(a)"),
    "hoist_invariants": (
        MATRIX,
        """y = Loop(trips, yes, x) <body = b (int64 i, bool go, float[8,8] s) => (on, t) {
        on = Identity(go) p = MatMul(x, w) t = MatMul(s, p) }>""",
    ),
    "simplify_concats": (
        MATRIX,
        """a = Slice(x, first, second, first) b = Slice(x, second, eighth, first)
        c = Concat<axis=0>(a, b) y = MatMul(c, w)""",
    ),
    "eliminate_unread": (MATRIX, "p = MatMul(x, w) y = Slice(p, first, second, first)"),
    "eliminate_pad": (IMAGE, "p = Pad(x, border) y = Conv(p, taps)"),
    "rewrite_pooling": (IMAGE, "y = MaxPool<kernel_shape=[4,4]>(x)"),
    "simplify_convolutions": ("float[1,8,1,4]", "y = Conv<pads=[1,1,1,1]>(x, taps)"),
    "sink_transposes": (IMAGE, "a = Conv<pads=[1,1,1,1]>(x, taps) s = Softmax<axis=1>(a) y = Conv(s, taps)"),
    "absorb_transposes": (IMAGE, "a = Conv<pads=[1,1,1,1]>(x, taps) f = Flatten(a) y = MatMul(f, tall)"),
    "fold_scales": (MATRIX, "p = MatMul(x, w) y = Mul(p, scales)"),
    "unroll_sums": ("float[8,2]", "s = Mul(x, x) y = ReduceSum(s, second)"),
    "fuse_maps": (MATRIX, "a = Abs(x) y = Sqrt(a)"),
    "fuse_epilogues": (MATRIX, "p = MatMul(x, w) y = Relu(p)"),
    "merge_siblings": (MATRIX, "a = MatMul(x, w) b = MatMul(x, v) y = MatMul(a, b)"),
    "trim_loops": (
        "float[5,1,4]",
        """s = GRU<hidden_size=4, direction="bidirectional">(x, gates, memory) y = Gather(s, fourth)""",
    ),
    "chunk_recurrences": ("float[65536,1,4]", 'y = GRU<hidden_size=4, direction="bidirectional">(x, gates, memory)'),
    "merge_loops": ("float[5,1,4]", 'y = GRU<hidden_size=4, direction="bidirectional">(x, gates, memory)'),
    "fuse_tables": ("int8[8,8]", "i = Cast<to=2>(x) j = Cast<to=6>(i) g = Gather(table, j) y = Neg(g)"),
    "fuse_reductions": ("int32[8,8]", "m = ReduceMax(x, second) y = Sub(x, m)"),
    "hoist_transposes": (MATRIX, "a = Abs(x) t = Transpose(a) y = Reshape(t, flat)"),
    "store_halves": ("float[1,128]", "w32 = Cast<to=1>(halves) y = MatMul(x, w32)"),
    "tie_embeddings": ("int64[1]", "e = Gather(tall, x) t = Transpose(tall) y = MatMul(e, t)"),
    "unpack_weights": ("float[64,64]", "d = DequantizeLinear<axis=0, block_size=32>(codes, steps) y = MatMul(x, d)"),
    "fuse_attention": ("float[256,8]", "t = Transpose(x) s = MatMul(x, t) p = Softmax(s) y = MatMul(p, x)"),
}
NETWORKS = {
    "rewrite_quantization": ("mlp_int8", "cortex-m4"),
    "eliminate_constant_channels": ("mobilenet_int8", "cortex-m4"),
}
OTHERS = {
    "extract_quantization",
    "extract_scalars",
    "split_layers",
    "widen_integers",
    "fold_leaves",
    "merge_trees",
    "fuse_table_epilogues",
}
"""These have tests of their own."""


def costs(model, target, **options):
    compilation = compile_model(model, Options(target=target, **options))
    facts = report_of(compilation)
    formulas = map(formula_of, compilation.model.graph.all_nodes())
    operations = sum(len(list(formula.terms())) for formula in formulas if formula is not None)
    return np.array([len(facts["steps"]), facts["scratch_bytes"], facts["weight_bytes"], facts["macs"], operations])


def pays(name, model, target):
    return (costs(model, target, disable_passes=[name]) > costs(model, target)).any()


def test_every_pass_has_a_model():
    assert {*GRAPHS, *NETWORKS, *OTHERS, *NEEDED} == set(PASS_NAMES)


@pytest.mark.parametrize("name", GRAPHS)
def test_a_graph_costs_more_without_the_pass(name):
    type_, nodes = GRAPHS[name]
    assert pays(name, parse(f"g ({type_} x) => (y) {{ {nodes} }}", **CONSTANTS), "x86-64-v4")


@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_costs_more_without_the_pass(name):
    model, target = NETWORKS[name]
    assert pays(name, network(model), target)


def test_weights_pass_through_a_small_memory_only_once_their_layer_is_split():
    model = parse("g (float[1,128] x) => (y) { y = MatMul(x, w) }", w=random(128, 64))
    assert "copy_start" in compile_model(model, Options(stream_weights=8192)).sources.kernels
    whole = compile_model(model, Options(stream_weights=8192, disable_passes=["split_layers"]))
    assert "copy_start" not in whole.sources.kernels


def test_integer_layers_use_dot_products_only_once_they_are_widened():
    def dot_products(**options):
        return compile_model(network("mlp_int8"), Options(target="x86-64-v4+vnni", **options)).sources.source.count(
            "dot4"
        )

    assert dot_products() > dot_products(disable_passes=["widen_integers"])


@pytest.mark.parametrize("name", ["fold_leaves", "merge_trees"])
def test_an_isolation_forest_costs_more_without_the_pass(name):
    assert pays(name, isolation_forest(), "cortex-m4")
