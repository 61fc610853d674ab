from dataclasses import replace

import numpy as np
import pytest

import aot
from aot import CompileError, Pixels, ops
from fuzz.tflite.generate import generate
from fuzz.tflite.writer import Operator, Subgraph, Tensor
from tests.frontend.tflite.models import PLAIN, classifier, constant, dense, imported, run, running_sum, saved, single


def test_ports_have_the_file_s_order_types_and_scales():
    a, b = Tensor("uint8", (2,), 0.5, 200, name="a"), Tensor("int16", (2,), 0.25, name="b")
    y, z = Tensor("int8", (2,), 2.0, -5), Tensor("uint8", (2,), 1.0, 3, name="a")
    model = imported(Subgraph([b, a], [z, y], [Operator("QUANTIZE", [b], [y]), Operator("QUANTIZE", [a], [z])]))
    assert [(port.name, str(port.type), port.scale, port.zero_point) for port in (*model.inputs, *model.outputs)] == [
        ("b", "i16[2]", 0.25, 0),
        ("a", "u8[2]", 0.5, 200),
        ("a_3", "u8[2]", 1.0, 3),
        ("t2", "i8[2]", 2.0, -5),
    ]
    assert run(model, np.int16([0, 0]), np.uint8([210, 0])).tolist() == [8, 0]


def test_quantized_io_and_a_cut_give_the_integers_inside():
    x = np.linspace(-2, 2, 8, dtype=np.float32)[None]
    integers = imported(classifier(), quantized_io=True)
    assert [(str(port.type), port.zero_point) for port in (*integers.inputs, *integers.outputs)] == [
        ("i8[1,8]", -3),
        ("i8[1,3]", 7),
    ]
    expected = run(imported(classifier(), outputs=["scores"]), x)
    np.testing.assert_array_equal(run(integers, (np.rint(x / 0.02) - 3).astype(np.int8)), expected)


def test_pixels_become_the_integers_of_a_quantised_input():
    x, y = Tensor("int8", (1, 8), 1 / 255, -128, name="x"), Tensor("int8", (1, 3), 0.05, 7)
    graph, pixels = Subgraph([x], [y], [dense(x, y)]), np.arange(0, 256, 32, dtype=np.uint8)[None]
    actual = run(imported(graph, pixels={"x": Pixels([0], [1 / 255])}), pixels)
    np.testing.assert_array_equal(actual, run(imported(graph), (pixels - 128).astype(np.int8)))


def test_another_shape_runs_through_the_graph():
    x, y = Tensor("float32", (1, 2, 3), name="x", signature=(-1, -1, 3)), Tensor("float32", (1, 6))
    graph = single("RESHAPE", [x, constant([1, -1])], y)
    assert imported(graph, shapes={"x": (1, 5, 3)}).outputs[0].type.shape == (1, 15)
    assert imported(graph).notes == ("'x' has open dimensions, taken as in --shape x=1,2,3",)
    with pytest.raises(CompileError, match="use --shape"):
        imported(graph, dims={"batch": 2})


@pytest.mark.parametrize("first", [np.int8([-100, -90, 5]), np.full(256, -120, np.int8)], ids=["copied", "filled"])
def test_a_variable_is_kept_between_calls_and_reset_to_its_first_value(tmp_path, first):
    compiled = aot.compile(saved(tmp_path, *running_sum(first)))
    runner, two = compiled.load(cflags="-O0"), {"t0": np.full(first.shape, -126, np.int8)}
    totals = [next(iter(runner(two).values())).tolist() for _ in range(2)]
    runner.reset()
    totals.append(next(iter(runner(two).values())).tolist())
    assert totals == [(first + added).tolist() for added in (2, 4, 2)]
    assert ("first[]" in compiled.source) == (first.size == 3)


def test_a_variable_that_is_never_written_is_a_constant():
    main, setup = running_sum(np.int8([-100, 5]))
    model = imported(replace(main, operators=main.operators[:-1]), setup)
    assert (model.states, run(model, np.int8([-127, -127])).tolist()) == ((), [-99, 6])


def test_a_quantised_state_starts_at_its_zero_point():
    x, old, new = (Tensor("int8", (1,), 0.5, -20, name=name) for name in ("x", "old", "new"))
    model = imported(single("ADD", [x, old], new, PLAIN), states={"new": "old"}, outputs=["new"])
    assert run(model, np.int8([-17])).tolist() == [-17]


def test_a_loop_that_fills_a_sequence_stays_a_loop():
    case = generate(3, ["sequence_loop"], 1)
    (loop,) = [node for node in imported(*case.subgraphs).graph.nodes if isinstance(node, ops.Loop)]
    assert (loop.trips, loop.must_stop) == (case.calls[0][0].shape[0], False)


def counting_loop(limit, body):
    """It counts from 0 to `limit`, and `body(taken, given)` is the operator that changes its other value."""
    x, (trip, end, value), (count, last, _) = (
        Tensor("float32", (1,)),
        *([Tensor("int32", (1,)), Tensor("int32", (1,)), Tensor("float32", (1,), signature=(-1,))] for _ in range(2)),
    )
    following, changed, more = replace(trip), replace(value), Tensor("bool", (1,))
    results = [replace(trip), replace(trip), replace(value)]
    loop = Operator("WHILE", [constant([0]), limit, x], results, {"cond_subgraph_index": 1, "body_subgraph_index": 2})
    steps = [Operator("ADD", [trip, constant([1])], [following], PLAIN), body(value, changed)]
    return (
        Subgraph([x, *([limit] if limit.data is None else [])], results[2:], [loop]),
        Subgraph([count, last, replace(value)], [more], [Operator("LESS", [count, last], [more])]),
        Subgraph([trip, end, value], [following, end, changed], steps),
    )


def test_a_loop_whose_shapes_change_is_unrolled():
    graphs = counting_loop(constant([3]), lambda x, y: Operator("CONCATENATION", [x, x], [y], {"axis": 0}))
    assert run(imported(*graphs), np.float32([2])).tolist() == [2] * 8


def test_a_loop_that_its_input_ends_needs_a_bound():
    graphs = counting_loop(Tensor("int32", (1,)), lambda x, y: Operator("ADD", [x, x], [y], PLAIN))
    with pytest.raises(CompileError, match=r"WHILE #0: .*--max-iterations"):
        imported(*graphs)
    assert run(imported(*graphs, max_iterations=5), np.float32([1]), np.int32([4])).tolist() == [16]


def test_a_box_without_area_is_chosen_once():
    boxes, scores = Tensor("float32", (3, 4)), Tensor("float32", (3,))
    inputs = [boxes, scores, constant(3), constant(0.5, "float32"), constant(0, "float32")]
    outputs = [Tensor("int32", (3,)), Tensor("int32", ())]
    model = imported(Subgraph([boxes, scores], outputs, [Operator("NON_MAX_SUPPRESSION_V4", inputs, outputs)]))
    corners = np.float32([[0, 0, 0, 0], [0, 0, 1, 1], [2, 2, 3, 3]])
    assert run(model, corners, np.float32([0.9, 0.5, 0.4])).tolist() == [0, 1, 2]
