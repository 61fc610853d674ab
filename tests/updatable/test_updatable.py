"""Code that was built for one training runs the blob of another."""

import numpy as np
import pytest
from onnxruntime.quantization import QuantFormat, QuantType

import aot
from aot.compiler import compile_model
from aot.harness.bench import Bench
from aot.harness.build import Build
from aot.harness.runners import load
from aot.options import Options
from fuzz.tflite.writer import Operator, Subgraph, Tensor, serialized
from tests.budgets.networks import inputs_for, network
from tests.emit.c_programs import run_main, write
from tests.frontend.tflite.models import PLAIN, dense
from tests.models import parse, run_onnxruntime
from tests.updatable.retraining import NETWORKS, requantised, samples, trained

UPDATABLE = {"weights_blob": True, "updatable": True}


def blob_of(compiled):
    return np.frombuffer(b"".join(compiled._compilation.sources.files["model.bin"]), np.uint8)


def check_variants(variants, **options):
    """The first one's code is built once. Its answers are held to onnxruntime's, within a step or two of the output."""
    first = aot.compile(variants[0], **UPDATABLE, **options)
    runner, blobs = first.load(), set()
    for seed, model in enumerate(variants):
        compiled = aot.compile(model, **UPDATABLE, **options)
        assert (compiled.source, compiled.header) == (first.source, first.header)
        blobs.add(blob_of(compiled).tobytes())
        runner._arguments.bytes_of("weights")[:] = blob_of(compiled)
        scales = [each for each in model.graph.initializer if each.name == "y_scale"]
        step = scales[0].float_data[0] if scales else 1e-4
        for x in samples(model, seed, 1):
            np.testing.assert_allclose(runner({"x": x})["y"], run_onnxruntime(model, {"x": x})[0], atol=2.1 * step)
    assert len(blobs) == len(variants)


@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(("count", "target"), [(3, "generic"), pytest.param(20, "cortex-m4", marks=pytest.mark.slow)])
def test_retrained_and_requantised_variants_share_their_code(name, count, target):
    check_variants([requantised(name, seed, per_channel=True) for seed in range(count)], target=target)


@pytest.mark.slow
@pytest.mark.parametrize("name", NETWORKS)
@pytest.mark.parametrize(
    "settings",
    [None, {}, {"activation_type": QuantType.QUInt8, "quant_format": QuantFormat.QOperator}],
    ids=["float", "per-tensor", "uint8"],
)
def test_so_do_those_of_other_schemes(name, settings):
    variants = [trained(name, seed) if settings is None else requantised(name, seed, **settings) for seed in range(3)]
    check_variants(variants, target="native")


def test_numbers_that_coincide_change_no_code():
    text = """g (int8[4,8] a, int8[8,4] b) => (y, z) {
        left = DequantizeLinear(a, first, zero_a)
        right = DequantizeLinear(b, second, zero_b)
        product = MatMul(left, right)
        y = QuantizeLinear(product, third, zero_a)
        turned = Transpose(right)
        sum = Add(left, turned)
        joined = Concat<axis = 0>(left, sum)
        z = QuantizeLinear(joined, third, zero_b)
    }"""

    def code(scales, zero_points):
        numbers = zip(
            ("first", "second", "third", "zero_a", "zero_b"), [*np.float32(scales), *np.int8(zero_points)], strict=True
        )
        return aot.compile(parse(text, **dict(numbers)), **UPDATABLE).source

    assert code([1, 1, 1], [0, 0]) == code([0.03, 0.7, 2.1], [3, -128])


@pytest.mark.parametrize("target", ["cortex-m4", pytest.param("cortex-m55", marks=pytest.mark.slow)])
def test_tflite_variants_share_their_code(target, tmp_path):
    def variant(seed, scales, zero_points):
        x, a, b, total = (Tensor("int8", (4, 16), *grid) for grid in zip(scales, zero_points, strict=True))
        y = Tensor("int8", (4, 16), 1 / 256, -128)
        operators = [dense(x, a, seed), dense(x, b, seed + 1), Operator("ADD", [a, b], [total], PLAIN)]
        operators.append(Operator("SOFTMAX", [total], [y], {"beta": 1.0}))
        path = tmp_path / f"{seed}.tflite"
        path.write_bytes(serialized(Subgraph([x], [y], operators)))
        return path

    paths = [
        variant(0, (0.01, 0.0829, 0.073, 0.12), (3, -7, 5, -20)),
        variant(2, (0.03, 0.5, 0.5, 1.0), (0, 0, -128, 0)),
    ]
    first, second = (aot.compile(path, target=target, **UPDATABLE) for path in paths)
    assert first.source == second.source
    if target == "cortex-m55":
        assert aot.verify(paths[1], target=target, samples=1, **UPDATABLE).passed


