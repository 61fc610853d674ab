from dataclasses import replace

from aot.lowering.program import Branch, Counter, Repeat
from aot.memory.liveness import Liveness
from tests.memory.programs import part, program, result, step, tensor


def lives(tensors, *steps, io_in_scratch=False, **ports):
    liveness = Liveness(program(*steps, **ports), io_in_scratch)
    return [liveness.in_steps(x.buffer) for x in tensors]


def test_a_buffer_written_in_parts_lives_from_its_first_part():
    whole, other = tensor(64), tensor(16)
    steps = step(part(whole, 0, 32)), step(other), step(part(whole, 32, 32), other), step(result(), whole)
    assert lives([whole, other], *steps) == [(0, 3, False), (1, 2, False)]


def test_what_a_loop_captures_lives_to_its_end_and_its_own_buffers_do_not():
    captured, first, second = tensor(16), tensor(16), tensor(16)
    loop = Repeat(Counter(), 3, [step(first, captured), step(second, first), step(result(), second)])
    assert lives([captured, first, second], step(captured), loop) == [(0, 3, True), (1, 2, False), (2, 3, False)]


def test_stacked_rows_live_from_the_start_of_the_loop():
    counter, rows, early = Counter(), tensor(48), tensor(16)
    row = replace(part(rows, 0, 16), moves=((counter, 16),))
    loop = Repeat(counter, 3, [step(early), step(result(), early), step(row)])
    assert lives([rows], loop, step(result(), rows)) == [(0, 3, False)]


def test_a_buffer_of_an_outer_trip_lives_through_the_inner_loop_only():
    each, inner = tensor(16), tensor(16)
    nested = Repeat(Counter(), 2, [step(inner, each), step(result(), inner)])
    assert lives([each], Repeat(Counter(), 2, [step(result()), step(each), nested, step(result())])) == [(1, 3, True)]


def test_a_condition_lives_as_long_as_its_loop():
    go, other = tensor(1), tensor(16)
    loop = Repeat(Counter(), 2, [step(go), step(other), step(result(), other)], go)
    assert lives([go], step(go), loop) == [(0, 3, True)]


def test_what_only_the_second_branch_reads_survives_the_first():
    flag, kept, local = tensor(1), tensor(16), tensor(16)
    branch = Branch(flag, [step(local), step(result(), local)], [step(result(), kept)])
    assert lives([kept, local], step(flag), step(kept), branch) == [(1, 4, False), (2, 3, False)]


def test_inputs_in_scratch_live_from_the_start_and_outputs_to_the_end():
    x, y = tensor(16, kind="input"), result()
    steps = step(tensor(16)), step(y, x), step(tensor(16))
    assert lives([x, y], *steps, io_in_scratch=True, inputs=[x], outputs=[y]) == [(0, 1, False), (1, 2, True)]
