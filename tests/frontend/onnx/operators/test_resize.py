import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from aot.errors import CompileError
from tests.models import BOTH_WAYS, assert_same, check, primitives, random, run_reference, single

TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
TARGETS = [
    {"scales": np.float32([1, 1, 2, 3]), "sizes": None},
    {"scales": np.float32([1, 1, 1.5, 2.4]), "sizes": None},
    {"scales": np.float32([1, 1, 0.6, 0.5]), "sizes": None},
    {"scales": None, "sizes": np.int64([1, 2, 1, 13])},
    {"scales": None, "sizes": np.int64([1, 2, 9, 4])},
]
IMAGE = {"x": random(1, 2, 5, 6)}


def resize(target, inputs=IMAGE, roi=None, **attributes):
    return single("Resize", inputs, {"roi": roi, **target}, **attributes)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest(transform, rounding):
    for target in TARGETS:
        check(resize(target, coordinate_transformation_mode=transform, nearest_mode=rounding), IMAGE, rtol=0, atol=0)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize(
    "attributes",
    [{"mode": "linear"}, {"mode": "cubic"}, {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5}],
)
def test_interpolation(transform, attributes):
    for target in TARGETS:
        check(resize(target, coordinate_transformation_mode=transform, **attributes), IMAGE)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
@pytest.mark.parametrize("exclude", [0, 1])
@BOTH_WAYS
def test_antialias(mode, exclude, run):
    inputs = {"x": random(1, 2, 12, 20)}
    target = {"scales": None, "sizes": np.int64([1, 2, 7, 3])}
    check(resize(target, inputs, mode=mode, antialias=1, exclude_outside=exclude), inputs, run=run)


def test_a_tie_survives_the_rounding_of_the_scale():
    check(resize({"scales": None, "sizes": np.int64([1, 1, 19, 33])}, {"x": random(1, 1, 14, 22)}))


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_aspect_ratio_on_chosen_axes(policy):
    check(resize({"scales": None, "sizes": np.int64([8, 11])}, axes=[3, 2], keep_aspect_ratio_policy=policy), IMAGE)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize("constant", [True, False])
@BOTH_WAYS
def test_crop_extrapolates(mode, constant, run):
    roi, sizes = np.float32([0, 0, -0.2, 0.3, 1, 1, 0.9, 1.4]), np.int64([1, 2, 4, 7])
    inputs = IMAGE if constant else {**IMAGE, "roi": roi}
    constants = {**({"roi": roi} if constant else {}), "scales": None, "sizes": sizes}
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 9.0}
    (y,) = check(single("Resize", inputs, constants, mode=mode, **attributes), inputs, run=run)
    assert (y == 9).any()


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@BOTH_WAYS
def test_older_opsets(mode, run):
    check(single("Upsample", IMAGE, opset=7, mode=mode, scales=[1.0, 1.0, 2.0, 1.5]), IMAGE, run=run)
    check(single("Upsample", IMAGE, {"scales": np.float32([1, 1, 3, 2])}, opset=9, mode=mode), IMAGE, run=run)
    check(single("Resize", IMAGE, {"scales": np.float32([1, 1, 0.6, 1.5])}, opset=10, mode=mode), IMAGE, run=run)
    empty = np.float32([])
    check(resize({"scales": empty, "sizes": np.int64([1, 2, 7, 7])}, roi=empty, opset=11, mode=mode), IMAGE, run=run)


@pytest.mark.parametrize("shape", [(1, 10, 12, 2), (1, 3, 9, 2)])
@BOTH_WAYS
def test_channels_last_image(shape, run):
    check(resize({"scales": None, "sizes": np.int64(shape)}, {"x": random(1, 5, 6, 2)}, mode="linear"), run=run)


def test_integers_round_and_saturate():
    inputs = {"x": np.uint8([[[[0, 255, 255, 0, 20]]]])}
    model = resize({"scales": np.float32([1, 1, 1, 3])}, inputs, mode="cubic")
    assert_same(run_reference(model, inputs), ReferenceEvaluator(model).run(None, inputs))


def test_whole_factors_need_no_gather():
    assert set(primitives(resize(TARGETS[0]))) == {"view"}
    assert "gather" not in primitives(resize(TARGETS[0], mode="linear"))


@pytest.mark.parametrize("scale", [0, -1, np.nan, np.inf])
def test_bad_scales(scale):
    with pytest.raises(CompileError, match="cannot scale"):
        run_reference(resize({"scales": np.float32([1, 1, 1, scale])}), IMAGE)
