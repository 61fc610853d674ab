"""Whole models, as onnxruntime's quantisers write them."""

import os
from functools import cache, partial
from pathlib import Path

import numpy as np
import pytest

import aot
from aot import reference
from aot.frontend import import_model
from aot.harness.verify.quantized import follow_layers, with_layer_outputs
from aot.options import Options
from aot.passes import optimize
from aot.passes.quantization import float_nodes, left_in_float
from aot.targets import resolve_target
from tests import models
from tests.passes.quantization import networks
from tests.passes.quantization.layer import optimized

STATIC = {
    "int8": networks.static,
    "uint8": partial(networks.static, activations="QUInt8", weights="QUInt8", per_channel=False),
    "operators": partial(networks.static, form="QOperator", activations="QUInt8"),
    "int16": partial(networks.static, activations="QInt16"),
    "int4": partial(networks.static, weights="QInt4"),
    "float_bias": partial(networks.static, QuantizeBias=False, AddQDQPairToWeight=True, DedicatedQDQPair=True),
}
WAYS = {**STATIC, "dynamic": networks.dynamic, "dynamic_uint8": partial(networks.dynamic, weights="QUInt8")}
CASES = [
    *((name, way) for name in ("mobile", "detector", "decoder", "perceptron", "transformer") for way in WAYS),
    ("recurrent", "dynamic"),
]
QUICK = [("mobile", "int8"), ("transformer", "uint8")]
COMPILED = [
    *QUICK,
    ("detector", "operators"),
    ("mobile", "int16"),
    ("decoder", "dynamic_uint8"),
    ("recurrent", "dynamic"),
]


def marked(cases):
    return [pytest.param(*case, marks=() if case in QUICK else pytest.mark.slow) for case in cases]


@cache
def quantised(name, way):
    return WAYS[way](getattr(networks, name)())


def layers_of(source, inputs):
    imported = import_model(source, Options())
    graph = optimize(with_layer_outputs(imported).graph, Options(), resolve_target("generic"))
    return follow_layers(imported, inputs, reference.run(graph, inputs))


@pytest.mark.parametrize(("name", "way"), marked(CASES))
def test_each_layer_is_within_a_step(name, way):
    model = quantised(name, way)
    inputs = models.random_inputs(model, seed=9)
    followed = layers_of(model, list(inputs.values()))
    assert followed.layers
    assert followed.faults == []
    models.assert_same(reference.run(optimized(model), list(inputs.values())), followed.outputs)
    (wanted,) = models.run_onnxruntime(model, inputs)
    assert np.abs(followed.outputs[0] - wanted).max() <= 0.02 * np.abs(wanted).max()


@pytest.mark.parametrize(("name", "way"), marked(COMPILED))
def test_the_c_agrees_with_the_reference(name, way):
    model = quantised(name, way)
    inputs = models.random_inputs(model, seed=9)
    got = list(aot.compile(model).load()(inputs).values())
    models.assert_same(got, reference.run(optimized(model), list(inputs.values())))


@pytest.mark.parametrize("way", [pytest.param(way, marks=() if way == "int8" else pytest.mark.slow) for way in STATIC])
def test_only_the_ends_of_a_static_model_are_float(way):
    model = quantised("mobile", way)
    found = {label.split()[0] for label in left_in_float(import_model(model, Options()).graph, optimized(model))}
    assert found == {"QuantizeLinear", "DequantizeLinear"}


def test_dynamic_products_are_of_int8():
    graph = optimized(quantised("recurrent", "dynamic"))
    assert {x.dtype.name for node in graph.all_nodes() if node.op == "matmul" for x in node.inputs[:2]} == {"int8"}


@pytest.mark.slow
@pytest.mark.skipif("AOTC_MODELS" not in os.environ, reason="AOTC_MODELS names no folder of models")
@pytest.mark.parametrize("name", ["kws_int8", "resnet8_int8", "vww_int8", "ad_int8", "sww_int8"])
def test_mlperf_tiny(name):
    path = Path(os.environ["AOTC_MODELS"], name, "model.onnx")
    graph, whole = optimized(path), optimized(path, disable_passes=["eliminate_constant_channels"])
    inputs = [np.random.default_rng(0).integers(-128, 128, graph.inputs[0].shape, np.int8)]
    assert float_nodes(graph) == []
    assert layers_of(path, inputs).faults == []
    models.assert_same(reference.run(graph, inputs), reference.run(whole, inputs))
