"""The nine networks that the onnx package ships with weights that are all one number."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import DATA_DIR

import aot
from tests.models import assert_same, run_onnxruntime

NAMES = "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet vgg19 zfnet512"


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES.split())
def test_it_gives_the_stored_output_and_onnxruntime_s_logits(name):
    """With equal weights the softmax is uniform whatever went before, so its input is checked too."""
    model = onnx.load(Path(DATA_DIR, "light", f"light_{name}.onnx"))
    stored = numpy_helper.to_array(onnx.load_tensor(Path(DATA_DIR, "light", f"light_{name}_output_0.pb")))
    model.graph.output.append(onnx.helper.make_tensor_value_info(model.graph.node[-1].input[0], 1, None))
    compiled = aot.compile(model, target="native")
    (port,) = compiled.inputs
    count = np.prod(port.type.shape)
    inputs = {port.name: np.float32(np.arange(count) / count).reshape(port.type.shape)}
    outputs = list(compiled.load()(inputs).values())
    assert_same(outputs, [stored, run_onnxruntime(model, inputs)[1]], rtol=1e-3, atol=1e-7)
