"""The check must refuse plans that are wrong in each way that a planner could be."""

import time
import timeit
from dataclasses import replace

import pytest

from aot.lowering.program import Branch, Counter, Repeat
from aot.memory import Arena, Plan, Slot
from aot.memory.check import PlanError, check_plan
from aot.memory.steps import Rolling, StreamedWeights, with_tensors
from tests.memory.networks import bottleneck, plan_of
from tests.memory.programs import part, program, result, step, tensor


def check(offsets, *steps, **ports):
    slots = {x.buffer: Slot(0, offset, 0, 0) for x, offset in offsets.items()}
    check_plan(Plan(program(*steps, **ports), [Arena("scratch", 256)], 16, slots))


def assert_needs_room(x, y, *steps, distance=64, **ports):
    check({x: distance, y: 0}, *steps, **ports)
    with pytest.raises(PlanError, match="over"):
        check({x: distance - 1, y: 0}, *steps, **ports)


@pytest.fixture
def x():
    return tensor(64, "x")


@pytest.fixture
def y():
    return tensor(64, "y")


def test_a_result_over_its_operand(x, y):
    assert_needs_room(x, y, step(x), step(y, x))


def test_a_lead_that_is_too_short(x, y):
    assert_needs_room(x, y, step(x), step(y, x, overlap_distances={"x0": 20}), distance=20)


def test_a_lead_on_an_operand_that_is_read_again(x, y):
    assert_needs_room(x, y, step(x), step(y, x, overlap_distances={"x0": 20}), step(result(), x))


def test_in_place_means_the_very_address(x, y):
    steps = step(x), step(y, x, in_place=("x0",))
    check({x: 0, y: 0}, *steps)
    assert_needs_room(x, y, *steps)


def test_a_write_between_two_parts(x, y):
    assert_needs_room(x, y, step(part(x, 0, 32)), step(y), step(part(x, 32, 32)), step(result(), x))


def test_a_temporary_over_the_result(x, y):
    assert_needs_room(x, y, step(y, x, temporaries=("x0",)))


def test_a_write_that_only_the_next_trip_would_notice(x, y):
    assert_needs_room(x, y, step(x), Repeat(Counter(), 2, [step(result(), x), step(y)]))


def test_a_write_over_the_rows_of_earlier_trips(x, y):
    counter = Counter()
    row = replace(part(x, 0, 16), moves=((counter, 16),))
    assert_needs_room(x, y, Repeat(counter, 4, [step(y), step(row)]), step(result(), x))


def test_a_write_over_a_condition(x, y):
    assert_needs_room(x, y, step(x), step(y), Branch(part(x, 0, 1), [], []))


def test_a_write_over_an_input_or_an_output(x, y):
    assert_needs_room(x, y, step(y), step(result(), x), inputs=[x])
    assert_needs_room(x, y, step(x), step(y), outputs=[x])


def test_a_write_over_the_condition_of_a_loop(x, y):
    assert_needs_room(x, y, step(x), Repeat(Counter(), 2, [step(y)], part(x, 0, 1)))


def test_a_lead_does_not_excuse_a_temporary(x, y):
    steps = step(x), step(tensor(64), x, y, overlap_distances={"x0": -256}, temporaries=("x1",))
    with pytest.raises(PlanError, match="'y' over 'x'"):
        check({x: 0, y: 63, steps[1].operands["y"]: 128}, *steps)


def test_a_step_before_the_one_that_makes_its_operand(x, y):
    with pytest.raises(PlanError, match="'x' is read before"):
        check({x: 0, y: 64}, step(y, x), step(x))


def test_a_buffer_outside_its_arena(x):
    with pytest.raises(PlanError, match="outside"):
        check({x: 200}, step(x))


@pytest.fixture(scope="module")
def rolled():
    plan = plan_of(bottleneck(), optimize="ram", io_in_scratch=True)
    (chain,) = plan.program.steps
    assert isinstance(chain, Rolling)
    return plan, chain


def with_chain(plan, chain):
    return replace(plan, program=replace(plan.program, steps=[chain]))


def test_a_ring_that_is_a_row_short(rolled):
    plan, chain = rolled
    shorter = with_tensors(chain, lambda x: replace(x, ring=x.ring - 1) if x.ring == 3 else x)
    with pytest.raises(PlanError, match="not there"):
        check_plan(with_chain(plan, shorter))


def test_a_stage_that_starts_too_soon(rolled):
    plan, chain = rolled
    hasty = replace(chain, paces=[replace(pace, delay=0) for pace in chain.paces])
    with pytest.raises(PlanError, match="not there"):
        check_plan(with_chain(plan, hasty))


def test_a_chain_whose_result_catches_up_with_its_operand(rolled):
    plan, _ = rolled
    (x,), (y,) = plan.program.inputs, plan.program.outputs
    assert 0 < plan.slots[x].offset - plan.slots[y].offset < y.size
    with pytest.raises(PlanError, match="over"):
        check_plan(replace(plan, slots=plan.slots | {y: plan.slots[x]}))


def test_a_chain_of_many_rows_is_checked_in_linear_time():
    def seconds(rows):
        plan = plan_of(bottleneck(rows=rows), optimize="ram", io_in_scratch=True)
        assert plan.rolled
        return min(timeit.repeat(lambda: check_plan(plan), timer=time.process_time, number=1, repeat=3))

    assert seconds(1000) < 30 * seconds(100)


def test_a_transfer_into_the_half_that_is_in_use():
    plan = plan_of(bottleneck(), stream_weights=4096)
    halves = [buffer for buffer in plan.slots if isinstance(buffer, StreamedWeights)]
    with pytest.raises(PlanError, match=r"copy_start.* over"):
        check_plan(replace(plan, slots=plan.slots | dict.fromkeys(halves, Slot(0, 0, 0, 0))))
