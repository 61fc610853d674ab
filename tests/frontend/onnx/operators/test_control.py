import numpy as np
import pytest

from aot.errors import CompileError
from aot.reference import RunError
from tests.models import BOTH_WAYS, assert_same, check, parse, primitives, random, run_reference

BRANCHES = """g (float[4] x, bool flag) => (y) {
    a = Sigmoid(x)
    b = Exp(x)
    y = If(flag) <then_branch = t () => (p) { %s }, else_branch = e () => (q) { %s }>
}"""
DOUBLING = """g (float x, int64 n) => (y, rows) {
    limit = Constant<value = float {100}>()
    go = Less(x, limit)
    y, rows = Loop(%s, go, x) <body = b (int64 i, bool c, float v) => (bool again, float w, float row) {
        w = Add(v, v)
        again = Less(w, limit)
        k = Cast<to = 1>(i)
        row = Add(k, x)
    }>
}"""


def scalars(x, n):
    return {"x": np.array(x, np.float32), "n": np.array(n, np.int64)}


@pytest.mark.parametrize("flag", [True, False])
@pytest.mark.parametrize(
    "bodies",
    [
        ("p = Mul(a, w)", "q = Sub(b, w)"),
        ("p = Identity(a)", "q = Identity(w)"),
        ("p = Concat<axis = 0>(a, b)", "q = Neg(x)"),
        (
            "p = If(flag) <then_branch = tt () => (r) { r = Neg(b) }, else_branch = ee () => (s) { s = Neg(a) }>",
            "q = Abs(x)",
        ),
    ],
)
@BOTH_WAYS
def test_if_captures(bodies, flag, run):
    check(parse(BRANCHES % bodies, w=random(4, seed=1)), {"x": random(4), "flag": np.array(flag)}, run=run)


def test_a_branch_that_is_never_taken_is_not_imported():
    model = parse(BRANCHES % ("p = Neg(a)", "q = Unheard(b)"))
    assert "if" not in primitives(model, consts={"flag": True})
    with pytest.raises(CompileError, match="Unheard"):
        primitives(model)


def test_branches_of_different_ranks_name_the_input_to_fix():
    with pytest.raises(CompileError, match=r"(?s)one branch gives f32\[4\].*--const flag=VALUE"):
        primitives(parse(BRANCHES % ("p = Neg(a)", "q = ReduceSum<keepdims = 0>(b)")))


@pytest.mark.parametrize(("x", "n"), [(1, 3), (1, 50), (30, 1), (60, 8)])
@BOTH_WAYS
def test_loop_with_count_and_condition(x, n, run):
    check(parse(DOUBLING % "n"), scalars(x, n), max_iterations=7, run=run)
    check(parse(DOUBLING % '""'), scalars(x, n), max_iterations=7, run=run)
    check(parse(DOUBLING % "most", most=np.int64(4)), scalars(x, n), run=run)


@pytest.mark.parametrize(("x", "n"), [(1, 0), (1, -3), (200, 5)])
def test_loop_that_makes_no_trip(x, n):
    expected = [np.array(x, np.float32), np.float32([])]
    assert_same(run_reference(parse(DOUBLING % "n"), scalars(x, n), max_iterations=7), expected)


@pytest.mark.parametrize("count", ["n", '""', "most"])
def test_loop_needs_a_bound_and_fails_past_it(count):
    model = parse(DOUBLING % count, most=np.int64(2**63 - 1))
    with pytest.raises(CompileError, match="--max-iterations"):
        primitives(model)
    with pytest.raises(RunError) as failure:
        run_reference(model, scalars(1, 7), max_iterations=6)
    assert failure.value.status == 2


def counted(body, carried="float[2] v", trips=3):
    text = f"""g (float[6] x, float[2] start) => (y) {{
        y = Loop(trips, "", start) <body = b (int64 i, bool c, {carried}) => (bool again, w) {{
            again = Identity(c)
            first = Unsqueeze(i, zero)
            {body}
        }}>
    }}"""
    return parse(text, trips=np.int64(trips), zero=np.int64([0]), two=np.int64([2]))


@BOTH_WAYS
def test_a_sliding_slice_keeps_the_loop(run):
    model = counted("last = Add(first, two)  part = Slice(x, first, last)  w = Add(v, part)", trips=5)
    check(model, run=run)
    assert primitives(model)["loop"] == 1


