"""Sizes that are given at run time, and state that grows along them."""

import json
import re

import numpy as np
import onnx
import pytest

import aot
from aot.compiler import compile_model
from aot.frontend import import_model
from aot.harness.samples import first_states
from aot.harness.verify.answers import in_numpy
from aot.options import Options
from aot.samples.ranges import as_arguments
from tests.command import DIGITS_INT8, aotc, run
from tests.models import assert_same, check, parse, random, run_onnxruntime

CONSTANTS = {
    **{name: np.int64([value]) for value, name in enumerate(["zero", "one", "two", "three", "four"])},
    "back": np.int64([-1]),
    "filters": random(5, 4, 3),
    "square": random(4, 4, 4),
    "scale": random(4),
    "twice": np.float32([1, 1, 2]),
    "pads": np.int64([0, 0, 1, 0, 0, 2]),
    "w": random(2, 9, 4),
    "r": random(2, 9, 3),
}
BODIES = [
    "y = Conv<strides = [2], pads = [1, 1]>(x, filters)",
    'y = Conv<strides = [2], auto_pad = "SAME_LOWER">(x, filters)',
    "y = ConvTranspose<strides = [2], pads = [1, 1]>(x, square)",
    "y = MaxPool<kernel_shape = [3], strides = [2], ceil_mode = 1>(x)",
    "y = AveragePool<kernel_shape = [3], pads = [1, 1]>(x)",
    "y = GlobalAveragePool(x)",
    "y = InstanceNormalization(x, scale, scale)",
    'y = Pad<mode = "reflect">(x, pads)',
    'y = Resize<mode = "linear">(x, "", twice)',
    "n = Neg(x)  y = Concat<axis = 2>(x, n, x)",
    "t = Transpose(x)  y = Reshape(t, back)",
    "t = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(t, x)  p = Softmax(s)  y = MatMul(p, t)",
    't = Transpose<perm = [2, 0, 1]>(x)  y = GRU<hidden_size = 3, direction = "bidirectional">(t, w, r)',
    "u = Unsqueeze(x, two)  d = DepthToSpace<blocksize = 2>(u)  y = SpaceToDepth<blocksize = 2>(d)",
    "y = LpNormalization<axis = 1>(x)",
    "e = Exp(x)  q, s, z = DynamicQuantizeLinear(e)  y = Mul(x, s)",
    "q, s, z = DynamicQuantizeLinear(x)  t = Transpose<perm = [0, 2, 1]>(q)  y = MatMulInteger(q, t, z, z)",
    "q, s, z = DynamicQuantizeLinear(x)  t = Transpose<perm = [0, 2, 1]>(q)  y = QLinearMatMul(q, s, z, t, s, z, s, z)",
    "y = Slice(x, back, three, two, back)",
]
DIMS = {"n": (3, 19)}
DECODER = """
g (float[1,n,4] x, float[1,total] mask, float[1,past,4] past_k, float[1,past,4] past_v) => (y, new_k, new_v) {
    k = Tanh(x)
    new_k = Concat<axis = 1>(past_k, k)
    new_v = Concat<axis = 1>(past_v, x)
    t = Transpose<perm = [0, 2, 1]>(new_k)
    s = MatMul(x, t)
    m = Add(s, mask)
    p = Softmax(m)
    y = MatMul(p, new_v)
}"""
GROWING = {"dims": {"n": (1, 4), "past": (0, 8), "total": (1, 8)}, "states": {"new_*": "past_*"}}


def model_of(body):
    return parse(f"g (float[1,4,n] x) => (y) {{ {body} }}", **CONSTANTS)


def answer(imported, inputs, states=()):
    return in_numpy(imported, imported.graph, [*as_arguments(imported.inputs, inputs).values(), *states])


def step(count, total):
    return {"x": random(1, count, 4, seed=total), "mask": random(1, total)}


