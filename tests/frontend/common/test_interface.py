import numpy as np
import pytest

from aot.errors import CompileError
from aot.frontend import import_model
from aot.options import Options, Pixels
from tests.models import BOTH_WAYS, assert_same, parse, primitives, random, run_onnxruntime, run_reference

STREAM = parse("""g (float[2] a, float[2] x, float[3] b) => (next_b, y, next_a) {
    next_a = Add(a, x)
    next_b = Neg(b)
    middle = Mul(a, x)
    y = Relu(middle)
}""")
QUANTIZED = """g (float[1,3,2,4] x) => (y) {
    moved = Transpose<perm = [0, 1, 3, 2]>(x)
    q = QuantizeLinear(moved, scale, zero)
    d = DequantizeLinear(q, scale, zero)
    r = Tanh(d)
    s = QuantizeLinear(r, fine, middle)
    t = DequantizeLinear(s, fine, middle)
    y = Transpose<perm = [0, 1, 3, 2]>(t)
}"""
PIXELS = np.random.default_rng(0).integers(0, 256, (1, 3, 2, 4), np.uint8)


def quantized(scale=0.25, zero=-3):
    return parse(QUANTIZED, scale=np.float32(scale), zero=np.int8(zero), fine=np.float32(2**-7), middle=np.uint8(128))


def ports(model, **options):
    imported = import_model(model, Options(**options))
    return [[port.name for port in group] for group in (imported.inputs, imported.outputs, imported.states)]


def test_states_leave_the_signature():
    states = {"next_b": "b", "next_a": "a"}
    assert ports(STREAM, states=states) == [["x"], ["y"], ["a", "b"]]
    inputs = {"a": random(2), "x": random(2, seed=1), "b": random(3)}
    next_b, y, next_a = run_onnxruntime(STREAM, inputs)
    assert_same(run_reference(STREAM, inputs, states=states), [y, next_a, next_b])


def test_outputs_cut_the_graph():
    model = parse("g (float[2] x) => (y) { a = Neg(x)  b = Abs(a)  y = Unheard(b) }")
    x = random(2)
    assert_same(run_reference(model, {"x": x}, outputs=["b", "a"]), [abs(x), -x])


def test_a_state_that_is_asked_for_is_also_an_output():
    assert ports(STREAM, states={"next_a": "a"}, outputs=["next_a"]) == [["x", "b"], ["next_a"], ["a"]]


def test_quantized_io():
    imported = import_model(quantized(), Options(quantized_io=True))
    described = [(port.type.dtype, port.scale, port.zero_point) for port in (*imported.inputs, *imported.outputs)]
    assert described == [(np.int8, 0.25, -3), (np.uint8, 2**-7, 128)]
    q = PIXELS.view(np.int8) // 16
    (y,) = run_reference(quantized(), {"x": q}, quantized_io=True)
    assert_same([(y - np.float32(128)) / 128], run_onnxruntime(quantized(), {"x": (q + np.float32(3)) / 4}))


def test_integer_ports_have_their_scale_and_float_ports_none():
    text = "g (int8[2] x) => (y, d) { d = DequantizeLinear(x, s, z)  y = QuantizeLinear(d, t) }"
    imported = import_model(parse(text, s=np.float32(0.5), z=np.int8(4), t=np.float32(2)), Options())
    grids = [(port.scale, port.zero_point) for port in (*imported.inputs, *imported.outputs)]
    assert grids == [(0.5, 4), (2, 0), (None, None)]


def test_an_input_that_is_also_read_as_float_stays_float():
    text = "g (float[2] x) => (y, z) { y = QuantizeLinear(x, s)  z = Neg(x) }"
    assert import_model(parse(text, s=np.float32(1)), Options(quantized_io=True)).inputs[0].type.dtype == np.float32


def test_channels_last():
    model, x = parse("g (float[1,3,2,4] x) => (y) { y = Conv(x, w) }", w=random(5, 3, 1, 2)), random(1, 3, 2, 4)
    (y,) = run_onnxruntime(model, {"x": x})
    actual = run_reference(model, {"x": x.transpose(0, 2, 3, 1)}, channels_last=["x", "y"])
    assert_same(actual, [y.transpose(0, 2, 3, 1)])


