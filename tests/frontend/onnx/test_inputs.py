import numpy as np
import pytest

from aot.errors import CompileError
from aot.frontend import import_model
from aot.options import Options
from tests.models import assert_same, check, parse, primitives, random, run_reference

OPEN = parse("g (float[batch,3,width] x, float[batch,?] z, int64 k) => (y) { y = Identity(x) }")


def shapes_of(model, **options):
    return [port.type.shape for port in import_model(model, Options(**options)).inputs]


def test_an_open_leading_dimension_is_one_with_a_note():
    imported = import_model(parse("g (float[batch,3] x) => (y) { y = Neg(x) }"), Options())
    assert imported.inputs[0].type.shape == (1, 3)
    assert "--dim batch=N" in imported.notes[0]


def test_a_size_that_is_declared_as_zero_gets_a_note_and_can_be_overridden():
    model = parse("g (float[0,3] x) => (y) { y = Neg(x) }")
    (note,) = import_model(model, Options()).notes
    assert "every output is empty" in note
    assert "--shape x=1,3" in note
    resized = import_model(model, Options(shapes={"x": (2, 3)}))
    assert (resized.outputs[0].type.shape, resized.notes) == ((2, 3), ())
    with pytest.raises(CompileError, match="does not fit"):
        shapes_of(model, shapes={"x": (2, 4)})


def test_shapes_and_dims():
    assert shapes_of(OPEN, shapes={"z": (4, 2)}, dims={"width": 7}) == [(4, 3, 7), (4, 2), ()]


def test_a_fixed_input_leaves_the_signature():
    model = parse("g (float[6] x, int64[2] shape) => (y) { y = Reshape(x, shape) }")
    x = random(6)
    assert_same(run_reference(model, {"x": x}, consts={"shape": [2, -1]}), [x.reshape(2, 3)])
    with pytest.raises(CompileError, match=r"Reshape to 'y': the shape must be known.*--const shape=VALUE"):
        shapes_of(model)


@pytest.mark.filterwarnings("ignore:overflow")
def test_a_fixed_number_may_not_overflow_its_type():
    with pytest.raises(CompileError, match="holds float16, and cannot be 100000"):
        import_model(parse("g (float16 x) => (y) { y = Neg(x) }"), Options(consts={"x": 100_000}))


def test_initializers_listed_as_inputs_are_not_arguments():
    model = parse("g (float[3] w, float[3] x) => (y) { y = Sub(x, w) }", opset=8, w=random(3, seed=5))
    model.ir_version = 3
    assert shapes_of(model) == [(3,)]
    check(model)


def test_shape_arithmetic_leaves_nothing():
    text = """g (float[batch,6,4] x) => (y) {
        s = Shape(x)
        n = Gather(s, one)
        f = Cast<to = 1>(n)
        root = Sqrt(f)
        side = Cast<to = 7>(root)
        target = Concat<axis = 0>(side, rest)
        y = Reshape(x, target)
    }"""
    model = parse(text, one=np.int64([1]), rest=np.int64([-1]))
    check(model, dims={"batch": 5})
    assert primitives(model) == {"view": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "--shape x=1,3,N or --dim width=N"),
        ({"dims": {"width": 2}}, "--shape z=1,N"),
        ({"shapes": {"y": (1,)}}, "has no input 'y'; its inputs are 'x', 'z', 'k'"),
        ({"shapes": {"x": (1, 4, 2)}}, r"which \[1, 4, 2\] does not fit"),
        ({"shapes": {"x": (1, 3, -2)}}, "cannot have the shape"),
        ({"shapes": {"x": (1, 3, 2)}, "dims": {"width": 5}}, "has 2 for 'width', but --dim gives 5"),
        ({"dims": {"height": 2}}, "no symbolic dimension 'height'"),
        ({"shapes": {"x": (1, 3, 2), "z": (1, 1)}, "consts": {"k": 1.5}}, "holds int64, and cannot be 1.5"),
        ({"shapes": {"x": (1, 3, 2), "z": (1, 1)}, "consts": {"k": [1, 2]}}, r"has the shape \[\], not \[2\]"),
    ],
)
def test_refusals_show_the_option(options, message):
    with pytest.raises(CompileError, match=message):
        shapes_of(OPEN, **options)
