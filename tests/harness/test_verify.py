"""Faults are planted in each stage, and `verify` must find them."""

import re
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import aot
from aot import ops
from aot.compiler import pipeline as stages
from aot.compiler import plans
from aot.frontend.onnx.registry import OPERATORS, Operator
from aot.harness.verify.oracles import ORACLES, Oracle
from aot.passes import pipeline
from aot.passes.rewrite import rewrite
from aot.report import terminal
from tests.models import parse, random, single

CHAIN = parse(
    """g (float[2, 4] x) => (y) {
        [first] a = MatMul(x, w)
        [second] b = Softmax(a)
        [third] c = MatMul(b, w)
        [fourth] y = Add(c, a)
    }""",
    w=random(4, 4),
)
QUANTIZED = parse(
    """g (int8[16, 8] x) => (y) {
        xf = DequantizeLinear(x, step, zero)
        wf = DequantizeLinear(w, step, zero)
        [product] p = MatMul(xf, wf)
        [rounding] q = QuantizeLinear(p, half, zero)
        qf = DequantizeLinear(q, half, zero)
        y = QuantizeLinear(qf, fine, zero)
    }""",
    w=np.eye(8, dtype=np.int8),
    step=np.float32(0.5),
    half=np.float32(0.5),
    fine=np.float32(0.125),
    zero=np.int8(0),
)


def plant_in_c(monkeypatch, function, statement):
    """Ends each function whose name starts so with the statement."""
    emit = stages.emit

    def faulty(plan, options, name, stem):
        sources = emit(plan, options, name, stem)
        pattern = rf"^(\w[^\n;]* (?:aot_)?{function}\w*\([^;{{]*\{{.*?\n)((?:    return 0;\n)?\}})"
        source = re.sub(pattern, rf"\1{statement}\n\2", sources.source, flags=re.MULTILINE | re.DOTALL)
        return replace(sources, files={**sources.files, f"{stem}.c": [source.encode()]})

    monkeypatch.setattr(stages, "emit", faulty)


def plant_pass(monkeypatch, rule):
    def careless(graph):
        return rewrite(graph, rule)

    passes = pipeline.pipeline
    monkeypatch.setattr(pipeline, "pipeline", lambda goal: [careless, *passes(goal)])
    monkeypatch.setattr(pipeline, "PASS_NAMES", ("careless", *pipeline.PASS_NAMES))


def test_right_code_passes():
    result = aot.verify(CHAIN, per_layer=True)
    assert result
    assert [layer.name for layer in result.layers] == [
        "MatMul 'first'",
        "Softmax 'second'",
        "MatMul 'third'",
        "Add 'fourth'",
    ]
    assert (result.outputs[0].elements, result.outputs[0].wrong) == (24, 0)


def test_an_output_that_is_listed_twice_is_compared_twice():
    result = aot.verify(parse("g (float[2] x) => (y, y) { y = Neg(x) }"))
    assert [(output.name, output.elements, output.wrong) for output in result.outputs] == [("y", 6, 0)] * 2


def test_a_wrong_pass_is_named(monkeypatch):
    plant_pass(monkeypatch, lambda node, uses: node.inputs[0] if node.op == "softmax" else None)
    result = aot.verify(CHAIN, cflags="-O0")
    assert not result
    assert (result.fault.stage, result.fault.name, result.fault.node) == ("pass", "careless", "Softmax 'second'")
    assert "first wrong node: Softmax 'second'\n  at fault: a pass, careless" in terminal.verification(result)


def test_a_wrong_kernel_is_named(monkeypatch):
    plant_in_c(monkeypatch, "softmax", "y[1] += 1;")
    fault = aot.verify(CHAIN, cflags="-O0").fault
    assert (fault.stage, fault.node) == ("kernel", "Softmax 'second'")
    assert fault.name.startswith("softmax")


def test_a_wrong_memory_plan_is_named(monkeypatch):
    plan_memory = plans.plan_memory

    def overlapping(program, options):
        plan = plan_memory(program, options)
        slots = {buffer: replace(slot, offset=0) for buffer, slot in plan.slots.items()}
        return plan if options.debug_memory else replace(plan, slots=slots)

    monkeypatch.setattr(plans, "plan_memory", overlapping)
    assert aot.verify(CHAIN, cflags="-O0").fault.stage == "memory"


def test_a_wrong_import_is_seen_only_by_onnxruntime(monkeypatch):
    monkeypatch.setitem(OPERATORS, ("", "Softmax"), Operator(lambda node, x: ops.scalar("neg", x), ""))
    assert aot.verify(CHAIN, cflags="-O0")
    fault = aot.verify(CHAIN, against="onnxruntime", cflags="-O0").fault
    assert (fault.stage, fault.node) == ("import", "Softmax 'second'")


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("output_0[8] = 0;", "wrote to memory that is not its own"),
        ("*(float *)input_0 = 9;", "wrote to its input"),
        ("__builtin_trap();", "failed"),
    ],
)
def test_a_stray_write_or_a_crash_fails(monkeypatch, statement, message):
    plant_in_c(monkeypatch, "model_run_in", statement)
    fault = aot.verify(CHAIN, cflags="-O0").fault
    assert fault.stage == "run"
    assert message in fault.detail