def in_c(tmp_path, compiled, body):
    compiled.write(tmp_path / "model.c")
    includes = '#include <assert.h>\n#include <stdlib.h>\n#include <string.h>\n#include "model.c"\n'
    (tmp_path / "main.c").write_text(f"{includes}int main(void) {{ {body} }}")
    run("cc", "-Wall", "-Wextra", "-Werror", "-fsanitize=address,undefined", "main.c", "-lm", cwd=tmp_path)
    run(tmp_path / "a.out")


@pytest.mark.parametrize("body", BODIES)
def test_one_import_takes_every_size(body):
    model = model_of(body)
    imported = import_model(model, Options(dims=DIMS))
    for size in (3, 4, 10, 19):
        inputs = {"x": random(1, 4, size)}
        assert_same(answer(imported, inputs).outputs, run_onnxruntime(model, inputs))


def test_sizes_come_before_the_inputs_in_the_order_that_those_have_them():
    model = parse("g (float[rows,2] a, float[2,?] b) => (y) { y = MatMul(a, b) }")
    header = aot.compile(model, dims={"rows": (1, 5)}, shapes={"b": (2, (2, 7))}).header
    assert "model_run(size_t rows, size_t b_1, const float *a, const float *b, float *y, size_t *y_shape)" in header
    assert re.findall(r"SIZE_1_M.. +(\d+)", header) == ["2", "7"]


def test_a_range_of_one_size_is_that_size():
    model = model_of(BODIES[0])
    assert aot.compile(model, dims={"n": (5, 5)}).source == aot.compile(model, dims={"n": 5}).source


@pytest.mark.parametrize(
    ("body", "refused", "taken"),
    [
        ("y = Conv(x, filters)", 2, 3),
        ("u = Unsqueeze(x, one)  y = SpaceToDepth<blocksize = 2>(u)", 9, 8),
        ("s = Concat<axis = 0>(back, three)  y = Reshape(x, s)", 4, 6),
    ],
)
def test_a_size_in_range_that_the_model_cannot_take_gives_5(body, refused, taken):
    imported = import_model(model_of(body), Options(dims={"n": (1, 9)}))
    assert [answer(imported, {"x": random(1, 4, size)}).status for size in (refused, taken)] == [5, 0]


def test_no_large_step_does_the_work_of_the_bound():
    """This has a language model's steps, among them a table that it both looks up and multiplies by."""
    table = random(130, 8)
    text = """g (int64[1,n] tokens) => (y) {
        e = Gather(table, tokens)
        x = LayerNormalization(e, gain)
        t = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(x, t)  p = Softmax(s)  a = MatMul(p, x)
        y = MatMul(a, transposed)
    }"""
    model = parse(text, table=table, transposed=table.T.copy(), gain=random(8))
    compilation = compile_model(model, Options(dims={"n": (1, 100)}))
    large = [call for call in compilation.plan.calls if call.operands[call.writes[0]].layout.size > 100]
    assert large
    assert [call.label for call in large if not call.limits] == []

    loaded = aot.compile(model, dims={"n": (1, 100)}).load(cflags="-O0")
    inputs = {"tokens": np.int64([[129, 0, -1, 64, 5]])}
    assert_same(list(loaded(inputs).values()), run_onnxruntime(model, inputs))
    with pytest.raises(aot.RunError, match="index"):
        loaded({"tokens": np.int64([[3, 130]])})


@pytest.mark.parametrize(
    "body",
    [
        "c = Conv<pads = [1, 2]>(part, square)  y = Add(c, part)",
        "c = Conv(part, filters)  y = GatherND(c, corners)",
        "m = ReduceMean(part, one)  y = Sub(part, m)",
    ],
)
def test_only_a_copy_does_the_work_of_the_bound_where_the_data_decides(body):
    text = f"g (float[1,4,200] x, int64[1] stop) => (y) {{ part = Slice(x, zero, stop, two)  {body} }}"
    model = parse(text, corners=np.int64([[0, 1, 2]]), **CONSTANTS)
    calls = compile_model(model, Options()).plan.calls
    whole = {call.label for call in calls if call.operands[call.writes[0]].layout.size > 100 and not call.limits}
    assert whole <= {"copy_f32"}
    check(model, {"x": random(1, 4, 200), "stop": np.int64([9])})


