"""Single operators against onnxruntime, in each opset where their meaning or their spelling changes."""

import numpy as np
import pytest

from aot.errors import CompileError
from aot.frontend.onnx.operators.activations import ACTIVATIONS
from aot.frontend.onnx.operators.reductions import REDUCERS
from aot.reference import RunError
from tests.models import assert_same, check, parse, primitives, random, run_reference, single

X = random(2, 4, 3, 5)
MOST, LEAST = 2**63 - 1, -(2**63)


def ints(*values):
    return np.int64(values)


def run(op_type, *constants, x=X, **attributes):
    inputs = {"x": x}
    return check(single(op_type, inputs, {f"c{k}": each for k, each in enumerate(constants)}, **attributes), inputs)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activations(name):
    run(name, x=X * 4, opset=24 if name == "Swish" else 21)


@pytest.mark.parametrize("name", REDUCERS)
def test_reductions(name):
    run(name, x=abs(X), opset=11, axes=[-1, 1], keepdims=0)
    run(name, ints(2), x=abs(X))
    run(name, x=abs(X), keepdims=0)


@pytest.mark.parametrize("name", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize("opset", [7, 11, 13])
@pytest.mark.parametrize("attributes", [{}, {"axis": 2}, {"axis": 0}])
def test_softmax_flattens_before_opset_13(name, opset, attributes):
    run(name, opset=opset, **attributes)


@pytest.mark.parametrize(
    ("start", "end", "step"),
    [
        (-1, LEAST, -1),
        (MOST, LEAST, -2),
        (LEAST, MOST, 3),
        (1, MOST, MOST),
        (-9, LEAST, -1),
        (3, 1, 1),
        (4, 0, LEAST + 1),
    ],
)
def test_slice_clamps(start, end, step):
    run("Slice", ints(start), ints(end), ints(-1), ints(step))


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
@pytest.mark.parametrize("pads", [(0, 1, 2, 0, 0, 3, 1, 4), (0, -1, 0, 2, 0, 1, 0, -2)])
def test_pad(mode, pads):
    run("Pad", ints(*pads), np.float32(7), mode=mode)


@pytest.mark.parametrize("opset", [7, 21])
def test_clip_without_bounds_keeps_values_finite(opset):
    run("Clip", x=np.float32([np.inf, -np.inf, np.nan, 1]), opset=opset)


def test_an_empty_name_skips_an_input():
    run("Clip", None, np.float32(0.5))
    run("Pad", ints(1, 2), None, ints(-1))
    run("Slice", ints(0, 3), ints(2, 0), None, ints(1, -2))


@pytest.mark.parametrize(
    ("op_type", "constants", "attributes"),
    [
        ("Clip", [], {"opset": 7, "min": -0.5}),
        ("Clip", [np.float32(1), np.float32(-1)], {}),
        ("Pad", [], {"opset": 7, "pads": [0, 0, 1, 0, 0, 0, 0, 2], "value": 3.0}),
        ("Slice", [], {"opset": 9, "starts": [1], "ends": [99], "axes": [2]}),
        ("Split", [], {"opset": 11, "split": [1, 3], "axis": 1, "outputs": 2}),
        ("Split", [], {"num_outputs": 3, "axis": -1, "outputs": 3}),
        ("Unsqueeze", [], {"opset": 11, "axes": [-1, 0]}),
        ("TopK", [], {"opset": 9, "k": 2, "axis": 1, "outputs": 2}),
        ("TopK", [ints(3)], {"largest": 0, "outputs": 2}),
        ("ArgMax", [], {"axis": 1, "select_last_index": 1, "keepdims": 0}),
        ("CumSum", [np.int64(-2)], {"exclusive": 1, "reverse": 1}),
        ("Reshape", [ints(0, -1, 3)], {}),
        ("Flatten", [], {"axis": -1}),
        ("Expand", [ints(2, 1, 1, 1, 5)], {}),
        ("Tile", [ints(1, 2, 1, 3)], {}),
        ("Shape", [], {"start": -3, "end": 9}),
        ("DepthToSpace", [], {"blocksize": 2, "mode": "CRD"}),
        ("DepthToSpace", [], {"blocksize": 2, "opset": 7}),
        ("Dropout", [], {"opset": 7}),
        ("Pow", [np.float32(3)], {}),
        ("Pow", [np.int64([2, 1, 0, 3, -1])], {}),
        ("Mod", [np.float32(-0.3)], {"fmod": 1}),
        ("PRelu", [random(4, 1, 1)], {}),
        ("Mean", [random(5), random(3, 1)], {}),
        ("MatMul", [random(5)], {}),
        ("MatMul", [random(4, 5, 2)], {}),
        ("Gather", [np.int64([[0, -1], [2, 2]])], {"axis": 1}),
        ("GatherElements", [random(2, 2, 3, 4, dtype=np.int64) % 4 - 2], {"axis": 1}),
        ("GatherND", [np.int64([[[3, -1]], [[0, 1]]])], {"batch_dims": 1}),
        ("ScatterND", [np.int64([[1, 1], [1, 2]]), random(2, 3, 5)], {}),
        ("ScatterND", [np.int64([[1, -1], [0, 2], [1, 3]]), random(3, 3, 5)], {"reduction": "add"}),
        (
            "ScatterElements",
            [random(2, 4, 3, 6, dtype=np.int64) % 5, random(2, 4, 3, 6)],
            {"axis": 3, "reduction": "max"},
        ),
        (
            "BatchNormalization",
            [random(4), random(4, seed=1), random(4, seed=2), abs(random(4))],
            {"opset": 9, "epsilon": 0.1},
        ),
        ("InstanceNormalization", [random(4), random(4, seed=1)], {}),
        ("GroupNormalization", [random(4), random(4, seed=1)], {"num_groups": 2}),
        ("LayerNormalization", [random(3, 5), random(3, 5, seed=1)], {"axis": 2, "outputs": 3}),
        ("RMSNormalization", [random(5)], {"opset": 23}),
        ("LpNormalization", [], {"p": 1, "axis": 1}),
        ("MeanVarianceNormalization", [], {}),
    ],
)
def test_operator(op_type, constants, attributes):
    run(op_type, *constants, **attributes)


@pytest.mark.parametrize("addend", [(), (3,), (3, 1), (3, 3)])
def test_gemm(addend):
    run("Gemm", random(3, 4), random(*addend), x=random(4, 3), transA=1, transB=1, beta=0.5)
    run("Gemm", random(4, 3), random(*addend), x=random(3, 4), alpha=2.0)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int16, np.uint8])