@pytest.mark.slow
def test_the_sanitizer_sees_a_stray_read(monkeypatch):
    plant_in_c(monkeypatch, "model_run_in", "output_0[0] += ((const volatile float *)input_0)[8] > 1e30f;")
    assert aot.verify(CHAIN)
    assert "AddressSanitizer" in aot.verify(CHAIN, sanitize=True).fault.detail


@pytest.mark.parametrize("against", ["reference", "onnxruntime"])
def test_a_rounding_tie_that_a_later_layer_magnifies_passes(against):
    result = aot.verify(QUANTIZED, against=against, cflags="-O0")
    assert result.passed
    assert result.bit_exact
    assert [(layer.steps, layer.share > 0) for layer in result.quantized_layers] == [(1, True), (0, False)]


def test_onnxruntime_is_kept_from_saturating_its_sums():
    text = "g (uint8[4, 64] x) => (y) { y = QLinearMatMul(x, one, u0, w, one, s0, step, u0) }"
    scales = {"one": np.float32(1), "step": np.float32(10000), "u0": np.uint8(0), "s0": np.int8(0)}
    model = parse(text, w=np.full((64, 4), 127, np.int8), **scales)
    assert aot.verify(model, against="onnxruntime", inputs={"x": np.full((4, 64), 255, np.uint8)}, cflags="-O0")


def test_an_integer_kernel_that_is_one_step_off_fails(monkeypatch):
    plant_in_c(monkeypatch, "matmul", "y[0] ^= 1;")
    result = aot.verify(QUANTIZED, cflags="-O0", inputs={"x": np.zeros((16, 8), np.int8)})
    assert (result.bit_exact, result.fault.stage) == (False, "kernel")
    assert "MatMul 'product'" in result.fault.node


def test_a_quantised_layer_that_is_several_steps_off_fails(monkeypatch):
    plant_pass(monkeypatch, lambda node, uses: node.inputs[0] if node.op == "matmul" else None)
    result = aot.verify(QUANTIZED, cflags="-O0")
    assert (result.bit_exact, result.fault.stage, result.fault.node) == (True, "pass", "QuantizeLinear 'rounding'")


def test_a_status_must_match_and_cannot_stand_in_for_every_answer():
    gather = parse("g (int64[1] k) => (y) { y = Gather(table, k) }", table=random(3))
    result = aot.verify(gather, inputs={"k": np.array([1, 7, 2])})
    assert result.passed
    assert result.notes == ["the model rightly returns status 1 on 1 sample"]
    with pytest.raises(aot.CompileError, match="nothing could be compared"):
        aot.verify(gather, inputs={"k": np.array([7])})


@pytest.mark.parametrize("against", ["reference", "onnxruntime"])
def test_an_output_is_compared_in_its_true_extent(against):
    model = parse("g (bool[5] x) => (y) { y = NonZero(x) }")
    result = aot.verify(model, inputs={"x": np.array([0, 1, 0, 1, 0], bool)}, against=against)
    assert (result.passed, result.outputs[0].elements) == (True, 2)


STREAM = "g (float[2] a, float[2] x, float[2] b) => (nb, y, na) { na = Add(a, x)  nb = Sub(b, x)  y = Sub(a, b) }"


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (STREAM, {"states": {"nb": "b", "na": "a"}}),
        (STREAM, {"states": {"na": "a"}, "outputs": ["na", "y"]}),
        ("g (float[2] x, float[1] k) => (y) { y = Mul(x, k) }", {"consts": {"k": 3}}),
        ("g (float[3,4,5] x) => (y) { y = Neg(x) }", {"pixels": {"x": aot.Pixels((1, 20, 30))}}),
        ("g (float x) => (y) { y = Neg(x) }", {"pixels": {"x": aot.Pixels((128,), (0.5,))}}),
    ],
)
def test_onnxruntime_follows_the_interface_options(text, options):
    assert aot.verify(parse(text), against="onnxruntime", cflags="-O0", **options)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("g (optional(float[2]) x) => (y) { y = OptionalGetElement(x) }", {}),
        ("g (int8[2] x) => (y) { y = DequantizeLinear(x, step) }", {"pixels": {"x": aot.Pixels()}}),
    ],
)
def test_what_onnxruntime_cannot_be_given_is_refused(text, options):
    with pytest.raises(aot.CompileError, match=r"cannot be given .*'x'.*use --against reference"):
        aot.verify(parse(text, step=np.float32(2)), against="onnxruntime", cflags="-O0", **options)