def test_a_state_grows_and_a_refused_call_leaves_it():
    model = parse(DECODER)
    loaded, past = aot.compile(model, **GROWING).load(cflags="-O0"), [np.zeros((1, 0, 4), np.float32)] * 2
    for count, total in ((3, 3), (1, 4), (2, 6), (2, 8)):
        for wrong in (step(count, total - 1), step(5, total), step(4, 8) if total > 6 else step(1, 9)):
            with pytest.raises(aot.RunError) as refusal:
                loaded(wrong)
            assert refusal.value.status == 5
        expected, *past = run_onnxruntime(model, step(count, total) | {"past_k": past[0], "past_v": past[1]})
        assert_same([loaded(step(count, total))["y"]], [expected])
        assert loaded.state_lengths == {"past": total}
    loaded.reset()
    assert loaded.state_lengths == {"past": 0}


def test_a_state_grows_in_place():
    calls = compile_model(parse(DECODER), Options(**GROWING)).plan.calls
    written = [(call.label, call.operands[call.writes[0]]) for call in calls]
    assert [label for label, y in written if y.buffer.kind == "state" and y.shape] == ["insert_f32"] * 2


def test_max_extent_bounds_a_size_that_the_data_decides():
    model = parse("g (int64[1] count) => (y) { z = ConstantOfShape(count)  y = Cos(z) }")
    with pytest.raises(aot.CompileError, match="--max-extent"):
        import_model(model, Options())
    imported = import_model(model, Options(max_extent=6))
    assert_same(answer(imported, {"count": np.int64([6])}).outputs, [np.ones(6, np.float32)])
    assert answer(imported, {"count": np.int64([7])}).status == 1


