"""Tensors whose extent depends on the data, and the nodes that come after them."""

import numpy as np
import pytest

import aot
from aot import reference
from aot.errors import CompileError
from aot.frontend import import_model
from aot.options import Options
from aot.reference import RunError
from tests.models import (
    BOTH_WAYS,
    assert_same,
    check,
    parse,
    random,
    run_compiled,
    run_onnxruntime,
    run_reference,
    single,
)

# `rows` is [n, 4] and `others` is [m, 4]. `kept` is the positions of `rows` in `x`, and `size` is [n].
GRAPH = """g (float[6,4] x, bool[6] keep, bool[6] also, int64[1] k) => (%s) {
    rows = Compress<axis = 0>(x, keep)
    others = Compress<axis = 0>(x, also)
    found = NonZero(keep)
    kept = Squeeze(found, zero)
    shape = Shape(rows)
    size = Slice(shape, zero, one)
    count = Squeeze(size)
    %s
}"""
CONSTANTS = {
    **{name: np.int64([value]) for value, name in enumerate(["zero", "one", "two", "three", "four"])},
    "back": np.int64([-1]),
    "first": np.int64(0),
    "step": np.int64(1),
    "end": np.int64([2**63 - 1]),
    "beginning": np.int64([-(2**63)]),
    "w": random(4, 3),
    "kernel": random(2, 1, 3),
    "scale": random(4),
    "ahead": np.int64([2, 0, 0, 0]),
    "zeros": np.int64([0, 0]),
    "columns": np.int64([[0, 1], [2, 3], [1, 0]]),
    "updates": random(3, 2),
    "wider": np.float32([1, 2]),
}
ALWAYS = [
    "y = Identity(rows)",
    "y = Transpose(rows)",
    "e = Exp(rows)  p = Mul(e, scale)  c = Greater(p, rows)  y = Where(c, p, rows)",
    "y = Cast<to = 1>(kept)",
    "y = Gather(x, kept)",
    "y = Gather<axis = 1>(rows, two)",
    "again = Gather(x, kept)  y = Add(again, rows)",
    "t = Transpose(found)  y = GatherND(x, t)",
    "t = Transpose(found)  n = Neg(rows)  y = ScatterND(x, t, n)",
    't = Transpose(found)  i = Expand(t, shape)  y = ScatterElements<reduction = "add">(x, i, rows)',
    "t = Transpose(found)  i = Expand(t, shape)  y = GatherElements(x, i)",
    "y = Size(rows)",
    "none = Slice(rows, zero, zero, one)  y = Flatten(none)",
    "r = Concat<axis = 0>(three, two)  y = Tile(rows, r)",
    "y = Unsqueeze(rows, one)",
    "y = Concat<axis = 0>(rows, others, x, rows)",
    "again = Gather(x, kept)  y = Concat<axis = 1>(rows, again)",
    "y = Reshape(rows, back)",
    "t = Transpose(rows)  y = Reshape(t, back)",
    "t = Transpose(rows)  s = Concat<axis = 0>(back, two)  y = Reshape(t, s)",
    "t = Transpose(rows)  y = Reshape<allowzero = 1>(t, shape)",
    "s = Concat<axis = 0>(size, two, two)  y = Reshape(rows, s)",
    "y = Flatten<axis = 0>(rows)",
    "y = Slice(rows, one, three)",
    "y = Slice(rows, back, end)",
    "y = Slice(rows, back, beginning, zero, back)",
    "y = Slice(rows, zero, back, zero, two)",
    "y = Slice(x, zero, size)",
    "y = Slice(x, k, size)",
    "stop = Add(k, three)  y = Slice(x, k, stop)",
    "y = ConstantOfShape(shape)",
    "y = Range(first, count, step)",
    "missing = Sub(four, size)  p = Concat<axis = 0>(zeros, missing, zero)  y = Pad(rows, p)",
    "p = Concat<axis = 0>(size, zero, back, zero)  q = Add(p, ahead)  y = Pad(rows, q)",
    "y = ReduceSum(rows, zero)",
    "y = ReduceL2<keepdims = 0>(rows, one)",
    "y = CumSum<reverse = 1>(rows, first)",
    "y = Softmax<axis = 0>(rows)",
    "y = MatMul(rows, w)",
    "y = Gemm(rows, w)",
    "t = Transpose(others)  y = MatMul(rows, t)",
    "a = Unsqueeze(rows, one)  y = Sub(a, others)",
    "a = Unsqueeze(rows, one)  y = Conv(a, kernel)",
    "y, z = Split<axis = 1, num_outputs = 2>(rows)",
    "most = Min(size, two)  y, z = TopK<axis = 0>(rows, most)",
    "y, z = TopK<axis = 0, largest = 0>(rows, size)",
    "r = Relu(rows)  y = NonZero(r)",
    "c = Greater(kept, one)  y = Compress<axis = 0>(rows, c)",
    "r = Round(rows)  y, z = Unique(r)",
    """none = Equal(count, first)
       y = If(none) <then_branch = t () => (p) { p = Neg(x) }, else_branch = e () => (q) { q = Abs(rows) }>""",
    """y = Loop(count, "", scale) <body = b (int64 i, bool c, float[4] v) => (bool d, float[4] u) {
           d = Identity(c)  row = Gather(rows, i)  u = Mul(v, row) }>""",
]
UNLESS_EMPTY = [
    "y = ReduceMean(rows, zero)",
    "y = ReduceMax<keepdims = 0>(rows)",
    "y = ReduceLogSumExp(rows, zero)",
    "y = ArgMin<select_last_index = 1>(rows)",
    "y = Gather(rows, back)",
    "y = LayerNormalization(rows, scale)",
    'y = Resize(rows, "", wider)',
    """top = Slice(x, zero, three)  few = Less(kept, three)  column = Transpose(found)
       i = Compress<axis = 0>(column, few)  y = GatherElements<axis = 1>(top, i)""",
    "t = Transpose(rows)  y = MatMul(t, rows)",
    "s = Concat<axis = 0>(size, back)  t = Transpose(rows)  y = Reshape(t, s)",
    "y, z = TopK<axis = 0>(rows, one)",
    "top = Slice(rows, zero, one)  y = Sub(others, top)",
    "top = Slice(rows, zero, one)  y = Squeeze(top, zero)",
]
MISFITS = [
    "y = Gather(rows, three)",
    "y = GatherElements<axis = 1>(rows, columns)",
    "y = ScatterElements<axis = 1>(rows, columns, updates)",
    "y = Add(rows, others)",
    "y = Add(rows, x)",
    "y = Concat<axis = 1>(rows, others)",
    "y = Squeeze(rows, zero)",
    "y, z = TopK<axis = 0>(rows, three)",
    "s = Concat<axis = 0>(back, three)  y = Reshape(rows, s)",
]


