"""Faults are planted in each stage, and `verify` must find them."""

import re
from dataclasses import replace

import numpy as np
import pytest

import aot
from aot import compiler, ops
from aot.frontend.onnx.registry import OPERATORS, Operator
from aot.passes import pipeline
from aot.passes.rewrite import rewrite
from aot.report import terminal
from tests.models import parse, random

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
    emit = compiler.emit

    def faulty(plan, options, name, stem):
        sources = emit(plan, options, name, stem)
        pattern = rf"^(\w[^\n;]* (?:aot_)?{function}\w*\([^;{{]*\{{.*?\n)((?:    return 0;\n)?\}})"
        source = re.sub(pattern, rf"\1{statement}\n\2", sources.source, flags=re.MULTILINE | re.DOTALL)
        return replace(sources, files={**sources.files, f"{stem}.c": [source.encode()]})

    monkeypatch.setattr(compiler, "emit", faulty)


def plant_pass(monkeypatch, rule):
    def careless(graph):
        return rewrite(graph, rule)

    passes = pipeline.pipeline
    monkeypatch.setattr(pipeline, "pipeline", lambda goal: [careless, *passes(goal)])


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
    plan_memory = compiler.plan_memory

    def overlapping(program, options):
        plan = plan_memory(program, options)
        slots = {buffer: replace(slot, offset=0) for buffer, slot in plan.slots.items()}
        return plan if options.debug_memory else replace(plan, slots=slots)

    monkeypatch.setattr(compiler, "plan_memory", overlapping)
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