def test_a_window_that_feeds_a_convolution_and_a_fixed_output_is_fixed():
    text = """g (float[1,4,16] x, int64[1] start) => (float[1,5,2] y) {
        stop = Add(start, four)  window = Slice(x, start, stop, two)  y = Conv(window, filters)
    }"""
    model = parse(text, **CONSTANTS)
    imported, inputs = import_model(model, Options()), {"x": random(1, 4, 16), "start": np.int64([12])}
    assert not imported.outputs[0].bounded
    assert_same(answer(imported, inputs, first_states(imported)).outputs, run_onnxruntime(model, inputs))
    assert answer(imported, inputs | {"start": np.int64([13])}).status == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"n": (5, 3)}}, "'n' cannot be"),
        ({"dims": {"n": (1, 2)}}, "does not fit"),
        ({"dims": DIMS, "self_test": True}, "--self-test needs fixed sizes"),
        ({"dims": DIMS, "states": {"z*": "x*"}}, "no output matches"),
        ({"dims": DIMS, "states": {"y": "x"}}, "they must be alike"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(aot.CompileError, match=message):
        aot.compile(model_of("y = Conv(x, filters)"), **options)


def test_a_node_that_cannot_take_a_range_names_the_dimension():
    with pytest.raises(aot.CompileError, match=r"MaxPool .* give 'n' one size"):
        aot.compile(model_of("y, z = MaxPool<kernel_shape = [2]>(x)"), dims=DIMS)


@pytest.mark.slow
def test_the_c_checks_sizes_before_it_touches_anything(tmp_path):
    body = """
    static _Alignas(MODEL_STATE_ALIGN) char state[MODEL_STATE_SIZE], before[MODEL_STATE_SIZE];
    float *x = calloc(3 * 4, sizeof *x), *mask = calloc(6, sizeof *mask), y[MODEL_OUTPUT_0_COUNT];
    size_t shape[3];
    x[0] = 1;
    model_reset_in(state);
    assert(model_run_in(model_scratch(), state, 3, 3, x, mask, y, shape) == 0 && shape[1] == 3);
    assert(model_run_in(model_scratch(), state, 3, 6, x, mask, y, shape) == 0);
    memcpy(before, state, sizeof state);
    const size_t wrong[][2] = {{0, 6}, {1, 6}, {3, 9}, {3, 8}, {SIZE_MAX, 5}, {1, SIZE_MAX / 2}};
    for (int k = 0; k < 6; k++)
        assert(model_run_in(NULL, state, wrong[k][0], wrong[k][1], NULL, NULL, NULL, NULL) == MODEL_ERROR_SIZE);
    assert(!memcmp(before, state, sizeof state) && model_state_length_in(state) == 6 && model_state_length() == 0);
    free(x), free(mask);"""
    in_c(tmp_path, aot.compile(parse(DECODER), **GROWING), body)


@pytest.mark.slow
def test_verify_tries_both_ends_and_bench_says_its_size(tmp_path):
    onnx.save(model_of(BODIES[0]), path := tmp_path / "model.onnx")
    np.save(tmp_path / "x.npy", random(1, 4, 7))
    sizes = json.loads(aotc("verify", path, "--dim", "n=3..19", "--json").stdout)["sizes"]
    assert (sizes[0], sizes[-1]) == ({"n": 3}, {"n": 19})
    bench = ["bench", path, "--dim", "n=3..19", "--target", "cortex-m4", "--json"]
    largest, small = (json.loads(aotc(*bench, *more).stdout) for more in ([], ["--inputs", tmp_path / "x.npy"]))
    assert [report["measured"]["sizes"] for report in (largest, small)] == [{"n": 19}, {"n": 7}]
    assert small["measured"]["total"] < 0.7 * largest["measured"]["total"]


@pytest.mark.slow
def test_verify_follows_the_layers_of_a_quantised_model_at_their_true_sizes():
    model = onnx.load(DIGITS_INT8)
    for info in (*model.graph.input, *model.graph.output):
        info.type.tensor_type.shape.dim[0].dim_param = "batch"
    fixed, ranged = (
        aot.verify(model, dims={"batch": size}, against="onnxruntime", per_layer=True) for size in (3, (1, 3))
    )
    assert ranged.passed, ranged.fault
    assert len(ranged.quantized_layers) == len(fixed.quantized_layers) > 0
    assert len(ranged.layers) == len(fixed.layers)


@pytest.mark.slow
@pytest.mark.parametrize(
    "text",
    ["g (float16[2,n] x) => (y) { y = Exp(x) }", "g (float[2,n] x) => (y, z) { y = Exp(x)  z = Exp(x) }"],
    ids=["narrowed", "twice"],
)
def test_verify_does_not_judge_what_follows_the_elements_of_an_output(text):
    result = aot.verify(parse(text), dims=DIMS)
    assert result.passed, result.fault


@pytest.mark.slow
def test_a_product_with_prefetched_weights_takes_every_tail():
    model = parse("g (float[n,256] x) => (y) { y = MatMul(x, w) }", w=random(256, 300))
    inputs = [{"x": random(rows, 256)} for rows in (*range(1, 18), 69, 70)]
    result = aot.verify(model, dims={"n": (1, 70)}, target="native", inputs=inputs, sanitize=True)
    assert result.passed, result.fault


def test_a_gather_from_copies_of_one_element_draws_no_warning():
    text = "g (float[1,1] x, int64[n] at) => (y) { copies = Expand(x, shape) y = Gather(copies, at) }"
    compiled = aot.compile(parse(text, shape=[2, 3]), dims={"n": (1, 4)}, disable_passes=["simplify_algebra"])
    y = compiled.load(cflags="-Wunused-variable -Werror")({"x": np.float32([[7]]), "at": np.int64([1, 0])})["y"]
    assert_same(y, np.full((2, 3), 7, np.float32))