def test_a_streamed_signal_starts_from_the_blobs_zero_points():
    text = """g (int8[1,2,T] x) => (y) {
        real = DequantizeLinear(x, scale, zero_point)
        weights = DequantizeLinear(w, scale)
        filtered = Conv<pads = [2, 0]>(real, weights)
        y = QuantizeLinear(filtered, scale, zero_point)
    }"""
    weights = np.arange(12, dtype=np.int8).reshape(2, 2, 3)
    models = [parse(text, w=weights, scale=np.float32(0.01 + k / 100), zero_point=np.int8(k * 9)) for k in range(2)]
    options = {**UPDATABLE, "streams": {"x": aot.Stream(2, 1)}}
    assert len({aot.compile(model, **options).source for model in models}) == 1
    assert aot.verify(models[1], samples=1, **options).passed


def accumulator(scale, zero_point):
    text = """g (int8[2] x, float[2] h) => (y, next) {
        a = DequantizeLinear(x, scale, zero_point)
        kept = QuantizeLinear(h, scale, zero_point)
        b = DequantizeLinear(kept, scale, zero_point)
        sum = Add(a, b)
        steps = QuantizeLinear(sum, scale, zero_point)
        next = DequantizeLinear(steps, scale, zero_point)
        y = Identity(next)
    }"""
    return parse(text, scale=np.float32(scale), zero_point=np.int8(zero_point))


def test_the_blob_gives_the_scales_and_the_first_state(tmp_path):
    options = {**UPDATABLE, "states": {"next": "h"}, "quantized_io": True}
    write(tmp_path / "new", accumulator(0.25, -7), **options)
    write(tmp_path, accumulator(0.5, 0), **options)
    assert "_SCALE" not in (tmp_path / "model.h").read_text()
    body = """static uint64_t blob[MODEL_WEIGHTS_SIZE / 8 + 1];
        float scale; int32_t zero_point; const int8_t x[2] = {-7, -4}; int8_t y[2];
        CHECK(model_input_quantization(blob, 0, &scale, &zero_point) == MODEL_ERROR_WEIGHTS);
        CHECK(!model_check_weights(blob, fread(blob, 1, sizeof blob, fopen("new/model.bin", "rb"))));
        CHECK(!model_output_quantization(blob, 0, &scale, &zero_point) && scale == 0.25f && zero_point == -7);
        CHECK(model_input_quantization(blob, 1, &scale, &zero_point) == MODEL_ERROR_INDEX);
        CHECK(!model_run(blob, x, y) && !model_run(blob, x, y) && y[0] == -7 && y[1] == -1);
        model_reset();
        CHECK(!model_run(blob, x, y) && y[0] == -7 && y[1] == -4);"""
    assert run_main(tmp_path, body) == ""


def test_it_needs_a_blob():
    with pytest.raises(aot.CompileError, match="add --weights-blob"):
        aot.compile(accumulator(1, 0), updatable=True)


def test_trees_are_refused():
    text = """g (float[1,1] x) => (y) { y = ai.onnx.ml.TreeEnsembleRegressor<n_targets = 1,
        nodes_treeids = [0, 0, 0], nodes_nodeids = [0, 1, 2], nodes_featureids = [0, 0, 0],
        nodes_modes = ["BRANCH_LEQ", "LEAF", "LEAF"], nodes_values = [0.5, 0.0, 0.0],
        nodes_truenodeids = [1, 0, 0], nodes_falsenodeids = [2, 0, 0],
        target_treeids = [0, 0], target_nodeids = [1, 2], target_ids = [0, 0], target_weights = [1.0, 2.0]>(x) }"""
    with pytest.raises(aot.CompileError, match="training decides the size of each tree"):
        aot.compile(parse(text, domains={"ai.onnx.ml": 3}), **UPDATABLE)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "quantize"), [("cnn", "int8"), ("gru", "int8"), ("gru", "int16")])
def test_variants_that_aotc_quantises_share_their_code(name, quantize):
    runner, sources = None, set()
    for seed in range(3):
        model = trained(name, seed)
        calibration = samples(model, seed, 32)
        compiled = aot.compile(model, **UPDATABLE, quantize=quantize, calibration=[{"x": calibration}])
        sources.add(compiled.source + compiled.header)
        runner = runner or compiled.load()
        runner._arguments.bytes_of("weights")[:] = blob_of(compiled)
        exact = np.array([run_onnxruntime(model, {"x": x})[0] for x in calibration])
        found = np.array([runner({"x": x})["y"] for x in calibration])
        assert np.abs(found - exact).mean() < 0.05 * np.abs(exact).mean()
    assert len(sources) == 1


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cortex-m4", "cortex-m55"])
def test_it_keeps_the_bits_and_most_of_the_speed(target):
    model, results = network("resnet_int8"), []
    for options in ({}, UPDATABLE):
        compilation = compile_model(model, Options(target=target, quantized_io=True, **options))
        inputs = inputs_for(compilation)
        cycles = Bench(compilation, inputs, Build()).whole_call().modelled_cycles.total
        results.append((cycles, [y.tolist() for y in load(compilation, Build()).listed(inputs)]))
    (usual, bits), (updatable, own_bits) = results
    assert own_bits == bits
    assert updatable <= 1.15 * usual


def test_max_noise_is_refused():
    with pytest.raises(aot.CompileError, match="--max-noise chooses types by the weights"):
        aot.compile(
            trained("gru", 0), **UPDATABLE, quantize="int8", calibration=[{"x": np.zeros((6, 1, 10))}], max_noise=0.1
        )