def test_a_loop_whose_shapes_change_is_unrolled():
    model = counted("part = Slice(x, zero, first)  w = Concat<axis = 0>(v, part)", "float[?] v")
    check(model)
    assert "loop" not in primitives(model)


def changing(body):
    text = f"""g (float[3] x, int64 n) => (y) {{
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[?] v) => (bool again, float[?] w) {{
            again = Identity(c)
            {body}
        }}>
    }}"""
    return parse(text)


@BOTH_WAYS
@pytest.mark.parametrize(
    "body",
    [
        "total = ReduceSum(v)  w = Concat<axis = 0>(v, total)",
        "top = ReduceMax(v)  lower = Less(v, top)  w = Compress(v, lower)",
    ],
)
def test_a_tensor_may_grow_or_shrink_for_any_number_of_trips(body, run):
    for trips in (0, 1, 3):
        check(changing(body), {"x": random(3), "n": np.array(trips)}, run, max_iterations=3)


def test_a_tensor_that_outgrows_its_bound_fails_the_run():
    with pytest.raises(RunError):
        run_reference(changing("w = Concat<axis = 0>(v, v)"), {"x": random(3), "n": np.array(3)}, max_iterations=3)


def test_a_loop_builds_a_sequence():
    text = """g (float[3,2] x) => (y) {
        empty = SequenceEmpty()
        all = Loop(trips, "", empty) <body = b (int64 i, bool c, seq(float) s) => (bool again, seq(float) t) {
            again = Identity(c)
            row = Gather(x, i)
            t = SequenceInsert(s, row, front)
        }>
        y = ConcatFromSequence<axis = -1, new_axis = 1>(all)
    }"""
    check(parse(text.replace("seq(float)", "seq(float[2])"), trips=np.int64(3), front=np.int64(0)))


@BOTH_WAYS
def test_nested_loops_capture_through_both_levels(run):
    check(
        counted("""w = Loop(i, "", v) <body = inner (int64 j, bool d, float[2] u) => (bool more, float[2] t) {
            more = Identity(d)
            k = Add(i, j)
            e = Gather(x, k)
            t = Mul(u, e)
        }>"""),
        run=run,
    )


@pytest.mark.parametrize(
    "attributes",
    [
        "",
        ", scan_input_directions = [1, 0], scan_output_directions = [1]",
        ", scan_input_axes = [1, -1], scan_output_axes = [-1]",
    ],
)
@BOTH_WAYS
def test_scan(attributes, run):
    text = f"""g (float[3] s, float[3,3] a, float[3,3] b) => (last, rows) {{
        outer = Tanh(s)
        last, rows = Scan(s, a, b) <num_scan_inputs = 2{attributes},
            body = step (float[3] v, float[3] p, float[3] q) => (float[3] w, float[3] row) {{
                m = Mul(v, p)
                w = Add(m, q)
                row = Sub(w, outer)
            }}>
    }}"""
    check(parse(text), run=run)


def test_scan_of_opset_8_has_batches_and_lengths():
    text = """g (float[2,3] s, float[2,4,3] a) => (last, rows) {
        last, rows = Scan(lengths, s, a) <num_scan_inputs = 1, directions = [1],
            body = step (float[3] v, float[3] p) => (float[3] w, float[3] row) { w = Add(v, p)  row = Neg(w) }>
    }"""
    check(parse(text, opset=8, lengths=np.int64([4, 2])))


@pytest.mark.parametrize("step", ["Neg(v)", "Concat<axis = 0>(v, v)"], ids=["rolled", "unrolled"])
def test_a_body_gets_its_counters_with_the_rank_that_it_declares(step):
    text = """g (float[3,2] x) => (rows, flags) {
        y, rows, flags = Loop(n, go, x) <body = b (int64[1] i, bool[1] c, float[?,2] v) => (again, w, row, flag) {
            again = Identity(c)  w = %s  row = Gather(x, i)  flag = Identity(c)
        }>
    }"""
    rows, flags = check(parse(text % step, n=np.int64(3), go=np.array([True])))
    assert (rows.shape, flags.shape) == ((3, 1, 2), (3, 1))