def check_pixels(model, pixels, run):
    mean, scale = (np.float32(each).reshape(-1, 1, 1) for each in (pixels.mean, pixels.scale))
    expected = run_onnxruntime(model, {"x": (PIXELS - mean) * scale})
    assert_same(run(model, {"x": PIXELS}, pixels={"x": pixels}), expected)
    last = {"x": PIXELS.transpose(0, 2, 3, 1)}
    assert_same(run(model, last, pixels={"x": pixels}, channels_last=["x"]), expected)
    return import_model(model, Options(pixels={"x": pixels})).graph.nodes


@pytest.mark.parametrize(
    ("body", "left"),
    [
        ("y = Conv(x, w)", "float32($0)"),
        ("y = Conv<group = 3>(x, depthwise)", "float32($0)"),
        ("y = Conv<pads = [1, 1, 1, 1]>(x, w)", "sub(float32($0), $1)"),
        ("f = Flatten(x)  y = MatMul(f, dense)", "float32($0)"),
        ("y = MatMul(x, rows)", "mul(sub(float32($0), $1), $2)"),
        ("c = Conv(x, square)  y = Add(c, x)", "mul(sub(float32($0), $1), $2)"),
    ],
)
@BOTH_WAYS
def test_pixels_fold_into_the_first_layer(body, left, run):
    shapes = {"w": (5, 3, 2, 2), "depthwise": (6, 1, 1, 2), "dense": (24, 2), "rows": (4, 2), "square": (3, 3, 1, 1)}
    model = parse(f"g (float[1,3,2,4] x) => (y) {{ {body} }}", **{k: random(*shape) for k, shape in shapes.items()})
    nodes = check_pixels(model, Pixels((120, 110, 100), (0.01, 0.02, 0.03)), run)
    assert next(str(node.expr) for node in nodes if node.op == "map") == left


@pytest.mark.parametrize(
    ("pixels", "tables"),
    [(Pixels((0,), (1 / 255,)), 0), (Pixels((127.5,), (0.003,)), 1), (Pixels((1, 50, 99), (0.004,)), 1)],
)
@BOTH_WAYS
def test_pixels_of_a_quantized_model_never_become_floats(pixels, tables, run):
    model = quantized(1 / 255, -128)
    nodes = check_pixels(model, pixels, run)
    first_float = next(node for node in nodes if node.output.dtype == np.float32 and not node.output.static)
    assert first_float.expr.op == "dequantize"
    assert primitives(model, pixels={"x": pixels})["gather"] == tables


def test_the_channels_of_a_channels_last_input_are_never_its_columns():
    model = parse("g (float[1,1,4,3] x) => (y) { y = Neg(x) }")
    with pytest.raises(CompileError, match="does not have 3 channels"):
        ports(model, pixels={"x": Pixels((1, 2, 3))}, channels_last=["x"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"states": {"nothing": "a"}}, "--state: the model has no tensor 'nothing'"),
        ({"states": {"y": "nothing"}}, "--state: the model has no input 'nothing'"),
        ({"states": {"y": "b"}}, r"the output 'y' is f32\[2\], but the input 'b' is f32\[3\]"),
        ({"states": {"y": "a", "next_a": "a"}}, "more than one output"),
        ({"outputs": ["nothing"]}, "--outputs: the model has no tensor 'nothing'"),
        ({"quantized_io": True}, "--quantized-io: no input is read only by QuantizeLinear"),
        ({"channels_last": ["x"]}, "needs a batch, channels and one more axis"),
        ({"channels_last": ["middle"]}, "has no input or output 'middle'"),
        ({"pixels": {"y": Pixels()}}, "--pixels: the model has no input 'y'"),
        ({"pixels": {"x": Pixels((1, 2, 3))}}, "does not have 3 channels"),
        ({"pixels": {"x": Pixels((1, 2), (1, 2, 3))}}, "2 means and 3 scales"),
    ],
)
def test_options_that_do_not_fit(options, message):
    with pytest.raises(CompileError, match=message):
        ports(STREAM, **options)