def model_of(body):
    return parse(GRAPH % ("y, z" if "y, z" in body else "y", body), **CONSTANTS)


def inputs_for(keep, also="011010"):
    flags = {name: np.array([digit == "1" for digit in text]) for name, text in (("keep", keep), ("also", also))}
    return {"x": random(6, 4), **flags, "k": np.int64([-4 if keep.count("1") % 2 else 4])}


def masks_for(body):
    return ["010110", "111111", "000001", *["000000"] * (body in ALWAYS)]


@pytest.mark.parametrize("body", ALWAYS + UNLESS_EMPTY)
def test_later_nodes(body):
    for keep in masks_for(body):
        check(model_of(body), inputs_for(keep))


@pytest.mark.slow
@pytest.mark.parametrize("body", ALWAYS + UNLESS_EMPTY)
def test_later_nodes_in_c(body):
    run = aot.compile(model_of(body)).load()
    for inputs in map(inputs_for, masks_for(body)):
        assert_same(list(run(inputs).values()), run_onnxruntime(model_of(body), inputs))


@pytest.mark.slow
@pytest.mark.parametrize("body", MISFITS)
def test_extents_that_do_not_fit_fail_the_c(body):
    with pytest.raises(aot.RunError) as failure:
        run_compiled(model_of(body), inputs_for("100100"))
    assert failure.value.status == 1


@pytest.mark.parametrize("body", MISFITS)
def test_extents_that_do_not_fit_fail_the_run(body):
    with pytest.raises(RunError) as failure:
        run_reference(model_of(body), inputs_for("100100"))
    assert failure.value.status == 1


