import numpy as np
import pytest

import aot
from tests.emit.c_programs import affine, run_main, write
from tests.models import parse, random

SELF_TEST = 'printf("%d", model_self_test());'
MODELS = {
    "floats": affine(),
    "indices": parse("g (int64[4] i) => (y) { y = Gather(w, i) }", w=np.int32([[7, 8]])),
    "extents": parse("g (bool[9] x) => (y) { y = NonZero(x) }"),
    "not a number": parse("g (float[9] x) => (y) { y = Sqrt(x) }"),
    "halves": parse("g (float16[9] x) => (y) { y = Exp(x) }"),
}


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
@pytest.mark.parametrize("io_in_scratch", [False, True])
def test_right_code_passes(tmp_path, model, io_in_scratch):
    write(tmp_path, model, self_test=True, io_in_scratch=io_in_scratch)
    assert run_main(tmp_path, SELF_TEST) == "0"


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_a_damaged_result_fails(tmp_path, model):
    write(tmp_path, model, self_test=True)
    damage = "#define MODEL_STEP_HOOK(step, y, size) if (step == MODEL_STEP_COUNT - 1) memset((void *)(y), 1, size)"
    assert run_main(tmp_path, SELF_TEST, damage) == "4"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("formula", "status"), [("Sub(x, x)", "0"), ("Sqrt(low)", "0"), ("Exp(x)", "4")])
def test_a_sign_counts_in_a_16_bit_float_unless_it_is_zero_or_nan(tmp_path, dtype, formula, status):
    model = parse(f"g ({dtype}[1] x) => (y) {{ high = Exp(x) low = Neg(high) y = {formula} }}")
    write(tmp_path, model, self_test=True)
    flip = "#define MODEL_STEP_HOOK(step, y, size) if (step == MODEL_STEP_COUNT - 1) *(uint16_t *)(y) ^= 0x8000"
    assert run_main(tmp_path, SELF_TEST, flip) == status


def test_the_state_is_reset_before_and_after(tmp_path):
    model = parse("g (float[3] x, float[3] h) => (y, next) { next = Add(x, h) y = Mul(next, w) }", w=random(3))
    write(tmp_path, model, self_test=True, states={"next": "h"})
    body = """float x[3] = {1, 2, 3}, first[3], y[3];
        CHECK(!model_run(x, first) && !model_self_test() && !model_run(x, y) && !memcmp(y, first, sizeof y));"""
    assert run_main(tmp_path, body) == ""


def test_a_model_that_takes_no_seeded_input_is_refused():
    model = parse("g (int64[1] i) => (y) { j = Sub(i, far) y = Gather(w, j) }", w=random(3), far=np.int64([50]))
    with pytest.raises(aot.CompileError, match="--self-test found no inputs"):
        aot.compile(model, self_test=True)


def magnifier(depth=4):
    """Normalisations in float between quantised layers, each of which spreads any step that went the other way."""
    layer = """n{k} = LayerNormalization(x{k}, gain)  q{k} = QuantizeLinear(n{k}, step, zero)
        d{k} = DequantizeLinear(q{k}, step, zero)  x{next} = MatMul(d{k}, w)"""
    body = " ".join(layer.format(k=k, next=k + 1) for k in range(depth))
    constants = {"gain": np.ones(64, np.float32), "step": np.float32(1 / 32), "zero": np.int8(0)}
    return parse(f"g (float[256, 64] x0) => (x{depth}) {{ {body} }}", w=random(64, 64) / 8, **constants)


def test_a_board_that_rounds_another_way_passes_and_a_damaged_one_does_not(tmp_path):
    write(tmp_path, magnifier(), self_test=True)
    hook = """static int damaged = -1;
        #define MODEL_STEP_HOOK(step, y, size) if (step == damaged) memset((void *)(y), 0, size / 8)"""
    body = "for (; damaged < MODEL_STEP_COUNT; damaged++) CHECK(model_self_test() == (damaged < 0 ? 0 : 4));"
    assert run_main(tmp_path, body, hook, ["-O2", "-march=native", "-funsafe-math-optimizations"]) == ""


def test_damage_that_the_outputs_hide_fails(tmp_path):
    text = "g (float[4] x) => (y) { a = Softmax(x) b = Add(a, far) y = ArgMax(b) }"
    write(tmp_path, parse(text, far=np.float32([9, 0, 0, 0])), self_test=True)
    damage = "#define MODEL_STEP_HOOK(step, y, size) if (step == 0) memset((void *)(y), 0, size)"
    assert run_main(tmp_path, SELF_TEST, damage) == "4"


def test_one_wrong_bit_of_a_weight_fails(tmp_path):
    source = write(tmp_path, parse("g (float[2] x) => (y) { y = Mul(x, w) }", w=np.float32([1.5, 2])), self_test=True)
    source.write_text(source.read_text().replace("1.5f", "1.5000001f", 1))
    assert run_main(tmp_path, SELF_TEST) == "4"


def test_a_table_between_floats_is_followed(tmp_path):
    text = """g (float[64] x) => (y) {
        q = QuantizeLinear(x, step, zero)  d = DequantizeLinear(q, step, zero)  t = Tanh(d)
        r = QuantizeLinear(t, step, zero)  y = DequantizeLinear(r, step, zero)
    }"""
    write(tmp_path, parse(text, step=np.float32(0.03), zero=np.int8(0)), self_test=True)
    assert run_main(tmp_path, SELF_TEST) == "0"


def test_an_empty_output_leaves_no_unused_answer():
    model = parse("g (float[3] x) => (y) { y = Slice(x, zero, zero) }", zero=[0])
    assert aot.compile(model, self_test=True).load(cflags="-Wunused-const-variable -Werror")({"x": random(3)})
