"""Graphs as exporters and editors leave them."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from aot.errors import CompileError
from aot.frontend import import_model
from aot.frontend.onnx.registry import OPERATORS, Operator
from aot.options import Options
from tests.models import BOTH_WAYS, assert_same, check, parse, random, run_reference

X = {"x": random(2, 3)}


def test_unsorted_nodes_stale_annotations_and_unused_opsets():
    text = "g (float[2,3] x) => (int8[7] y) <double[9,9] a> { y = Abs(a)  dead = Unheard(y)  a = Neg(x) }"
    model = parse(text, domains={"ai.onnx.ml": 99, "com.example": 1})
    assert_same(run_reference(model, X), [abs(X["x"])])


@BOTH_WAYS
def test_outputs_may_repeat_or_be_inputs_or_constants(run):
    text = "g (float[2,3] x) => (a, b, float[2,3] x, float[4] table) { t = Tanh(x)  a = Identity(t)  b = Identity(t) }"
    check(parse(text, table=random(4)), run=run)


@BOTH_WAYS
def test_names_stay_as_they_are(run):
    text = 'g (float[2] "in.0", float[2] "in/0") => (float[2] "größe */") { "größe */" = Sub("in.0", "in/0") }'
    check(parse(text), run=run)
    assert import_model(parse(text), Options()).outputs[0].name == "größe */"


def test_special_values_keep_their_bits():
    table = np.float32([np.inf, -np.inf, np.nan, -0.0, 1e-45])
    (y,) = run_reference(parse("g () => (y) { y = Identity(table) }", table=table), {})
    assert y.tobytes() == table.tobytes()


def test_an_operator_in_an_opset_before_its_own():
    check(parse("g (float[2,3] x) => (y) { y = LayerNormalization(x, w) }", opset=13, w=random(3)))


def test_sparse_initializer():
    model = parse("g (float[2,3] x) => (y) { y = Add(x, w) }")
    parts = numpy_helper.from_array(np.float32([5, 7]), "w"), numpy_helper.from_array(np.int64([[0, 1], [1, 2]]))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 3]))
    check(model)


def test_nested_functions_forward_attributes_and_keep_their_names_apart():
    text = """g (float[2,3] x) => (y) {
        tmp = Neg(x)
        a = local.Block<amount = 0.25>(tmp, x)
        b = local.Block<amount = 3.0>(a, tmp)
        y = local.Leak(b)
    }
    <domain: "local", opset_import: ["": 21]>
    Leak <slope: float = 0.5> (x) => (y) { y = LeakyRelu<alpha: float = @slope>(x) }
    <domain: "local", opset_import: ["": 21, "local": 1]>
    Block <amount> (x, skip) => (y) { tmp = local.Leak<slope: float = @amount>(x)  y = Sub(tmp, skip) }"""
    check(parse(text, domains={"local": 1}))


def test_unsupported_operators_are_all_listed_by_node():
    text = """g (float[2] x, bool c) => (y) {
        [one] a = com.example.Fancy(x)
        [two] b = com.example.Fancy(a)
        [three] d = ImageDecoder(b)
        y = If(c) <then_branch = t () => (p) { [four] p = Unheard(d) }, else_branch = e () => (q) { q = Neg(d) }>
    }"""
    with pytest.raises(CompileError) as failure:
        import_model(parse(text, domains={"com.example": 1}), Options())
    for part in ("Fancy 'one'", "Fancy 'two'", "'three': image decoding is not supported", "Unheard 'four'"):
        assert part in str(failure.value)


@pytest.mark.parametrize(
    ("body", "opset", "message"),
    [
        ("a = Add(x, y)  y = Neg(a)", 21, "part of a cycle"),
        ("y = Neg(x)  y = Abs(x)", 21, "'y' is also an output of Neg"),
        ("y = Add(x, nowhere)", 21, "Add to 'y': 'nowhere' is not an input"),
        ("y = Neg(x)", 999, "opset 999 of ai.onnx is newer than"),
        ("y = Neg(x)", -(2**40), "there is no opset -1099511627776"),
        ("[product] y = MatMul(x, x)", 21, r"MatMul 'product': the inner sizes 3 and 2 differ.*f32\[2,3\]"),
        ("y = Transpose<perm = [0, 0]>(x)", 21, "not a permutation"),
        ("y = Softmax<axis = 2>(x)", 21, "axis 2 is out of range for rank 2"),
        ("y = Softmax<axis = 1.5>(x)", 21, "'axis' must be of type INT"),
        ("y = Relu<alpha = 1.5>(x)", 21, "no attribute 'alpha'"),
        ("y = ReduceSum<keepdims = 2>(x)", 21, "keepdims is 2, and must be 0 or 1"),
        ("y = Concat(x, x)", 21, "'axis' is missing"),
        ("y = SequenceLength(x)", 21, "cannot be of type float"),
        ("y = SequenceErase(x)", 9, "cannot be of type float"),
        ("b = Cast<to = 2>(x)  y = Pack<bits = 99>(b)", 29, "Pack to 'y'"),
        ("y = Slice<starts = [0], ends = [1, 2]>(x)", 9, "starts and ends differ in length"),
        ("s = Shape(x)  y = CumSum(x, s)", 21, r"the axis must be one number, and is i64\[2\]"),
        ("y = Neg(x, x)", 21, "cannot take 2 inputs"),
        ("y = Cast<to = 8>(x)", 21, "strings are not supported"),
    ],
)
def test_ill_formed_graphs(body, opset, message):
    with pytest.raises(CompileError, match=message):
        import_model(parse(f"g (float[2,3] x) => (y) {{ {body} }}", opset), Options())


@pytest.mark.parametrize("fault", [TypeError, ValueError, KeyError, IndexError, ZeroDivisionError])
def test_a_fault_in_a_builder_is_not_blamed_on_the_model(fault, monkeypatch):
    def broken(node, x):
        raise fault

    monkeypatch.setitem(OPERATORS, ("", "Neg"), Operator(broken, ""))
    with pytest.raises(fault):
        import_model(parse("g (float[2] x) => (y) { y = Neg(x) }"), Options())


def test_an_initializer_with_too_little_data():
    model = parse("g (float[2,3] x) => (y) { y = Add(x, w) }")
    model.graph.initializer.append(TensorProto(name="w", data_type=TensorProto.FLOAT, dims=[3], raw_data=bytes(8)))
    with pytest.raises(CompileError, match=r"initializer 'w': the stored data does not make a f32\[3\]"):
        import_model(model, Options())
