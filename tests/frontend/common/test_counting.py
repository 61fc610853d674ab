"""Loops whose condition only counts."""

import numpy as np
import pytest

import aot
from aot.frontend import import_model
from aot.options import Options
from tests.models import BOTH_WAYS, check, parse, primitives, random

LOOP = """g (float[3] x, int64 n) => (y) {
    yes = Constant<value = bool {1}>()
    last, h, rows = Loop(%(limit)s, yes, first, x) <body = b (int64 i, bool c, t, s) => (more, u, z, row) {
        z = Sin(s)
        row = Identity(z)
        %(counting)s
    }>
    %(after)s
}"""
UP = "u = Add(t, step)  more = Less(u, end)"
POOLED = """a = Constant<value_ints = [0]>()  b = Unsqueeze(rows, a)  f = Transpose<perm = [0, 2, 1]>(b)
    y = MaxPool<kernel_shape = [1]>(f)"""
"""Takes no extent on the axis of the trips."""


def loop(counting=UP, after=POOLED, limit='""', numbers=(0, 1, 12), dtype=np.int32):
    constants = dict(zip(["first", "step", "end"], np.array(numbers, dtype), strict=True))
    text = LOOP % {"limit": limit, "counting": counting, "after": after}
    model = parse(text, **constants, five=np.int64(5), many=np.int64(40), forever=np.int64(2**63 - 1))
    body = model.graph.node[1].attribute[0].g
    body.input[2].type.tensor_type.elem_type = model.graph.initializer[0].data_type
    body.input[3].type.tensor_type.elem_type = model.graph.input[0].type.tensor_type.elem_type
    return model


@BOTH_WAYS
@pytest.mark.parametrize(
    ("counting", "numbers", "dtype", "trips"),
    [
        (UP, (0, 1, 12), np.int32, 12),
        (UP, (3, 4, 12), np.int64, 3),
        (UP, (20, 1, 12), np.int32, 1),
        (UP, (0, 0.1, 3), np.float32, 31),  # rounding adds a trip
        ("u = Sub(t, step)  more = Greater(t, end)", (9, 2, 0), np.int32, 6),
        ("u = Mul(t, step)  more = Less(u, end)", (1, 3, 1000), np.int32, 7),
        ("u = Identity(t)  more = Less(i, t)", (8, 0, 0), np.int64, 9),
        (
            "u = Add(t, step)  p = Cast<to = 1>(u)  q = Cast<to = 1>(end)  e = Less(p, q)  more = And(e, c)",
            (0, 1, 9),
            np.int32,
            9,
        ),
    ],
)
def test_it_stays_a_loop_of_a_fixed_shape(counting, numbers, dtype, trips, run):
    model = loop(counting, numbers=numbers, dtype=dtype)
    assert check(model, run=run)[0].shape == (1, 3, trips)
    assert primitives(model)["loop"] == 1


@pytest.mark.parametrize(("limit", "trips"), [("five", 5), ("many", 12), ("forever", 12)])
def test_the_condition_or_the_limit_ends_it(limit, trips):
    assert check(loop(limit=limit))[0].shape == (1, 3, trips)


def test_a_long_count():
    (port,) = import_model(loop(numbers=(0, 1, 100_000)), Options()).outputs
    assert (port.type.shape, port.bounded) == ((1, 3, 100_000), False)


def test_a_counter_s_last_value_can_decide_a_shape():
    after = "a = Constant<value_ints = [0]>()  s = Unsqueeze(last, a)  y = ConstantOfShape(s)"
    (port,) = import_model(loop(after=after, numbers=(0, 2, 10_001), dtype=np.int64), Options()).outputs
    assert (port.type.shape, port.bounded) == ((10_002,), False)


@pytest.mark.parametrize(("n", "trips"), [(7, 7), (99, 12)])
def test_it_bounds_a_limit_that_is_only_known_at_run_time(n, trips):
    (y,) = check(loop(after="y = Identity(rows)", limit="n"), {"x": random(3), "n": np.array(n)})
    assert y.shape == (trips, 3)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("limit", "options", "bounded"), [("many", {}, True), ('""', {"max_iterations": 99}, True), ('""', {}, False)]
)
def test_an_output_keeps_the_shape_argument_that_it_has_without_counting(limit, options, bounded, run):
    model = loop(after="y = Transpose(rows)", limit=limit)
    (port,) = import_model(model, Options(**options)).outputs
    assert (port.type.shape, port.bounded) == ((3, 12), bounded)
    check(model, run=run, **options)


def test_a_loop_whose_other_constants_decide_a_shape_is_still_unrolled():
    text = """g (float[8] x) => (y) {
        last, size = Loop("", yes, zero, one) <body = b (int64 i, bool c, int64 t, int64[1] s) => (more, u, z) {
            u = Add(t, step)  more = Less(u, end)  z = Add(s, s) }>
        y = %s }"""
    numbers = {"zero": np.int64(0), "step": np.int64(1), "end": np.int64(2), "one": np.int64([1]), "yes": np.True_}
    for reader in ("Tile(x, size)", "Slice(x, one, size)"):
        model = parse(text % reader, **numbers)
        assert not import_model(model, Options()).outputs[0].bounded
        check(model)


@pytest.mark.parametrize(
    "counting",
    ["u = Identity(t)  more = Less(u, end)", "r = ReduceSum<keepdims = 0>(z)  u = Add(t, r)  more = Less(u, end)"],
)
def test_a_loop_that_never_ends_or_reads_its_data_needs_a_bound(counting):
    with pytest.raises(aot.CompileError, match="--max-iterations"):
        primitives(loop(counting, "y = Identity(h)", dtype=np.float32))