@pytest.mark.parametrize(
    ("body", "how"),
    [
        ("c = Greater(x, huge)  y = Compress(x, c)", "empty"),
        ("y = Div(x, huge)", "within the tolerance of zero"),
        ("d = Sub(x, huge)  y = Sqrt(d)", "all NaN"),
    ],
)
def test_an_output_that_proves_little_gets_a_note(body, how):
    result = aot.verify(parse(f"g (float[4] x) => (y) {{ {body} }}", huge=np.float32(1e8)), cflags="-O0")
    assert result.notes == [f"'y' is {how}, which proves little; give real inputs with --inputs"]


def test_a_masked_score_does_not_excuse_the_others(monkeypatch):
    model = parse("g (float[3] x) => (y) { y = Add(x, mask) }", mask=np.float32([0, 0, -1e9]))
    assert aot.verify(model, cflags="-O0")
    plant_in_c(monkeypatch, "model_run_in", "output_0[0] += 1;")
    assert not aot.verify(model, cflags="-O0")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"atol": float("nan")}, "atol is nan"),
        ({"seed": -1}, "seed is -1"),
        ({"link": "f.c"}, r"as in \['f.c'\]"),
        ({"states": {"y": "x"}}, "no output to compare"),
        ({"inputs": {"x": [1.5, 2]}}, "numbers that int32 cannot hold"),
    ],
)
def test_a_request_that_could_check_nothing_or_something_else_is_refused(options, message):
    with pytest.raises(aot.CompileError, match=message):
        aot.verify(parse("g (int32[2] x) => (y) { y = Neg(x) }"), **options)


def zeroing(step):
    return f"-O0 '-DMODEL_STEP_HOOK(s,o,n)=(s=={step}?(void)memset((void*)(o),0,n):(void)0)'"


SATURATED = parse(
    "g (float[1, 4] x) => (y) { [hidden] a = MatMul(x, w) b = Softmax(a) c = Add(b, far) y = Softmax(c) }",
    w=random(4, 4),
    far=np.float32([200, 0, 0, 0]),
)


def test_a_step_that_the_outputs_hide_is_caught_and_no_stage_is_blamed_for_a_hook():
    result = aot.verify(SATURATED, cflags=zeroing(0))
    assert result.outputs[0].max_error == 0
    assert (result.fault.stage, result.fault.step, result.fault.node) == ("run", 0, "MatMul 'hidden'")
    assert "right without --cflags" in terminal.verification(result)


def test_stored_outputs_are_judged_alone(tmp_path):
    folder = tmp_path / "test_data_set_0"
    folder.mkdir()
    onnx.save_tensor(numpy_helper.from_array(random(1, 4)), folder / "input_0.pb")
    onnx.save_tensor(numpy_helper.from_array(np.float32([[1, 0, 0, 0]])), folder / "output_0.pb")
    assert aot.verify(SATURATED, inputs=folder, against="stored", cflags=zeroing(0))
    onnx.save_tensor(numpy_helper.from_array(np.float32([[0, 1, 0, 0]])), folder / "output_0.pb")
    assert aot.verify(SATURATED, inputs=folder, against="stored", cflags="-O0").fault.stage == "import"


def test_large_values_do_not_hide_a_wrong_pass_among_small_ones(monkeypatch):
    model = parse("g (float[4] x) => (y) { s = Softmax(x) y = Add(s, mask) }", mask=np.float32([0, 0, -1e4, -1e4]))
    plant_pass(monkeypatch, lambda node, uses: ops.scalar("sigmoid", node.inputs[0]) if node.op == "softmax" else None)
    assert aot.verify(model, cflags="-O0").fault.stage == "pass"


def test_a_branch_that_only_loud_inputs_take_is_exercised():
    text = """g (float[4] x) => (y) {
        top = ReduceMax<keepdims = 0>(x)  loud = Greater(top, limit)
        y = If(loud) <then_branch = t () => (a) { [rare] a = Softmax(x) }, else_branch = e () => (b) { b = Neg(x) }>
    }"""
    model = parse(text, limit=np.float32(20))
    steps = aot.compile(model).report()["steps"]
    rare = next(number for number, step in enumerate(steps) if step["nodes"] == ["Softmax 'rare'"])
    assert aot.verify(model, cflags=zeroing(rare)).fault.step == rare
    quiet = aot.verify(model, cflags="-O0", inputs={"x": random(4)})
    assert rare in quiet.idle_steps
    assert "no sample exercises" in terminal.verification(quiet)


IMAGE = parse("g (float[4000, 32] x) => (y) { p = MatMul(x, w) y = Cast<to = 6>(p) }", w=random(32, 16) * 300)


