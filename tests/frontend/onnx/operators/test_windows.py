"""Convolutions and pools, over seeded random geometries."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from aot.errors import CompileError
from aot.frontend import import_model
from aot.options import Options
from tests.models import BOTH_WAYS, assert_same, check, parse, primitives, random, run_reference, single


def geometry(seed):
    draw = np.random.default_rng(seed)
    rank = 1 + seed % 3
    kernel = draw.integers(1, 4, rank)
    attributes = {
        "kernel_shape": kernel.tolist(),
        "strides": draw.integers(1, 4, rank).tolist(),
        "dilations": draw.integers(1, 3, rank).tolist(),
        "pads": draw.integers(0, np.tile(kernel, 2)).tolist(),
    }
    return draw, draw.integers(5, 9, rank).tolist(), attributes


@pytest.mark.parametrize("seed", range(12))
def test_conv(seed):
    _, space, attributes = geometry(seed)
    groups = [1, 2, 4, 1][seed % 4]
    constants = {"w": random(4, 4 // groups, *attributes["kernel_shape"]), "b": random(4)}
    check(single("Conv", {"x": random(2, 4, *space)}, constants, group=groups, **attributes))


@pytest.mark.parametrize("seed", range(36))
def test_conv_transpose(seed):
    draw, space, attributes = geometry(seed)
    groups = [1, 2, 4, 1][seed % 4]
    attributes["output_padding"] = draw.integers(0, attributes["strides"]).tolist()
    channels = 16 if seed % 8 in (0, 3, 7) else 3
    constants = {"w": random(4, channels, *attributes["kernel_shape"]), "b": random(channels * groups)}
    check(single("ConvTranspose", {"x": random(2, 4, *space)}, constants, group=groups, **attributes))


@pytest.mark.parametrize(
    "attributes",
    [{"auto_pad": mode} for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")]
    + [{"output_shape": shape} for shape in ([8, 13], [7, 10], [10, 14])],
)
@BOTH_WAYS
def test_conv_transpose_finds_its_padding(attributes, run):
    check(
        single("ConvTranspose", {"x": random(1, 2, 4, 4)}, {"w": random(2, 3, 3, 4)}, strides=[2, 3], **attributes),
        run=run,
    )


@pytest.mark.parametrize(("size", "convolutions"), [(2, 1), (3, 4), (4, 1)])
def test_conv_transpose_has_no_weights_but_its_own(size, convolutions):
    model = single("ConvTranspose", {"x": random(1, 2, 4, 4)}, {"w": random(2, 3, size, size)}, strides=[2, 2])
    sizes = [node.inputs[1].size for node in import_model(model, Options()).graph.nodes if node.op == "conv"]
    assert (len(sizes), sum(sizes)) == (convolutions, 2 * 3 * size * size)


@BOTH_WAYS
@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ((3, 3), {"strides": [2, 2]}),
        ((1, 2), {"strides": [3, 3], "output_padding": [2, 1]}),
        ((3, 5), {"strides": [2, 3], "dilations": [2, 2], "group": 2, "pads": [1, 0, 0, 2]}),
        ((3, 2), {"strides": [2, 1], "dilations": [3, 2]}),
    ],
)
def test_conv_transpose_keeps_infinity_and_nan_to_the_outputs_that_they_touch(kernel, attributes, run):
    x = random(1, 2, 5, 6)
    x[0, 0, 1, 1], x[0, 1, 3, 4] = np.nan, np.inf
    constants = {"w": random(2, 3, *kernel), "b": random(3 * attributes.get("group", 1))}
    check(single("ConvTranspose", {"x": x}, constants, **attributes), {"x": x}, run)


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER"])
def test_same_padding(mode):
    inputs, weights = {"x": random(1, 2, 8, 7)}, {"w": random(3, 2, 3, 2)}
    check(single("Conv", inputs, weights, auto_pad=mode, strides=[2, 2]))
    for pool in ("MaxPool", "AveragePool"):
        check(single(pool, inputs, auto_pad=mode, kernel_shape=[3, 2], strides=[2, 3]))
    dilated = single("Conv", inputs, weights, auto_pad=mode, strides=[2, 1], dilations=[2, 3])  # onnxruntime refuses it
    assert_same(run_reference(dilated, inputs), ReferenceEvaluator(dilated).run(None, inputs))


@pytest.mark.parametrize("seed", range(18))
def test_pools(seed):
    _, space, attributes = geometry(seed)
    inputs, attributes["ceil_mode"] = {"x": random(2, 3, *space)}, seed % 2
    check(single("MaxPool", inputs, outputs=2, storage_order=seed // 2 % 2, **attributes))
    check(single("AveragePool", inputs, **attributes))
    check(single("LpPool", inputs, p=3, **attributes))
    del attributes["dilations"]
    check(single("AveragePool", inputs, count_include_pad=1, **attributes))


@pytest.mark.parametrize("pool", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
def test_global_pools(pool):
    check(single(pool, {"x": random(2, 3, 4, 5, 2)}))


def test_zero_padding_beats_negative_data_but_a_pools_own_does_not():
    text = """g (float[1,1,5,5] x) => (explicit, implicit) {
        padded = Pad(x, pads)
        explicit = MaxPool<kernel_shape = [3, 3], strides = [2, 2]>(padded)
        implicit = MaxPool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)
    }"""
    explicit, implicit = check(parse(text, pads=np.int64([0, 0, 1, 1] * 2)), {"x": -1 - abs(random(1, 1, 5, 5))})
    assert explicit.max() == 0 > implicit.max()


def test_a_huge_table_of_counts_is_refused():
    with pytest.raises(CompileError, match="the number of windows"):
        primitives(single("AveragePool", {"x": random(1, 1, 4, 4)}, kernel_shape=[2, 2], pads=[60_000] * 4))
