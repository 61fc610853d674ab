"""Commands as users of the first release wrote them. Add to this folder, and change nothing that is in it."""

import json

import numpy as np
import onnx
import pytest

from tests.command import BEEP, DIGITS, DIGITS_INT8, aotc
from tests.promises.models import HALVE, HALVE_C, counting, halving, scaled

pytestmark = pytest.mark.slow

TARGETS = """generic native x86-64-v3 x86-64-v4 x86-64-v4+vnni armv8-a armv8-a+dotprod rv32imc cortex-m0 cortex-m0plus
    cortex-m3 cortex-m4 cortex-m4+nofp cortex-m7 cortex-m33 cortex-m55 cortex-m85"""
PASSES = """rewrite_quantization recognize_log_softmax eliminate_convert propagate_constant simplify_control_flow
    simplify_reshapes eliminate_identity eliminate_common_subexpressions recognize_normalizations recognize_activations
    simplify_algebra hoist_invariants simplify_concats eliminate_unread eliminate_pad rewrite_pooling
    simplify_convolutions sink_transposes absorb_transposes fold_scales fuse_maps fuse_epilogues
    eliminate_constant_channels merge_siblings merge_loops hoist_transposes"""

PORT = {"name": str, "type": str, "shape": list, "bounded": bool, "scale": float, "zero_point": int}
REPORT = {
    **dict.fromkeys(("version", "scratch_bytes", "state_bytes", "io_bytes", "weight_bytes", "macs", "peak_step"), int),
    **dict.fromkeys(("name", "target", "optimize"), str),
    **dict.fromkeys(("flags", "states", "float_nodes", "notes"), list),
    "inputs": [PORT],
    "outputs": [PORT],
    "memories": [{"name": str, "bytes": int, "section": str}],
    "steps": [{"kernel": str, "nodes": list, "macs": int, "weight_bytes": int, "live_bytes": int, "by_rows": bool}],
    "buffers": [{"name": str, "memory": int, "offset": int, "bytes": int, "first_step": int, "last_step": int}],
    "passes": [{"name": str, "nodes": int, "change": dict}],
    "measured": {
        **{"machine": str, "unit": str, "total": int, "fastest": int, "calls": int, "steps": [int], "stack": int},
        "footprint": {"flash": int, "code": int, "statics": int},
    },
    "stack": {"command": str, "size": int, "path": list, "library_calls": list},
}
COMPARISON = {"name": str, "elements": int, "wrong": int, "max_error": float, "rmse": float, "cosine": float}
VERDICT = {
    **{"version": int, "passed": bool, "target": str, "machine": str, "against": str, "samples": int, "notes": list},
    "outputs": [{**COMPARISON, "top1": float}],
    "layers": list,
    "float_outputs": [COMPARISON],
    "float_layers": [COMPARISON],
    "quantized_layers": [{"node": str, "steps": int, "share": float}],
    "bit_exact": bool,
    "fault": type(None),
}


def assert_holds(value, form):
    """A form is a type, a list of one form, or the forms of some keys."""
    if isinstance(form, dict):
        for key, inner in form.items():
            assert_holds(value[key], inner)
    elif isinstance(form, list):
        assert value
        for item in value:
            assert_holds(item, form[0])
    else:
        assert isinstance(value, form)


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (DIGITS, "--target native --threads 2 --optimize speed --name digits --self-test --time-passes --traceback"),
        (DIGITS, "--shape image=1,1,8,8 --channels-last image --pixels image=0:1/16 --debug-memory no-reuse"),
        (DIGITS, "--memory tcm=4K:.dtcm --memory sram=64K --stream-weights 2K --max-transfer 512 --weights-blob"),
        (DIGITS_INT8, "--target cortex-m4 --quantized-io --io-in-scratch --optimize ram --max-ram 3K --max-flash 1M"),
        (DIGITS_INT8, "--optimize flash --weights-section .qspi --scratch-section .bss.scratch --debug-memory poison"),
        (BEEP, "--state next_state=state --dump-after import --dump-after all"),
        (BEEP, " ".join(f"--disable-pass {name}" for name in PASSES.split())),
    ],
)
def test_the_flags_that_write_c(model, flags, tmp_path):
    files = ["-o", "m.c", "--report", "m.json", "--report", "m.html", "--depfile", "m.d", "--quiet"]
    assert aotc(model, *files, *flags.split(), cwd=tmp_path).stdout == ""
    assert {path.name for path in tmp_path.iterdir()} - {"m.bin"} == {"m.c", "m.h", "m.d", "m.json", "m.html"}


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (scaled, "--dim n=5 --const factor=[3] --outputs product --against onnxruntime --samples 2 --seed 7"),
        (scaled, "--shape x=1,4 --inputs x.npy --const factor=[3] --rtol 1e-4 --atol 1e-5 --per-layer --sanitize"),
        (counting, "--max-iterations 10 --const limit=4 --against reference --cc gcc --cflags=-O1"),
        (halving, f"--custom-op {HALVE} --link halve.c --against stored --inputs test_data_set_0"),
    ],
)
def test_the_flags_that_verify(model, flags, tmp_path):
    x = np.arange(4, dtype=np.float32)[None]
    onnx.save(model(), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", x)
    (tmp_path / "halve.c").write_text(HALVE_C)
    (tmp_path / "test_data_set_0").mkdir()
    for name, data in (("input_0.pb", x), ("output_0.pb", x / 2)):
        onnx.save_tensor(onnx.numpy_helper.from_array(data), tmp_path / "test_data_set_0" / name)
    assert json.loads(aotc("verify", "m.onnx", "--json", *flags.split(), cwd=tmp_path).stdout)["passed"] is True


def test_the_answers_of_one_line():
    for flags in (["--version"], ["--cmake-dir"], *(["--target-flags", target] for target in TARGETS.split())):
        assert aotc(*flags).stdout.count("\n") == 1
    assert "Conv" in aotc("ops").stdout.split()


def test_the_exit_statuses(tmp_path):
    aotc(tmp_path / "missing.onnx", "-o", tmp_path / "m.c", status=1)
    aotc(DIGITS, "--no-such-option", status=2)


def test_the_report_is_version_1():
    flags = ["--target", "cortex-m4", "--quantized-io", "--memory", "sram=64K:.sram", "--json"]
    report = json.loads(aotc("report", DIGITS_INT8, *flags, "--measure", "--stack").stdout)
    assert_holds(report, REPORT)
    assert (report["version"], report["measured"]["unit"]) == (1, "instructions")
    assert json.loads(aotc("bench", DIGITS_INT8, *flags).stdout)["measured"]["total"] == report["measured"]["total"]


def test_the_verdict_is_version_1():
    verdict = json.loads(aotc("verify", DIGITS_INT8, "--json", "--per-layer", "--float-model", DIGITS).stdout)
    assert_holds(verdict, VERDICT)
    assert verdict["version"] == 1

    damage = "--cflags='-DMODEL_STEP_HOOK(step, output, size)=memset((void *)(output), 64, size)'"
    verdict = json.loads(aotc("verify", DIGITS, "--json", damage, status=1).stdout)
    assert verdict["passed"] is False
    assert verdict["fault"].keys() >= {"stage", "name", "node", "detail"}
    assert verdict["fault"]["stage"] in ("import", "pass", "kernel", "memory", "run")
