"""The nine networks that the onnx package ships with weights that are all one number."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test.loader import DATA_DIR

import aot

NAMES = "bvlc_alexnet densenet121 inception_v1 inception_v2 resnet50 shufflenet squeezenet vgg19 zfnet512"


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES.split())
def test_it_gives_the_stored_output(name):
    path = Path(DATA_DIR, "light", f"light_{name}.onnx")
    compiled = aot.compile(path, target="native")
    (port,) = compiled.inputs
    count = np.prod(port.type.shape)
    (actual,) = compiled.load()({port.name: np.float32(np.arange(count) / count).reshape(port.type.shape)}).values()
    expected = numpy_helper.to_array(onnx.load_tensor(path.with_name(f"light_{name}_output_0.pb")))
    np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-7, strict=True)
