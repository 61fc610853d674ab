import numpy as np

from aot import ops
from aot.ir import Graph, constant, placeholder
from aot.ir.types import F32, I64
from tests.lowering.programs import Case

TRUE = constant(np.True_)


def test_producers_write_into_their_part_of_a_concat():
    case = Case()
    x = case.input(F32, (4, 6))
    joined = ops.concat([ops.scalar("exp", x), ops.matmul(x, case.weights(F32, (6, 3)))], 1)
    outputs = [ops.scalar("neg", joined)]
    assert case.labels(outputs) == ["exp_f32", "matmul_f32", "neg_f32"]
    case.check(outputs)


def test_a_producer_writes_through_a_transpose_that_a_reshape_follows():
    case = Case()
    heads = ops.matmul(case.input(F32, (2, 5, 3)), case.input(F32, (2, 3, 8)))
    outputs = [ops.matmul(ops.reshape(ops.transpose(heads, (1, 0, 2)), (5, 16)), case.weights(F32, (16, 4)))]
    assert case.labels(outputs) == ["matmul_f32", "matmul_f32"]
    case.check(outputs)


def test_a_producer_writes_through_a_flip():
    case = Case()
    product = ops.matmul(case.input(F32, (5, 3)), case.weights(F32, (3, 8)))
    outputs = [ops.slice_axis(product, 0, None, None, -1)]
    assert case.labels(outputs) == ["matmul_f32"]
    case.check(outputs)


def test_outputs_that_repeat_each_other_or_an_input_are_all_written():
    case = Case()
    x = case.input(F32, (2, 3))
    y = ops.scalar("abs", x)
    case.check([y, y, x, ops.transpose(y, (1, 0)), ops.concat([y, y], 0)])


def test_carried_values_are_not_overwritten_while_they_are_needed():
    case = Case()
    a, b, queue, row = (placeholder(F32, (3,)) for _ in range(4))
    shifted = ops.concat([ops.slice_axis(queue, 0, 1, None), ops.scalar("neg", ops.slice_axis(row, 0, 0, 1))], 0)
    flipped = ops.scalar("add", ops.slice_axis(a, 0, None, None, -1), row)
    bodies = [
        Graph((a, b, queue, row), (TRUE, b, a, shifted, queue)),
        Graph((a, b, queue, row), (TRUE, flipped, ops.scalar("mul", b, row), ops.scalar("add", a, b), a)),
    ]
    start, rows = [case.input(F32, (3,)) for _ in range(3)], case.input(F32, (5, 3))
    case.check([value for body in bodies for value in ops.loop(body, 5, TRUE, start, [rows])])


def test_a_carried_value_is_updated_in_place():
    case = Case()
    total, row = placeholder(F32, (3,)), placeholder(F32, (3,))
    body = Graph((total, row), (TRUE, ops.scalar("add", total, row)))
    outputs = ops.loop(body, 5, TRUE, [case.input(F32, (3,))], [case.input(F32, (5, 3))])
    assert case.labels(outputs) == ["copy_f32", "add_f32"]


def test_a_loop_does_not_write_over_an_input_of_its_region():
    """The inner loop scans a corner that lies in the buffer of a value that the next outer trip reads again."""
    case, zero = Case(), constant(0, F32)
    row, total, table, length = (placeholder(*kind) for kind in [(F32, (8,)), (F32, (1, 1)), (F32, (5, 8)), (I64, ())])
    inner = Graph((row,), (TRUE, ops.scalar("add", ops.scalar("mul", row, row), row)))
    (rows,) = ops.loop(inner, 5, TRUE, [], [ops.corner(table, {1: length}, zero)])
    added = ops.scalar("add", total, ops.reduce(ops.corner(rows, {1: length}, zero), "add", [0, 1]))
    captured = [ops.scalar("neg", case.input(F32, (5, 8))), case.given(np.array(6))]
    outer = Graph((total, table, length), (TRUE, added))
    outputs = ops.loop(outer, 3, TRUE, [case.input(F32, (1, 1))], [], captured)
    case.check(outputs, disable_passes=("hoist_invariants", "simplify_control_flow"))
