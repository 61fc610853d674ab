import numpy as np

import aot
from aot.report.terminal import report, summary
from tests.budgets.networks import network
from tests.models import parse


def facts(model, target="cortex-m4", **options):
    return aot.compile(model, target=target, **options).report()


def test_each_layer_names_its_kernel_and_why_a_faster_one_is_not_legal():
    found = facts(network("resnet_int8"))
    selections = [step["selection"] for step in found["steps"] if step["macs"]]
    assert all(selection["estimated_cycles"] > 0 for selection in selections)
    assert "not winograd_i8_2x2_dsp: the window has a stride or a dilation" in report(found)


def test_a_float_model_is_told_to_quantise_on_a_microcontroller_alone():
    text = summary(facts(network("mlp_f32")))
    assert "100% of the estimated cycles are in float" in text
    assert "--quantize int8" in text
    assert facts(network("mlp_f32"), "x86-64-v3")["slow"] == []


def test_a_layer_on_the_general_kernel_is_named_with_the_cause():
    weights = {name: np.arange(size * 32, dtype=np.int32).reshape(32, size) for name, size in (("v", 4), ("w", 64))}
    model = parse("g (int32[8,32] x) => (small, large) { small = MatMul(x, v) large = MatMul(x, w) }", **weights)
    (part,) = facts(model)["slow"]
    assert (part["kind"], part["share"], part["reasons"]) == ("fallback", 1, ["none multiplies int32 by int32"])
    assert "large" in part["nodes"][0]


def test_only_generic_is_told_to_name_the_cpu():
    told = {name: "naming the CPU" in summary(facts(network("mlp_f32"), name)) for name in ("generic", "x86-64-v3")}
    assert told == {"generic": True, "x86-64-v3": False}