# `image` is [n, 4, 2, 2], and `strip` is [1, 4, n, 2].
LAYERS = [
    "y = AveragePool<kernel_shape = [2, 2], pads = [1, 0, 0, 1]>(image)",
    "y = BatchNormalization(image, scale, scale, scale, spread)",
    "y = Conv(image, filters)",
    "y = ConvTranspose<strides = [2, 3]>(image, filters)",
    "y = ConvTranspose<strides = [2, 2], group = 2>(image, filters)",
    "y = DepthToSpace<blocksize = 2>(image)",
    "y = GlobalAveragePool(image)",
    "y = GlobalLpPool(image)",
    "y = GlobalMaxPool(image)",
    "y = GroupNormalization<num_groups = 2>(image, scale, scale)",
    "y = InstanceNormalization(image, scale, scale)",
    "y = LRN<size = 3>(image)",
    "y = LpPool<kernel_shape = [2, 1]>(image)",
    "y, z = MaxPool<kernel_shape = [2, 1]>(image)",
    "y = SpaceToDepth<blocksize = 2>(image)",
    'y = Resize<mode = "linear">(image, "", larger)',
    'y = Resize<mode = "nearest">(image, "", larger)',
    'y = Resize<mode = "cubic">(image, "", larger)',
    "y, z = LayerNormalization(some, scale)",
    "t = Transpose(some)  y = Gemm<transA = 1>(t, w)",
    "y = BatchNormalization(strip, scale, scale, scale, spread)",
    "y = Conv(strip, filters)",
]


def layer_of(body, bound):
    shapes = """some = Slice(rows, zero, bound)  a = Unsqueeze(some, last)  image = Mul(a, patch)
        t0 = Transpose<perm = [2, 1, 0, 3]>(image)  strip = Slice(t0, zero, one)"""
    more = {
        "bound": np.int64([bound]),
        "last": np.int64([2, 3]),
        "patch": random(2, 2),
        "spread": np.ones(4, np.float32),
    }
    more |= {"filters": random(4, 4, 1, 2), "larger": np.float32([1, 1, 2, 1.5])}
    return parse(GRAPH % ("y, z" if "y, z" in body else "y", f"{shapes}  {body}"), **CONSTANTS, **more)


@pytest.mark.parametrize("bound", [1, 4])
@pytest.mark.parametrize("body", LAYERS)
def test_an_extent_follows_its_axis_through_a_layer(body, bound):
    assert import_model(layer_of(body, bound), Options()).outputs[0].bounded
    check(layer_of(body, bound), inputs_for("010110"))


@pytest.mark.parametrize("bound", [1, 4])
@pytest.mark.parametrize(
    "body",
    [
        "y = GlobalAveragePool(strip)",
        "y = InstanceNormalization(strip, scale, scale)",
        "y = LayerNormalization<axis = 0>(some, scale)",
        "y = AveragePool<kernel_shape = [3, 1], pads = [1, 0, 1, 0]>(strip)",
        "y = Conv<strides = [2, 1]>(strip, filters)",
    ],
)
def test_a_layer_works_along_an_extent(body, bound):
    check(layer_of(body, bound), inputs_for("010110"))


def test_a_node_that_cannot_take_an_extent_says_so():
    body = "t = Transpose(rows)  a = Unsqueeze(t, one)  y, z = MaxPool<kernel_shape = [2]>(a)"
    with pytest.raises(CompileError, match=r"MaxPool to 'y': .* comes from Compress to 'rows' and depends on the data"):
        import_model(model_of(body), Options())


@pytest.mark.parametrize("resize", ['Resize(rows, "", "", sizes)', 'Resize(rows, "", nearly)'])
def test_an_extent_is_resampled_even_where_its_bound_stays(resize):
    more = {"sizes": np.int64([6, 8]), "nearly": np.float32([1.1, 2])}
    check(parse(GRAPH % ("y", f"y = {resize}"), **CONSTANTS, **more), inputs_for("011111"))


def test_an_extent_cannot_be_cropped_by_a_region():
    resize = 'Resize<coordinate_transformation_mode = "tf_crop_and_resize">(rows, flipped, wider)'
    more = {"flipped": np.float32([1, 0, 0, 1])}
    with pytest.raises(CompileError, match=r"Resize to 'y': .* depends on the data"):
        import_model(parse(GRAPH % ("y", f"y = {resize}"), **CONSTANTS, **more), Options())


def test_a_shape_never_outgrows_its_bound_even_where_no_element_is_read():
    body = "top = Slice(x, zero, two)  few = Compress<axis = 0>(top, also)  c = Concat<axis = 1>(rows, few)"
    graph = import_model(model_of(f"{body}  s = Shape(c)  y = ConstantOfShape(s)"), Options()).graph
    y, shape = reference.run(graph, list(inputs_for("111110").values()))
    assert shape.tolist() == list(y.shape) == [2, 8]


def test_the_mean_of_large_integers():
    model = parse("g (int32[5] x, bool[5] keep) => (y) { kept = Compress(x, keep)  y = ReduceMean(kept) }")
    assert run_reference(model, {"x": np.full(5, 2**30, np.int32), "keep": np.arange(5) > 0})[0] == 2**30


