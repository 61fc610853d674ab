"""The kernels of the special primitives, and the narrow types, with other compilers and CPUs."""

import numpy as np
import pytest

import aot
from tests.frontend.onnx.operators.test_detection import regions
from tests.frontend.onnx.operators.test_ml_trees import ROWS, forest, regressor
from tests.models import assert_same, parse, random, run_reference, single
from tests.ops.test_narrow import every_value

pytestmark = pytest.mark.slow

STRICT = "-Wall -Wextra -Werror -Wshadow -Wdouble-promotion -Wvla"
BUILDS = [("generic", "clang"), ("native", "gcc"), ("cortex-m0", None), ("cortex-m55", None)]


def trees():
    return regressor(n_targets=3, **forest("target", lambda tree: [tree % 3])), {"x": ROWS}


def spectrum():
    inputs = {"x": random(2, 240, 1)}
    return single("DFT", inputs, onesided=1), inputs


def detector():
    model = parse(
        """g (float[1,20,4] boxes, float[1,2,20] scores, float[1,3,9,9] x, float[6,4] rois, float[6,5] numbered)
            => (int64[?,3] rows, float[6,3,2,2] means, float[6,3,2,2] peaks, float[6,3,2,2] largest) {
          rows = NonMaxSuppression(boxes, scores, most, overlap)
          means = RoiAlign<output_height=2, output_width=2>(x, rois, images)
          peaks = RoiAlign<output_height=2, output_width=2, mode="max">(x, rois, images)
          largest = MaxRoiPool<pooled_shape=[2,2]>(x, numbered)
        }""",
        most=8,
        overlap=np.float32(0.2),
        images=[0] * 6,
    )
    inputs = {"boxes": regions(20)[None], "scores": random(1, 2, 20), "x": random(1, 3, 9, 9), "rois": regions(6) / 2}
    return model, {**inputs, "numbered": np.pad(inputs["rois"], [(0, 0), (1, 0)])}


@pytest.mark.parametrize(("target", "cc"), BUILDS)
@pytest.mark.parametrize("case", [trees, spectrum, detector])
def test_kernels_build_clean_and_agree_with_the_reference(case, target, cc):
    model, inputs = case()
    outputs = aot.compile(model, target=target).load(cc=cc, cflags=STRICT)(inputs)
    assert_same(list(outputs.values()), run_reference(model, inputs))


@pytest.mark.parametrize(("target", "cc"), BUILDS)
def test_every_float16_converts_to_the_other_types(target, cc):
    codes = {"single": 1, "brain": 16, "e4m3": 17, "e5m2": 20, "nibble": 22, "tiny": 23}
    casts = " ".join(f"{name} = Cast<to={code}>(x)" for name, code in codes.items())
    model = parse(
        f"g (float16[65536] x) => ({', '.join(codes)}, third) {{ {casts} third = Div(x, three) }}",
        23,
        three=np.float16(3),
    )
    inputs = {"x": every_value(np.dtype(np.float16))}
    outputs = aot.compile(model, target=target).load(cc=cc, cflags=STRICT)(inputs)
    with np.errstate(invalid="ignore"):
        assert_same(list(outputs.values()), run_reference(model, inputs), 0, 0)
