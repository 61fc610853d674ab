import numpy as np
import pytest

from aot.errors import CompileError
from tests.models import assert_same, check, primitives, random, run_compiled, run_onnxruntime, run_reference, single

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
KINDS = [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {}), ("LSTM", {"input_forget": 1})]


def layer(kind, steps=4, lengths=None, bare=False, batch=3, hidden=5, **attributes):
    count, width = 1 + (attributes.get("direction") == "bidirectional"), GATES[kind] * hidden
    states = ["h", "c"][: 1 + (kind == "LSTM")]
    inputs = {
        "x": random(steps, batch, 2),
        "w": random(count, width, 2),
        "r": random(count, width, hidden) / 2,
        "b": None if bare else random(count, 2 * width),
        "lengths": None if lengths is None else np.int32(lengths),
        **{name: None if bare else random(count, batch, hidden, seed=ord(name)) for name in states},
        **({"p": random(count, 3 * hidden)} if kind == "LSTM" and not bare else {}),
    }
    if attributes.get("layout"):
        inputs |= {name: inputs[name].transpose(1, 0, 2) for name in ("x", *states)}
    model = single(kind, inputs, outputs=1 + len(states), hidden_size=hidden, **attributes)
    return model, {name: array for name, array in inputs.items() if array is not None}


@pytest.mark.parametrize(("kind", "attributes"), KINDS)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_variants(kind, attributes, direction):
    for variant in [{}, {"bare": True}, {"steps": 1}, {"lengths": [4, 1, 2]}, {"lengths": [0, 3, 4]}, {"clip": 0.5}]:
        check(*layer(kind, direction=direction, **attributes, **variant))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "attributes"), KINDS)
def test_in_c(kind, attributes):
    check(*layer(kind, direction="bidirectional", lengths=[4, 0, 2], **attributes), run=run_compiled)


@pytest.mark.parametrize("kind", GATES)
def test_batch_first(kind):
    y, *states = run_onnxruntime(*layer(kind, direction="bidirectional"))
    expected = [y.transpose(2, 0, 1, 3), *(state.transpose(1, 0, 2) for state in states)]
    assert_same(run_reference(*layer(kind, direction="bidirectional", layout=1)), expected)


def test_no_steps_end_in_the_zero_state():
    y, h, c = run_reference(*layer("LSTM", steps=0))
    assert (y.shape, h.any(), c.any()) == ((0, 1, 3, 5), False, False)


def test_only_activations_with_parameters_consume_them():
    names = ["HardSigmoid", "Softsign", "ScaledTanh", "Sigmoid", "LeakyRelu", "Affine"]
    parameters = {"activation_alpha": [0.3, 1.5, 0.1, 0.5], "activation_beta": [0.4, 0.7, 0.2]}
    check(*layer("LSTM", direction="bidirectional", activations=names, **parameters))


@pytest.mark.parametrize("name", ["Relu", "Softplus", "Elu", "ThresholdedRelu"])
def test_activations(name):
    check(*layer("RNN", activations=[name], activation_alpha=[0.5]))


@pytest.mark.parametrize(("kind", "attributes"), [KINDS[0], *KINDS[2:]])
def test_a_step_is_one_product_and_one_step_is_no_loop(kind, attributes):
    long, short = (primitives(layer(kind, steps, **attributes)[0]) for steps in (50, 1))
    assert (long["loop"], long["matmul"]) == (1, 2)
    assert (short["loop"], short["matmul"]) == (0, 2)


def test_weights_that_do_not_fit():
    model = single("GRU", {"x": random(4, 1, 2)}, {"w": random(1, 15, 3), "r": random(1, 15, 5)}, hidden_size=5)
    with pytest.raises(CompileError, match=r"W is f32\[1,15,3\], and must have the shape \[1, 15, 2\]"):
        primitives(model)
