import pytest

from aot import ops, reference
from aot.ir import Graph, placeholder
from aot.lowering.program import Counter, Repeat
from tests.memory.networks import assert_agree, inputs_for, plan_of, run
from tests.memory.programs import part, planned, result, step, tensor


def test_a_chain_in_place_needs_one_buffer():
    a, b, c = tensor(64), tensor(64), tensor(64)
    plan = planned(step(a), step(b, a, in_place=("x0",)), step(c, b, in_place=("x0",)), step(result(), c))
    assert plan.scratch_size == 64


def test_an_operand_that_is_read_later_is_kept():
    a, b = tensor(64), tensor(64)
    assert planned(step(a), step(b, a, in_place=("x0",)), step(result(), a, b)).scratch_size == 128


def test_an_operand_that_the_next_trip_reads_is_kept():
    a, b = tensor(64), tensor(64)
    loop = Repeat(Counter(), 2, [step(b, a, in_place=("x0",)), step(result(), b)])
    assert planned(step(a), loop).scratch_size == 128


@pytest.mark.parametrize("permission", [{"in_place": ("x0",)}, {"overlap_distances": {"x0": 0}}])
def test_every_use_of_a_buffer_must_allow_an_overlap(permission):
    a, b = tensor(64), tensor(64)
    assert planned(step(a), step(b, a, a, **permission), step(result(), b)).scratch_size == 128


def test_a_result_overlaps_its_operand_at_the_lead():
    a, b = tensor(256), tensor(256)
    plan = planned(step(a), step(b, a, overlap_distances={"x0": 20}), step(result(), b))
    assert (plan.slots[b.buffer].offset, plan.slots[a.buffer].offset, plan.scratch_size) == (0, 32, 288)


def test_a_lead_counts_from_the_first_elements_and_not_the_buffers():
    a, b = tensor(256), tensor(256)
    steps = (
        step(a),
        step(part(b, 64, 192), part(a, 16, 192), overlap_distances={"x0": 32}),
        step(part(b, 0, 64)),
        step(result(), b),
    )
    assert planned(*steps).scratch_size == 256 + 32 + 64 - 16


def test_without_reuse_every_buffer_has_its_own_place():
    a, b, c = tensor(64), tensor(64), tensor(64)
    steps = step(a), step(b, a, in_place=("x0",)), step(c, b, overlap_distances={"x0": 0}), step(result(), c)
    assert planned(*steps, debug_memory="no-reuse").scratch_size == 192


@pytest.mark.parametrize("parts", [1, 2])
def test_a_spectrum_overwrites_its_samples(parts):
    x = placeholder("float32", (5, 32 // parts, parts))
    graph = Graph((x,), (ops.reduce(ops.fft(ops.scalar("mul", x, x)), "add", [2]),))
    assert plan_of(graph).scratch_size < 1.5 * x.nbytes
    assert_agree(run(graph), reference.run(graph, inputs_for(graph)))