@pytest.mark.parametrize("against", ["reference", "onnxruntime"])
def test_a_float_on_the_edge_of_a_cast_may_go_either_way(against):
    result = aot.verify(IMAGE, samples=1, against=against, cflags="-O1 -march=native -ffp-contract=fast")
    assert result.passed
    assert against == "onnxruntime" or (result.outputs[0].max_error, result.outputs[0].excused > 0) == (1, True)


def test_one_off_fails_away_from_an_edge_and_a_tolerance_that_is_given_binds(monkeypatch):
    assert "too tight" in aot.verify(IMAGE, samples=1, atol=0, cflags="-O0").fault.detail
    plant_in_c(monkeypatch, "matmul", "y[5] += 1;")
    assert aot.verify(IMAGE, samples=1, cflags="-O0").fault.stage == "kernel"


def test_outputs_are_shown_as_the_user_would_see_them():
    result = aot.verify(QUANTIZED, against="onnxruntime", cflags="-O0")
    assert (result.passed, result.outputs[0].max_error, result.outputs[0].wrong) == (True, 4, 0)
    assert "acceptable: a layer may round a tie" in terminal.verification(result)


def test_a_shortcut_of_onnxruntime_is_not_blamed_on_the_code():
    constants = {"w": random(8, 2, 16, dtype=np.uint8) * 23, "scales": np.abs(random(16))}
    attributes = {"K": 64, "N": 8, "bits": 4, "block_size": 32, "accuracy_level": 4}
    model = single("MatMulNBits", {"x": random(4, 64)}, constants, opset=1, domain="com.microsoft", **attributes)
    result = aot.verify(model, against="onnxruntime", cflags="-O0")
    assert result.passed
    assert not result.outputs[0].excused or "accuracy_level" in result.excuse


def test_a_pass_that_cannot_be_disabled_is_named_without_that_advice(monkeypatch):
    plant_pass(monkeypatch, lambda node, uses: node.inputs[0] if node.op == "softmax" else None)
    assert "--disable-pass careless" in aot.verify(CHAIN, cflags="-O0").fault.detail
    monkeypatch.setitem(pipeline.NEEDED, "careless", "it is")
    fault = aot.verify(CHAIN, cflags="-O0").fault
    assert (fault.name, "--disable-pass" in fault.detail) == ("careless", False)


def test_a_hang_ends_at_the_time_limit():
    fault = aot.verify(CHAIN, timeout=1, cflags="-O0 '-DMODEL_STEP_HOOK(s,o,n)=for(;;)'").fault
    assert "did not return within 1 s" in fault.detail


def test_a_runtime_that_rounds_to_float16_between_nodes_is_allowed_for(monkeypatch):
    text = """g (float[8, 16] x) => (y) {
        h = Cast<to = 10>(x)  a = MatMul(h, w)  b = Add(a, far)  c = Sub(b, far)  d = Softmax(c)  y = Cast<to = 1>(d)
    }"""
    model = parse(text, w=random(16, 16, dtype=np.float16), far=np.float16(64))
    rounded = Oracle.answer

    def answer(self, sample, states):
        x = sample.inputs["x"].astype(np.float16)
        powers = np.exp((x @ random(16, 16, dtype=np.float16) + np.float16(64) - np.float16(64)).astype(np.float32))
        return replace(rounded(self, sample, states), outputs=[powers / powers.sum(-1, keepdims=True)])

    monkeypatch.setitem(ORACLES, "stored", type("Halves", (Oracle,), {"answer": answer}))
    result = aot.verify(model, against="stored", cflags="-O0")
    assert (result.passed, "16 bits" in result.excuse) == (True, True)
    monkeypatch.setitem(OPERATORS, ("", "Softmax"), Operator(lambda node, x: ops.scalar("sigmoid", x), ""))
    assert not aot.verify(model, against="stored", cflags="-O0")


def test_a_tie_in_a_loop_may_move_the_layer_after_it_by_several_steps():
    text = """g (int8[2, 8] x) => (y) {
        rows = Scan(x) <num_scan_inputs = 1, body = b (int8[8] row) => (out) {
            f = DequantizeLinear(row, tenth, zero)  q = QuantizeLinear(f, fifth, zero)
            out = DequantizeLinear(q, fifth, zero)
        }>
        y = QuantizeLinear(rows, fine, zero)
    }"""
    scales = {"tenth": np.float32(0.1), "fifth": np.float32(0.2), "fine": np.float32(0.05)}
    model = parse(text, zero=np.int8(0), **scales)
    result = aot.verify(model, inputs={"x": np.arange(16, dtype=np.int8).reshape(2, 8)}, cflags="-O0")
    assert (result.passed, result.quantized_layers[0].steps) == (True, 4)
