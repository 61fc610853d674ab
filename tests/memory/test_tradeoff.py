"""What each mode spends on a microcontroller."""

import pytest

from aot import ops, reference
from aot.compiler import compile_model
from aot.harness.build import Build
from aot.ir import Graph, placeholder
from aot.ir.window import Window
from aot.memory import finished, limits, plan_to_fit
from aot.memory.steps import Move
from aot.memory.tradeoff import estimated_cycles
from aot.options import Options
from tests.budgets.networks import network
from tests.memory.networks import Layers, assert_agree, inputs_for, plan_of, program_of, run

M4 = {"target": "cortex-m4"}


def inverted_bottleneck():
    layers, x = Layers(), placeholder("float32", (1, 24, 160, 8))
    return Graph((x,), (layers.same(layers.same(layers.same(x, 32, 1), 32, 3, groups=32), 4, 1),))


def pooled_signal(dtype="float32"):
    layers, x = Layers(dtype), placeholder(dtype, (1, 128, 3))
    y = x
    for channels in (16, 32, 32):
        y = ops.pool(layers.same(y, channels, 5), "max", [Window(2, 2)])
    return Graph((x,), (y,))


def test_layers_roll_by_default_where_that_costs_hardly_any_time():
    usual, roomy = plan_of(inverted_bottleneck(), **M4), plan_of(inverted_bottleneck(), **M4, max_ram=1 << 20)
    assert usual.rolled and not roomy.rolled
    assert usual.scratch_size < roomy.scratch_size / 4


def test_a_signal_does_not_roll_by_default_but_its_pools_overwrite_their_inputs():
    plan = plan_of(pooled_signal(), **M4)
    assert not plan.rolled and any(isinstance(call, Move) for call in plan.calls)
    temporaries = {call.operands[name].buffer for call in plan.calls for name in call.temporaries}
    tensors_end = max(slot.offset + buffer.size for buffer, slot in plan.slots.items() if buffer not in temporaries)
    assert tensors_end < 1.15 * 128 * 16 * 4


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
@pytest.mark.parametrize("graph", [inverted_bottleneck(), pooled_signal(), pooled_signal("int8")])
def test_default_plans_are_right(graph, target):
    assert_agree(run(graph, Build(), target=target, debug_memory="poison"), reference.run(graph, inputs_for(graph)))


def plan(name, **options):
    return compile_model(network(name), Options(**M4, **options)).plan


@pytest.mark.parametrize("name", ["mlp_int8", "mobilenet_int8"])
def test_ram_takes_no_more_than_the_default(name):
    assert limits.ram(plan(name, optimize="ram")) <= limits.ram(plan(name))


def test_a_limit_on_ram_keeps_the_small_kernels():
    def flash(each):
        chosen = [call.selection.chosen for call in each.calls if call.selection]
        shared = {kernel.name: kernel.shared_code for kernel in chosen}
        return sum(kernel.flash for kernel in chosen) + sum(shared.values())

    free = plan("mobilenet_int8", optimize="flash")
    limit = limits.ram(free) * 3 // 4
    limited, fast = (plan("mobilenet_int8", optimize=goal, max_ram=limit) for goal in ("flash", "speed"))
    assert limited.rolled
    assert flash(limited) <= 1.05 * flash(free) < flash(fast)


@pytest.mark.slow
def test_a_tight_limit_is_met_without_the_copies_that_microkernels_need():
    model, options = network("mobilenet_f32"), {**M4, "io_in_scratch": True}
    usual = compile_model(model, Options(optimize="ram", **options)).plan
    tight = compile_model(model, Options(max_ram=16_696, **options)).plan
    assert tight.scratch_size <= 16_696 < usual.scratch_size


@pytest.mark.slow
def test_a_limit_is_met_by_the_faster_of_the_lean_and_the_fast_kernels():
    limit = limits.ram(plan("resnet_int8", max_ram=1 << 20)) * 3 // 4
    options = Options(**M4, max_ram=limit)
    compilation = compile_model(network("resnet_int8"), options)
    for goal in ("speed", "ram"):
        program = program_of(compilation.model.graph, **M4, optimize=goal)
        rival = finished(plan_to_fit(program, options), options)
        assert not limits.fits(rival, options) or estimated_cycles(compilation.plan) <= estimated_cycles(rival)
