import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import aot
from tests.models import assert_same, check, random, run_compiled, run_reference, single


def check_with_onnx(model, inputs, run=run_reference):
    assert_same(run(model, inputs), ReferenceEvaluator(model).run(None, inputs))


@pytest.mark.parametrize("corners", [0, 1])
@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding, corners):
    inputs = {"x": random(2, 3, 4, 5), "grid": random(2, 6, 3, 2) * 1.5}
    check(single("GridSample", inputs, opset=20, mode=mode, padding_mode=padding, align_corners=corners), inputs)


def test_grid_sample_of_a_volume():
    check(single("GridSample", {"x": random(2, 2, 3, 4, 5), "grid": random(2, 3, 1, 4, 3)}, opset=20), run=run_compiled)


@pytest.mark.parametrize("padding", ["zeros", "reflection"])
def test_a_wild_grid_stays_inside_the_image(padding):
    wild = np.float32([np.nan, np.inf, -np.inf, 3e38, -3e38, 2e9, 0, 1e8])
    inputs = {"x": np.ones((1, 1, 3, 3), "f"), "grid": np.stack(np.meshgrid(wild, wild), -1)[None]}
    model = single("GridSample", inputs, opset=20, padding_mode=padding)
    (y,) = aot.compile(model).load(sanitize=True, cflags="-O0")(inputs).values()
    assert y[0, 0, 6, 6] == 1


def test_deform_conv_with_groups_and_a_mask():
    inputs = {"x": random(2, 4, 5, 4), "w": random(6, 2, 2, 3), "offset": random(2, 24, 3, 2), "b": random(6)}
    inputs["mask"] = random(2, 12, 3, 2)
    attributes = {"group": 2, "offset_group": 2, "strides": [2, 1], "pads": [1, 0, 1, 2], "dilations": [1, 2]}
    check_with_onnx(single("DeformConv", inputs, opset=22, **attributes), inputs)


def test_col2im_adds_overlapping_blocks():
    shapes = {"image": np.int64([5, 4]), "block": np.int64([2, 3])}
    check(single("Col2Im", {"x": random(2, 18, 6)}, shapes, strides=[2, 1], pads=[1, 0, 1, 2], dilations=[1, 2]))
