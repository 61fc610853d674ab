import ml_dtypes
import pytest

from aot import ops
from aot.compiler import compile_graph
from aot.harness.probes import plain
from aot.ir.types import F32
from aot.options import Options
from aot.targets import resolve_target
from tests.lowering.programs import Case
from tests.lowering.test_sliding import with_epilogue


def attention(case, batch, heads, tokens, key_heads):
    queries = case.input(F32, (batch, heads, tokens, 8))
    keys, values = (case.input(F32, (batch, key_heads, tokens, 8)) for _ in range(2))
    scores = ops.matmul(queries, ops.transpose(keys, (0, 1, 3, 2)))
    masked = with_epilogue(scores, lambda s, mask: s * 0.3 + mask, case.input(F32, (batch, 1, 1, tokens)))
    weights = ops.compute(lambda p, kept: p * kept, ops.softmax(masked, 3), case.weights(F32, (tokens, tokens)))
    return ops.matmul(weights, values)


@pytest.mark.parametrize("optimize", ["speed", "ram"])
def test_it_means_the_same_in_parts(optimize):
    case = Case()
    outputs = [attention(case, 2, 3, 128, 3), attention(case, 1, 4, 67, 1)]
    case.check(outputs, "native", optimize=optimize)


@pytest.mark.parametrize("tokens", [256, 257])
def test_the_scores_are_never_whole(tokens):
    case = Case()
    graph = case.graph([attention(case, 1, 4, tokens, 4)])
    plan = compile_graph(plain(graph), Options(), resolve_target("x86-64-v3")).plan
    assert plan.scratch_size < 256 * 256 * 4 / 4


def test_values_that_are_int4_weights():
    case = Case()
    scores = ops.matmul(case.input(F32, (2, 24, 4)), case.input(F32, (2, 4, 24)))
    case.check([ops.matmul(ops.softmax(scores, 2), case.weights(ml_dtypes.int4, (2, 24, 6)))], optimize="ram")
