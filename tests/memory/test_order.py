import pytest

from aot.lowering.program import Counter, Repeat
from tests.memory.programs import planned, result, step, tensor


def wide_branches(count):
    """Each branch is wide in its middle, and they are given level by level."""
    wide, narrow = [tensor(1024) for _ in range(count)], [tensor(16) for _ in range(count)]
    return [*map(step, wide), *map(step, narrow, wide), step(result(), *narrow)]


def test_a_branch_is_finished_before_the_next_begins():
    assert planned(*wide_branches(4)).scratch_size == 1024 + 4 * 16


def test_the_body_of_a_loop_is_ordered_too():
    assert planned(Repeat(Counter(), 2, wide_branches(3))).scratch_size == 1024 + 3 * 16


def test_the_branch_that_needs_most_goes_first():
    small, kept, large, shrunk = tensor(64), tensor(512), tensor(1024), tensor(16)
    steps = step(small), step(kept, small), step(large), step(shrunk, large), step(result(), kept, shrunk)
    assert planned(*steps).scratch_size == 1024 + 16


def test_a_state_is_read_before_it_is_overwritten():
    """Overwriting it first would free `wide` sooner."""
    state, wide, other = tensor(16, kind="input"), tensor(1024), tensor(1024)
    steps = step(wide), step(other, state), step(state, wide), step(result(), other, state)
    calls = planned(*steps).calls
    assert calls.index(steps[1]) < calls.index(steps[2])


def test_an_order_that_cannot_be_bettered_is_kept():
    a, b = tensor(64), tensor(64)
    steps = [step(a), step(b), step(result(), a, b)]
    assert planned(*steps).calls == steps


@pytest.mark.slow
def test_thousands_of_steps_are_planned():
    assert planned(*(each for _ in range(400) for each in wide_branches(2))).scratch_size <= 2 * 1024 + 2 * 16
