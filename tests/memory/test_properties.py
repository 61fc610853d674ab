"""Random chains of layers give the same results under every plan as under the one that reuses nothing."""

import pytest

from aot import ops, reference
from aot.harness.build import Build
from aot.ir import Graph, constant, placeholder
from aot.memory.check import check_plan
from aot.memory.schedules import schedules
from aot.options import Memory, Options
from tests.memory.networks import Layers, assert_agree, inputs_for, plan_of, program_of, random_network, run


def modes(graph, target):
    """The limit lies between the fastest plan and the smallest."""
    fastest, smallest = (plan_of(graph, target=target, optimize=goal).scratch_size for goal in ("speed", "ram"))
    return [
        {"optimize": "ram", "io_in_scratch": True, "debug_memory": "poison"},
        {"io_in_scratch": True, "debug_memory": "poison"},
        {"max_ram": (fastest + smallest + 1) // 2},
        {"optimize": "ram", "stream_weights": 2048, "memories": [Memory("tcm", 3000), Memory("sram", 1 << 20)]},
    ]


@pytest.mark.parametrize("seed", range(12))
def test_every_candidate_passes_the_check(seed):
    options = {"optimize": "ram", "io_in_scratch": seed % 3 > 0, "target": ("cortex-m4", "x86-64-v3")[seed % 2]}
    for schedule in schedules(program_of(random_network(seed, "int8"), **options), Options(**options)):
        for plan in schedule.plans:
            check_plan(plan)
            idle = [sum(size for _, _, size in plan.gaps(buffers)) for buffers in plan.live]
            assert plan.live_bytes == [plan.scratch_size - size for size in idle]


@pytest.mark.parametrize(
    ("seed", "dtype"), [pytest.param(1, "int8", marks=pytest.mark.slow), (2, "float32"), (3, "int8")]
)
def test_every_mode_agrees_with_no_reuse(seed, dtype):
    graph = random_network(seed, dtype)
    expected = run(graph, debug_memory="no-reuse")
    assert_agree(expected, reference.run(graph, inputs_for(graph)))
    for mode in modes(graph, "generic"):
        assert_agree(run(graph, **mode), expected)


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize(("seed", "target"), list(enumerate(["native", "cortex-m4", "cortex-m55", "rv32imc"], 20)))
def test_every_mode_agrees_with_no_reuse_on_other_targets(seed, target, dtype):
    graph = random_network(seed, dtype)
    expected = run(graph, Build(), target=target, debug_memory="no-reuse")
    assert_agree(expected, reference.run(graph, inputs_for(graph)))
    rolled, *others = modes(graph, target)
    for mode in (rolled, others[seed % 3]):
        assert_agree(run(graph, Build(), target=target, **mode), expected)


@pytest.mark.parametrize("io_in_scratch", [False, True])
def test_poison_spares_what_loops_and_branches_still_need(io_in_scratch):
    layers, x = Layers(), placeholder("float32", (5, 8))
    carried, row, captured, inner = (placeholder("float32", (1, 8)) for _ in range(4))
    positive = ops.reshape(ops.compute(lambda e: e > 0, ops.slice_axis(row, 1, 0, 1)), ())
    sides = [Graph((inner,), (layers.dense(layers.dense(inner, width), 8),)) for width in (16, 4)]
    (chosen,) = ops.branch(positive, [ops.scalar("add", carried, captured)], *sides)
    body = Graph((carried, row, captured), (constant(True), layers.dense(chosen, 8), layers.dense(chosen, 3)))
    start = layers.dense(ops.slice_axis(x, 0, 0, 1), 8)
    rows = ops.reshape(layers.dense(x, 8), (5, 1, 8))
    last, stacked = ops.loop(body, 5, constant(True), [start], [rows], [start])
    graph = Graph((x,), (layers.dense(last, 2), layers.dense(stacked, 2)))
    outputs = run(graph, debug_memory="poison", io_in_scratch=io_in_scratch)
    assert_agree(outputs, reference.run(graph, inputs_for(graph)))
