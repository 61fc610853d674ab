import numpy as np
import pytest

from aot.errors import CompileError
from aot.frontend import import_model
from aot.options import Options
from tests.models import assert_same, check, parse, random, run_reference

CONSTANTS = {"one": np.int64(1), "back": np.int64(-1), "two": np.int64(2), "sizes": np.int64([1, 4])}


@pytest.mark.parametrize(
    "body",
    [
        "y = SplitToSequence<axis = 1, keepdims = 0>(x)",
        "y = SplitToSequence<axis = 1>(x, two)",
        "s = SplitToSequence<axis = -1>(x, sizes)  y = SequenceAt(s, back)",
        "n = Neg(x)  s = SequenceConstruct(x, n)  t = SequenceInsert(s, x, back)  y = SequenceErase(t, one)",
        "s = SplitToSequence(x)  t = SequenceErase(s)  y = ConcatFromSequence<axis = 1>(t)",
        "s = SplitToSequence(x)  y = SequenceLength(s)",
        """s = SplitToSequence(x)
           y = SequenceMap(s, x) <body = b (float[1,5] p, float[3,5] q) => (float[3,5] r) { r = Mul(p, q) }>""",
        "o = Optional(x)  y = OptionalGetElement(o)",
        "o = Optional<type = float[2]>()  y = OptionalHasElement(o)",
    ],
)
def test_structure_is_resolved(body):
    check(parse(f"g (float[3,5] x) => (y) {{ {body} }}", **CONSTANTS))


def test_position_at_run_time():
    model = parse("g (float[3,5] x, int64 k) => (y) { s = SplitToSequence(x)  y = SequenceAt(s, k) }")
    check(model, {"x": random(3, 5), "k": np.array(-2)})


def test_a_sequence_is_a_port_for_each_tensor():
    model = parse("g (seq(float[N]) s, float[1] x) => (y) { y = SequenceInsert(s, x) }")
    imported = import_model(model, Options(shapes={"s[0]": (2,), "s[1]": (3,)}))
    assert [port.name for port in (*imported.inputs, *imported.outputs)] == [
        "s[0]",
        "s[1]",
        "x",
        "y[0]",
        "y[1]",
        "y[2]",
    ]
    with pytest.raises(CompileError, match=r"--shape 's\[0\]=2,3'"):
        import_model(model, Options())


def test_an_optional_input_is_present_unless_fixed_to_null():
    model = parse("g (optional(float[2]) o) => (y) { y = OptionalHasElement(o) }")
    assert_same(run_reference(model, {"o": random(2)}), [np.array(True)])
    assert_same(run_reference(model, {}, consts={"o": None}), [np.array(False)])


def test_position_out_of_range():
    model = parse("g (float[2] x) => (y) { s = SequenceConstruct(x)  y = SequenceAt(s, two) }", **CONSTANTS)
    with pytest.raises(CompileError, match="position 2 is out of range for a sequence of 1"):
        import_model(model, Options())


@pytest.mark.parametrize("use", ["SequenceAt(s, k)", "SequenceErase(s, k)", "SequenceInsert(s, x, k)"])
def test_a_position_with_an_extent_is_refused(use):
    model = parse(f"g (int64[1] x, bool[1] c) => (y) {{ s = SequenceConstruct(x)  k = Compress(x, c)  y = {use} }}")
    with pytest.raises(CompileError, match="depends on the data"):
        import_model(model, Options())