def test_a_size_with_no_bound_is_refused():
    with pytest.raises(CompileError, match=r"the shape must be known at compile time.*--const k=VALUE"):
        import_model(model_of("y = ConstantOfShape(k)"), Options())


@BOTH_WAYS
def test_max_extent_bounds_the_repeats_of_a_tile(run):
    model = model_of("r = Concat<axis = 0>(k, one)  y = Tile(rows, r)")
    check(model, inputs_for("010100"), run, max_extent=4)
    for times in (5, -1):
        with pytest.raises((RunError, aot.RunError)):
            run(model, inputs_for("010100") | {"k": np.int64([times])}, max_extent=4)


@pytest.mark.parametrize(
    "body",
    [
        "y = Concat<axis = 0>(kept, first)",
        "y = GatherND(rows, first)",
        "y = ScatterND(rows, columns, rows)",
        "y = ScatterElements(rows, columns, scale)",
        "y = MatMul(kept, first)",
        "y, z = TopK(rows, zeros)",
        "f = Cast<to = 1>(kept)  y = GlobalMaxPool(f)",
        "y = GlobalMaxPool(scale)",
        "y = LRN<size = 3>(scale)",
        "y = OneHot(kept, zeros, wider)",
        "y = RoiAlign(scale, scale, first)",
    ],
)
def test_an_operand_of_the_wrong_rank_is_refused(body):
    with pytest.raises(CompileError, match="to 'y'"):
        import_model(model_of(body), Options())


def test_the_port_has_room_for_the_worst_case():
    (port,) = import_model(model_of("y = Slice(rows, zero, two)"), Options()).outputs
    assert (port.type.shape, port.bounded) == ((2, 4), True)


def test_constant_data_gives_a_fixed_shape():
    (port,) = import_model(model_of("y = NonZero(two)"), Options()).outputs
    assert (port.type.shape, port.bounded) == ((1, 1), False)


@pytest.mark.parametrize("attributes", [{}, {"axis": 0}, {"axis": -1}])
@pytest.mark.parametrize("ordered", [0, 1])
@BOTH_WAYS
def test_unique(attributes, ordered, run):
    inputs = {"x": (random(7, 2, dtype=np.int64) % 2).astype(np.float32) * -2 + 1}
    check(single("Unique", inputs, outputs=4, sorted=ordered, **attributes), inputs, run=run)


@pytest.mark.parametrize("attributes", [{}, {"axis": 1}])
def test_compress_with_a_short_condition(attributes):
    inputs = {"x": random(2, 5), "condition": np.array([False, True, True])}
    check(single("Compress", inputs, **attributes), inputs)


DETECTOR = """g (float[20,4] corners, float[20] scores) => (boxes, confidence) {
    likely = Greater(scores, threshold)
    candidates = Compress<axis = 0>(corners, likely)
    their_scores = Compress(scores, likely)
    batch = Unsqueeze(candidates, zero)
    classes = Unsqueeze(their_scores, leading)
    chosen = NonMaxSuppression(batch, classes, most, overlap)
    index = Gather<axis = 1>(chosen, column)
    boxes = Gather(candidates, index)
    confidence = Gather(their_scores, index)
}"""


def detector(threshold):
    constants = {"zero": [0], "leading": [0, 1], "most": [8], "column": 2, "overlap": np.float32([0.1])}
    return parse(DETECTOR, threshold=np.float32(threshold), **constants)


@BOTH_WAYS
@pytest.mark.parametrize("threshold", [-9, 0.5, 9])
def test_a_detector_with_its_suppression_inside(threshold, run):
    check(detector(threshold), run=run)


@pytest.mark.parametrize(
    "body",
    [
        "b = Unsqueeze(rows, zero)  m = ReduceMax(others, one)  s = Reshape(m, row)  y = NonMaxSuppression(b, s, four)",
        """few = Slice(rows, zero, four)  a = Abs(few)  regions = CumSum(a, step)
           numbers = Compress(firsts, also)  y = RoiAlign(image, regions, numbers)""",
    ],
)
def test_boxes_must_be_as_many_as_their_scores_or_images(body):
    more = {"row": np.int64([1, 1, -1]), "firsts": np.zeros(6, np.int64), "image": random(1, 1, 3, 3)}
    model = parse(GRAPH % ("y", body), **CONSTANTS, **more)
    check(model, inputs_for("010110", "011010"))
    for keep in ("010010", "110110"):
        with pytest.raises(RunError):
            run_reference(model, inputs_for(keep, "011010"))
