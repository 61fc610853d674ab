"""Each kind of network ends in integers, and loses little on samples that the quantiser has not seen."""

import re
from functools import partial

import numpy as np
import pytest

from aot import ops
from aot.ir.types import is_float
from tests.models import parse
from tests.quantizer import networks

NETWORKS = {
    "cnn": (networks.cnn, 0.012),
    "squeeze_and_excite": (networks.squeeze_and_excite, 0.03),
    "rnn": (partial(networks.recurrent, "RNN"), 0.02),
    "gru": (partial(networks.recurrent, "GRU"), 0.02),
    "lstm": (partial(networks.recurrent, "LSTM", ', direction = "bidirectional"'), 0.02),
    "transformer": (networks.transformer, 0.03),
    "embedding": (networks.embedding, 0.02),
}
"""With the noise that int8 may have."""
FACTORS = {"int8": 1, "int16": 0.4, "int4": 12}
QUICK = {("cnn", "int8"), ("gru", "int8"), ("transformer", "int8")}
CASES = [
    pytest.param(name, mode, marks=() if (name, mode) in QUICK else pytest.mark.slow)
    for name in NETWORKS
    for mode in FACTORS
]


def layers(compiled):
    return [node for node in compiled._compilation.model.graph.all_nodes() if isinstance(node, ops.Product)]


def has_float(compiled):
    return bool(re.search(r"\b(float|double)\b", re.sub(r"(?s)/\*.*?\*/", "", compiled.source)))


@pytest.mark.parametrize(("name", "mode"), CASES)
def test_the_noise_is_low_and_the_summary_predicts_it(name, mode):
    build, most = NETWORKS[name]
    network = build()
    compiled = network.compile(mode)
    noise = network.noise(compiled)
    assert noise < most * FACTORS[mode]
    assert compiled.report()["quantization"]["noise"]["y"] == pytest.approx(noise, rel=0.6)
    assert {node.inputs[0].dtype.name for node in layers(compiled)} >= {"int16" if mode == "int16" else "int8"}


@pytest.mark.parametrize(("name", "mode"), CASES)
def test_integer_ports_leave_no_float(name, mode):
    compiled = NETWORKS[name][0]().compile(mode, quantized_io=True)
    assert compiled.report()["float_nodes"] == []
    assert not has_float(compiled)
    assert compiled.outputs[0].type.dtype == (np.int16 if mode == "int16" else np.int8)


@pytest.mark.parametrize("mask", ["causal", "where", "additive", "padding"])
def test_a_mask_does_not_spoil_the_ranges(mask):
    network = networks.transformer(mask)
    compiled = network.compile()
    assert network.noise(compiled) < NETWORKS["transformer"][1]
    assert compiled.report()["float_nodes"] == []


def test_layers_end_in_one_requantisation():
    *inner, last = layers(networks.cnn().compile())
    for node in inner:
        (found,) = [term for term in node.epilogue.terms() if term.op == "requantize" and term.args[0].op == "arg"]
        assert found.args[0].value == 0
    assert is_float(last.output.dtype), "the output comes straight from the sum"


def test_int4_keeps_in_8_bits_the_layer_that_would_lose_most():
    text = """g (float[1,16] x, float[1,16] z) => (y) {
        a = MatMul(x, large)
        b = MatMul(z, small)
        y = Concat <axis = 1> (a, b)
    }"""
    model = parse(text, large=networks.weights(16, 60), small=networks.weights(16, 4, gain=10))
    compiled = networks.Network(model, {"x": networks.samples(1, 16), "z": networks.samples(1, 16)}).compile("int4")
    peaks = {node.inputs[1].size: np.abs(node.inputs[1].data).max() for node in layers(compiled)}
    assert peaks[16 * 60] <= 8
    assert peaks[16 * 4] > 100


def test_a_spectrogram_stays_in_float():
    network = networks.spectrogram()
    compiled = network.compile()
    stay = [name.split()[0] for name in compiled.report()["float_nodes"]]
    assert stay == ["STFT", "ReduceSumSquare", "MatMul", "Add", "Log"]
    assert network.noise(compiled) < 0.015


def test_a_box_decoder_stays_in_float():
    compiled = networks.detector().compile()
    assert compiled.report()["float_nodes"] == ["Exp to 'sizes'", "Mul to 'boxes'"]
    assert not any(is_float(node.inputs[0].dtype) for node in layers(compiled))


def test_branches_are_quantised():
    network = networks.branching()
    compiled = network.compile()
    assert network.noise(compiled) < 0.03
    assert [node.inputs[0].dtype for node in layers(compiled)] == [np.int8] * 3
