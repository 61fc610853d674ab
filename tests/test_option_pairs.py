"""Any two features give C that verifies, or are refused in one line with a way out."""

from itertools import combinations

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import aot
from tests.command import DIGITS_TFLITE

pytestmark = pytest.mark.slow

LISTENER = """
<ir_version: 9, opset_import: ["" : 19]>
listener (float[batch, 4, 8] x, float[1, 8] state) => (float[batch, 8] y, float[1, 8] next_state)
<int64[1] time = {2}, int64[1] batch_axis = {0}> {
    filtered = Conv(x, filters)
    active = Relu(filtered)
    pooled = ReduceMean<keepdims = 0>(active, time)
    mixed = MatMul(pooled, weights)
    y = Add(mixed, state)
    mean = ReduceMean(y, batch_axis)
    next_state = Tanh(mean)
}
"""
WITH_A_QUANTIZED_INPUT = (
    "filtered = Conv(x, filters)",
    """scale = Constant<value = float {0.03}>()
    integers = QuantizeLinear(x, scale)
    rounded = DequantizeLinear(integers, scale)
    filtered = Conv(rounded, filters)""",
)


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def listener(features):
    """The model, and the options that name its tensors."""
    model = onnx.parser.parse_model(
        LISTENER.replace(*WITH_A_QUANTIZED_INPUT) if "quantized_io" in features else LISTENER
    )
    weights = {"filters": normal(16, 4, 3) / 4, "weights": normal(16, 8) / 4}
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    samples = {"x": normal(4, 4, 8)} | ({} if "state" in features else {"state": normal(4, 8)})
    return model, {
        "quantize": {"quantize": "int8", "calibration": samples},
        "stream": {"streams": {"x": aot.Stream(2, 2)}},
        "state": {"states": {"next_state": "state"}},
        "range": {"dims": {"batch": (1, 3)}},
    }


def digits():
    (image,) = aot.compile(DIGITS_TFLITE).inputs
    samples = {image.name: (normal(4, 8, 8, 1) * 30).astype(image.type.dtype)}
    return DIGITS_TFLITE, {
        "quantize": {"quantize": "int8", "calibration": samples},
        "stream": {"streams": {image.name: aot.Stream(1)}},
        "range": {"shapes": {image.name: ((1, 3), 8, 8, 1)}},
    }


FOR_ANY_MODEL = {
    "updatable": {"updatable": True, "weights_blob": True},
    "weights_blob": {"weights_blob": True},
    "remote": {"remote": True},
    "fit": {"fit": (64 << 10, 256 << 10), "target": "cortex-m4"},
    "self_test": {"self_test": True},
    "stream_weights": {"stream_weights": 4096},
    "memory": {"memories": [aot.Memory("fast", 4200), aot.Memory("slow", 65536)]},
    "threads": {"threads": 2},
    "io_in_scratch": {"io_in_scratch": True},
    "quantized_io": {"quantized_io": True},
    "rounding": {"rounding": "once"},
    "tflite": {},
}
FEATURES = ["quantize", "stream", "state", "range", *FOR_ANY_MODEL]


REFUSED = [
    *({"range", other} for other in ("quantize", "stream", "remote", "self_test", "io_in_scratch", "tflite")),
    {"fit", "threads"},  # as the target is a microcontroller
]
PAIRS = [pair for pair in combinations(FEATURES, 2) if pair != ("state", "tflite")]  # that model has no state


@pytest.mark.parametrize("features", PAIRS, ids="+".join)
def test_two_features(features):
    model, options = digits() if "tflite" in features else listener(features)
    first, second = ((options | FOR_ANY_MODEL)[feature] for feature in features)
    keywords = first | second | {"samples": 2, "cflags": "-O0"}
    if set(features) in REFUSED:
        with pytest.raises(aot.CompileError, match=r"\A.*; (drop|give|leave out) .*\Z"):
            aot.verify(model, **keywords)
    else:
        assert aot.verify(model, **keywords).fault is None
