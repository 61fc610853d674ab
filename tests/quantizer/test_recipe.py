"""Each part of the recipe, on samples where it matters."""

import numpy as np
import pytest

import aot
from aot import ops
from aot.ir import constant, placeholder
from aot.quantizer.fitting.lattices import lattice_grid
from aot.quantizer.fitting.statistics import Moments
from aot.quantizer.fitting.weights import round_weights
from tests.models import parse, random
from tests.quantizer import networks
from tests.quantizer.networks import COUNT, Network, dense, samples, weights


def test_error_feedback_beats_plain_rounding_on_correlated_inputs():
    rows = random(2000, 6) @ random(6, 32) + random(2000, 32) / 10
    w = weights(32, 16)
    node = ops.matmul(placeholder(np.float32, (1, 32)), constant(w)).node
    moments = Moments(node)
    moments.add(rows[None, :1000])
    fitted = round_weights(node, moments, np.full(32, 0.01), 4)
    step = np.abs(w).max(axis=0) / 7
    assert fitted.integers.min() >= -8
    assert fitted.integers.max() <= 7
    assert (rows[1000:] @ (fitted.effective - w)).std() < 0.4 * (rows[1000:] @ (np.rint(w / step) * step - w)).std()


def test_unequal_channels_get_scales_of_their_own():
    sizes = np.float32(2) ** -np.linspace(0, 5, 16, dtype=np.float32)
    network = dense(samples(1, 16) * sizes, weights(16, 8) / sizes[:, None])
    # Integer ports have one scale.
    assert network.compile(quantized_io=True).report()["quantization"]["noise"]["y"] > 0.07
    assert network.noise(network.compile()) < 0.04


def test_features_in_their_own_units_are_widened():
    units = np.float32(10) ** np.linspace(-2, 2, 8, dtype=np.float32)
    network = dense((samples(1, 8) + 5) * units, weights(8, 8) / units[:, None])
    compiled = network.compile()
    assert compiled.report()["quantization"]["widened"] == ["input 'x'"]
    assert network.noise(compiled) < 0.01
    assert "the noise is high" in network.compile(quantized_io=True).report()["notes"][0]


def test_the_bias_makes_up_for_an_input_that_always_rounds_one_way():
    x = samples(1, 64)
    x[..., 2:] = 0.013
    network = dense(x, np.concatenate([weights(2, 8), np.ones((62, 8), np.float32) / 4]))
    compiled = network.compile(quantized_io=True)
    assert compiled.inputs[0].scale > 0.013
    assert compiled.report()["quantization"]["noise"]["y"] < 0.02


@pytest.mark.parametrize(("mean", "spread"), [(0, 255), (33, 79), (127.5, 127.5)])
def test_pixels_keep_their_levels(mean, spread):
    x = ((np.arange(256) - mean) / spread).astype(np.float32)
    grid = lattice_grid(x[:250])
    assert np.ptp(grid.rounded(x[:250]) - x[:250]) < grid.scale / 100


def test_values_off_any_lattice_have_none():
    assert lattice_grid(np.sort(random(200))) is None


def noisy_input():
    """Loud samples set the input's range, and quiet ones decide the output."""
    text = "g (float[1,16] x) => (y) { a = MatMul(x, w1)\n b = Tanh(a)\n y = MatMul(b, w2) }"
    loudness = np.where(np.arange(2 * COUNT) % 8, 1, 6).astype(np.float32)
    model = parse(text, w1=weights(16, 16), w2=weights(16, 64))
    return Network(model, {"x": samples(1, 16) * loudness[:, None, None]})


def test_the_report_finds_the_tensor_that_loses_most():
    layers = noisy_input().compile().report()["quantization"]["layers"]
    shares = {layer["name"]: layer["from_weights"] + layer["from_activations"] for layer in layers}
    assert sum(shares.values()) == pytest.approx(1)
    assert shares["input 'x'"] > 0.9


def test_max_noise_widens_only_that_tensor():
    network = noisy_input()
    compiled = network.compile(max_noise=0.025)
    assert compiled.report()["quantization"]["widened"] == ["input 'x'"]
    assert network.noise(compiled) < 0.025 < network.noise(network.compile()) / 2


def test_max_noise_that_is_out_of_reach_names_one_that_is_not():
    network = noisy_input()
    with pytest.raises(aot.CompileError, match=r"out of reach.* noise on the calibration samples is") as refusal:
        network.compile(max_noise=1e-7)
    advised = float(str(refusal.value).split("ask for ")[1].split(",")[0])
    assert network.compile(max_noise=advised).report()["quantization"]["noise"]["y"] <= advised < 0.003


def test_max_noise_takes_the_headroom_of_integer_ports_last():
    model = parse("g (float[1,16] x) => (y) { y = MatMul(x, w) }", w=np.eye(16, 4, dtype=np.float32))
    network = Network(model, {"x": samples(1, 16) * np.where(np.arange(16) < 4, 1, 1000).astype(np.float32)})
    peak = np.abs(network.calibration["x"]).max()
    rounding = peak / 2**15 / np.sqrt(12)
    roomy, tight = (network.compile(quantized_io=True, max_noise=times * rounding) for times in (3, 1.3))
    assert roomy.inputs[0].scale > 1.4 * tight.inputs[0].scale
    assert tight.inputs[0].scale == pytest.approx(peak / 2**15)


def test_the_rest_of_a_partly_quantised_model_is_quantised():
    text = """g (float[1,8] x) => (y) {
        q = QuantizeLinear(x, step, zero)
        a = DequantizeLinear(q, step, zero)
        w = DequantizeLinear(integers, unit)
        b = MatMul(a, w)
        r = QuantizeLinear(b, step, zero)
        c = DequantizeLinear(r, step, zero)
        d = MatMul(c, w2)
        e = Relu(d)
        w3 = DequantizeLinear(integers, unit)
        y = MatMul(e, w3)
    }"""
    integers = np.rint(random(8, 8) * 30).astype(np.int8)
    constants = {"step": np.float32(0.04), "zero": np.int8(3), "unit": np.float32(0.01), "w2": weights(8, 8)}
    network = Network(parse(text, integers=integers, **constants), {"x": samples(1, 8)})
    assert network.noise(network.compile()) < 0.015
    compiled = network.compile(quantized_io=True)
    assert (compiled.inputs[0].scale, compiled.inputs[0].zero_point) == (pytest.approx(0.04), 3)
    assert compiled.report()["float_nodes"] == []


def test_the_same_samples_give_the_same_c():
    assert networks.cnn().compile().source == networks.cnn().compile().source


def test_an_empty_tensor_has_no_channels_to_merge():
    text = "g (float[1,8] x) => (y) { a = MatMul(x, w) b = CumSum<exclusive = 1>(a, axis) y = Add(a, b) }"
    network = Network(parse(text, w=weights(8, 8), axis=np.int64(0)), {"x": samples(1, 8)})
    kept = ["simplify_reshapes", "eliminate_identity"]
    assert network.noise(network.compile(disable_passes=kept)) < 0.015