def test_an_integer_mean_survives_a_sum_that_overflows(dtype):
    limits = np.iinfo(dtype)
    x = np.array([[limits.max], [limits.min]], dtype).repeat(70_000, 1)
    (y,) = run_reference(single("ReduceMean", {"x": x}, {"axes": ints(1)}, keepdims=0), {"x": x})
    assert (y.dtype, y.tolist()) == (dtype, [limits.max, limits.min])


@pytest.mark.parametrize(("shape", "expected"), [((0, -1), (0, 12)), ((0, -1, 2), (0, 6, 2)), ((-1, 4), (0, 4))])
def test_an_empty_tensor_keeps_its_other_sizes_through_reshape(shape, expected):
    inputs = {"x": random(0, 3, 4)}
    assert run_reference(single("Reshape", inputs, {"shape": ints(*shape)}), inputs)[0].shape == expected


def test_reshape_cannot_infer_a_size_beside_a_true_zero():
    with pytest.raises(CompileError, match="cannot reshape"):
        primitives(single("Reshape", {"x": random(0, 3)}, {"shape": ints(0, -1)}, allowzero=1))


def test_batch_statistics_for_each_position():
    x, ones = random(5, 2, 3), np.ones((2, 3), np.float32)
    parameters = {"scale": ones, "bias": ones * 0, "mean": ones * 0, "variance": ones}
    model = single("BatchNormalization", {"x": x}, parameters, outputs=3, opset=7, spatial=0, momentum=0.0, epsilon=0.0)
    assert_same(run_reference(model, {"x": x}), [(x - x.mean(0)) / x.std(0), x.mean(0), x.var(0)])


def test_a_sum_of_halves_rounds_once():
    run("Sum", np.float16([6e4, 1]), np.float16([-6e4, -2048]), x=np.float16([6e4, 2048]))


def test_casts_that_lose_information_stay():
    text = "g (float[4] x) => (y, z) { i = Cast<to = 6>(x)  y = Cast<to = 1>(i)  z = Cast<to = 9>(i) }"
    check(parse(text), {"x": np.float32([0.5, -1.7, 2.2, 0])})


def test_scalars_and_empty_tensors():
    text = """g (float[3,4] x, float k) => (ratio, nothing, joined, total) {
        row = Gather(x, index)
        element = Gather(row, index)
        ratio = Div(element, k)
        nothing = Slice(x, one, one, one)
        joined = Concat<axis = 1>(nothing, x)
        total = ReduceSum<keepdims = 0>(nothing, one)
    }"""
    check(parse(text, index=np.int64(-1), one=ints(1)))


def test_each_index_is_checked_against_its_own_axis():
    inputs = {"x": random(3, 4), "indices": np.int64([[0, 4]])}
    with pytest.raises(RunError, match="out of range"):
        run_reference(single("GatherND", inputs), inputs)
    with pytest.raises(CompileError, match="out of range"):
        primitives(single("GatherND", {"x": inputs["x"]}, {"indices": inputs["indices"]}))
