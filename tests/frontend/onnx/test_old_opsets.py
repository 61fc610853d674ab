"""Opsets before 7, which onnxruntime does not run, against what they mean in a newer one."""

import pytest

from aot import CompileError
from tests.models import assert_same, parse, random, run_onnxruntime, run_reference

X = {"x": random(2, 3, 3, 3)}
CONSTANTS = {"c": random(3), "d": abs(random(3, seed=1)), "e": random(3, 1, 1), "m": random(27, 3)}
RECURRENT = {"w": random(1, 8, 9), "r": random(1, 8, 2)}


def model(body, opset):
    return parse(f"g (float[N,3,3,3] x) => (y) {{ {body} }}", opset, **CONSTANTS, **RECURRENT)


@pytest.mark.parametrize(
    ("opset", "old", "new"),
    [
        (1, "y = Relu<consumed_inputs = [0]>(x)", "y = Relu(x)"),
        (1, "y = Concat(x, x)", "y = Concat<axis = 1>(x, x)"),
        (4, "y = Reshape<shape = [0, -1]>(x)", "y = Flatten(x)"),
        (6, "y = Add<broadcast = 1>(x, c)", "y = Add(x, c)"),
        (6, "y = Mul<broadcast = 1, axis = 1>(x, c)", "u = Unsqueeze<axes = [1, 2]>(c)  y = Mul(x, u)"),
        (1, "y = Less<broadcast = 1, axis = 2>(x, c)", "u = Unsqueeze<axes = [1]>(c)  y = Less(x, u)"),
        (6, "y = PRelu(x, c)", "u = Unsqueeze<axes = [1, 2]>(c)  y = PRelu(x, u)"),
        (6, "y = PRelu(x, e)", "y = PRelu(x, e)"),
        (6, "y = BatchNormalization<is_test = 1>(x, c, c, c, d)", "y = BatchNormalization(x, c, c, c, d)"),
        (6, "y = Dropout<is_test = 1>(x)", "y = Identity(x)"),
        (6, "f = Flatten(x)  y = Gemm<broadcast = 1>(f, m, c)", "f = Flatten(x)  y = Gemm(f, m, c)"),
        (3, "y = AveragePool<kernel_shape = [2, 2], pads = [1, 1, 1, 1]>(x)", None),
        (3, "y = ImageScaler<scale = 2.0, bias = [1.0, 2.0, 3.0]>(x)", None),
        (
            6,
            'y = Upsample<mode = "bilinear", height_scale = 2.0, width_scale = 3.0>(x)',
            'y = Upsample<mode = "linear", scales = [1.0, 1.0, 2.0, 3.0]>(x)',
        ),
        (
            3,
            'f = Reshape<shape = [2, 3, 9]>(x)  "", y = LSTM<hidden_size = 2, output_sequence = 0>(f, w, r)',
            's = Constant<value = int64[3] {2, 3, 9}>()  f = Reshape(x, s)  "", y = LSTM<hidden_size = 2>(f, w, r)',
        ),
    ],
)
def test_an_old_operator_means_what_its_successor_does(opset, old, new):
    assert_same(run_reference(model(old, opset), X, dims={"N": 2}), run_onnxruntime(model(new or old, 7), X))


@pytest.mark.parametrize(
    ("opset", "body", "message"),
    [
        (6, "y = Dropout<is_test = 0>(x)", "Dropout to 'y': onnx cannot convert it from opset 6 to 7 .*is_test"),
        (1, "y = Pad<paddings = [0, 0, 0, 0, 1, 1, 1, 1]>(x)", "Pad to 'y': .*export the model with a newer opset"),
        (6, "y = Add<broadcast = 1, axis = 2>(x, e)", "Add to 'y': 3 axes from axis 2 on do not fit rank 4"),
    ],
)
def test_what_cannot_be_converted_is_refused(opset, body, message):
    with pytest.raises(CompileError, match=message):
        run_reference(model(body, opset), X)
