import numpy as np
import pytest

import aot
from tests.models import assert_same, check, parse, random, run_compiled, run_reference, single

RUNS = [run_reference, run_compiled]


def boxes(*shape, size=10, seed=0):
    return np.random.default_rng(seed).uniform(-0.2 * size, 1.2 * size, (*shape, 4)).astype(np.float32)


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize("centred", [0, 1])
def test_suppression_with_tied_scores_and_run_time_settings(run, centred):
    inputs = {"boxes": abs(boxes(2, 60)), "scores": random(2, 3, 60).round(1)}
    inputs |= {"most": np.int64([12]), "overlap": np.float32([0.3]), "least": np.float32([0.2])}
    (rows,) = check(single("NonMaxSuppression", inputs, center_point_box=centred), inputs, run)
    assert 30 < len(rows) <= 72


@pytest.mark.parametrize("most", [None, np.int64(0), np.int64(2**62)])
def test_suppression_of_no_boxes_or_all(most):
    check(
        single("NonMaxSuppression", {"boxes": boxes(1, 9), "scores": random(1, 1, 9)}, {"most": most}), run=run_compiled
    )


def test_a_detector_filters_suppresses_and_crops():
    model = parse(
        """g (float[30,4] boxes, float[30] scores, float[1,3,10,10] image) => (float[?,3,2,2] crops) {
          good = Greater(scores, zero)
          candidates = Compress<axis=0>(boxes, good)
          their_scores = Compress<axis=0>(scores, good)
          b = Unsqueeze(candidates, first)
          s = Unsqueeze(their_scores, first_two)
          rows = NonMaxSuppression(b, s, most, overlap)
          chosen = Gather<axis=1>(rows, two)
          images = Gather<axis=1>(rows, none)
          regions = Gather(candidates, chosen)
          crops = RoiAlign<output_height=2, output_width=2>(image, regions, images)
        }""",
        zero=np.float32(0), first=[0], first_two=[0, 1], most=25, overlap=np.float32(0.2), two=2, none=0,
    )  # fmt: skip
    (crops,) = check(
        model, {"boxes": regions(30) / 2, "scores": random(30), "image": random(1, 3, 10, 10)}, run_compiled
    )
    assert 2 < len(crops) < 15


def regions(count):
    return np.sort(boxes(count, size=20).reshape(count, 2, 2), 1).reshape(count, 4)


@pytest.mark.parametrize("run", RUNS)
@pytest.mark.parametrize(("mode", "samples", "opset"), [("avg", 0, 16), ("avg", 2, 10), ("max", 0, 16)])
def test_roi_align(run, mode, samples, opset):
    inputs = {"x": random(2, 3, 9, 11), "rois": regions(12), "images": np.arange(12) % 2}
    sizes = {"output_height": 3, "output_width": 2, "spatial_scale": 0.5}
    check(single("RoiAlign", inputs, opset=opset, mode=mode, sampling_ratio=samples, **sizes), inputs, run)


@pytest.mark.parametrize("run", RUNS)
def test_max_roi_pool(run):
    inputs = {"x": random(2, 3, 9, 11), "rois": np.c_[np.arange(12) % 2, regions(12).round()].astype(np.float32)}
    check(single("MaxRoiPool", inputs, pooled_shape=[3, 2], spatial_scale=0.5), inputs, run)


def test_wild_regions_end_and_stay_inside_the_image():
    wild = np.float32([np.nan, np.inf, -3e38, 1e9, 0, 3])
    inputs = {
        "x": random(1, 1, 4, 4),
        "rois": np.random.default_rng(0).choice(wild, (60, 4)),
        "images": np.zeros(60, int),
    }
    model = single("RoiAlign", inputs)
    run = aot.compile(model).load(sanitize=True, cflags="-O0")
    assert_same(list(run(inputs).values()), run_reference(model, inputs))
    with pytest.raises(aot.RunError, match="out of range"):
        run({**inputs, "images": np.ones(60, int)})


def test_a_setting_with_an_extent_is_refused():
    text = "g (int64[1] x, bool[1] c) => (y) { most = Compress(x, c)  y = NonMaxSuppression(b, s, most) }"
    with pytest.raises(aot.CompileError, match="depends on the data"):
        run_reference(parse(text, b=boxes(1, 3), s=random(1, 1, 3)), {})


@pytest.mark.parametrize(("height", "message"), [(2**40, "past the limit"), (0, "positive"), (-1, "positive")])
def test_impossible_bins_are_refused(height, message):
    model = single("RoiAlign", {"x": random(1, 1, 4, 4)}, {"rois": boxes(1), "k": np.int64([0])}, output_height=height)
    with pytest.raises(aot.CompileError, match=message):
        run_reference(model, {})
