"""Each verb and option, through the installed command."""

import json
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import aot
from tests.command import BEEP, DIGITS, DIGITS_INT8, aotc
from tests.models import parse, random

slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compiled(model, options):
    """The header, the source and the report."""
    aotc(model, "-o", "m.c", "--report", "m.json", *options.split())
    return Path("m.h").read_text(), Path("m.c").read_text(), json.loads(Path("m.json").read_text())


def verified(model, options):
    result = json.loads(aotc("verify", model, "--json", *options.split()).stdout)
    assert result["passed"]
    assert result["outputs"][0]["elements"]
    return result


def test_the_summary_and_the_files():
    Path("größe 1.ONNX").write_bytes(DIGITS.read_bytes())
    said = aotc("größe 1.ONNX", "-o", "new folder/8-bit.c", "--depfile", "d").stdout
    scratch = int(re.search(r"MODEL_8_BIT_SCRATCH_SIZE +(\d+)", Path("new folder/8-bit.h").read_text())[1])
    assert f"{scratch:,} bytes of scratch" in said
    assert "127,488 multiply-adds" in said  # 9,216 + 9,216 + 32,768 + 73,728 + 2,560
    assert Path("d").read_text() == f"new\\ folder/8-bit.c: {Path.cwd()}/größe\\ 1.ONNX\n"


@slow
def test_two_runs_write_the_same_bytes():
    for seed in "12":
        words = ["-o", f"{seed}/m.c", "--report", f"{seed}/m.html", "--target", "cortex-m4", "--quiet"]
        assert aotc(DIGITS_INT8, *words, env={"PYTHONHASHSEED": seed}).stdout == ""
    for file in ("m.c", "m.h", "m.html"):
        assert Path("1", file).read_bytes() == Path("2", file).read_bytes()


def test_options_that_fix_the_model():
    text = """g (float[N, 2] a, float[H, W] b, float k, bool go) => (y, z) {
        s = Add(a, b)
        y = Mul(s, k)
        last = Loop("", go, y) <body = b (int64 i, bool c, float[3, 2] v) => (more, next) {
            next = Add(v, v)
            top = ReduceMax<keepdims = 0>(next)
            more = Less(top, k)
        }>
        z = Neg(last)
    }"""
    onnx.save(parse(text), "open.onnx")
    options = "--dim N=3 --shape b=1,2 --const k=2.5 --max-iterations 50 --outputs last --name net"
    header, _, _ = compiled("open.onnx", options)
    assert "int net_run(const float *a, const float *b, const uint8_t *go, float *last);" in header.replace(
        "bool", "uint8_t"
    )
    assert re.search(r"NET_OUTPUT_0_SHAPE +\{3, 2\}", header)


@slow
def test_options_that_change_the_interface():
    options = "--pixels image=0:1/16 --channels-last image --io-in-scratch --weights-blob --self-test --threads 2"
    header, _, report = compiled(DIGITS, options)
    assert (report["inputs"][0]["type"], report["inputs"][0]["shape"], report["io_bytes"]) == ("uint8", [1, 8, 8, 1], 0)
    assert all(text in header for text in ("M_INPUT_0_OFFSET", "m_self_test(", "-fopenmp"))
    assert Path("m.bin").stat().st_size == report["weight_bytes"]


@slow
def test_the_summary_says_what_runs_in_float():
    assert re.search("in float .*QuantizeLinear 'image", aotc(DIGITS_INT8, "-o", "m.c").stdout)
    assert "every node runs in integers" in aotc(DIGITS_INT8, "-o", "m.c", "--quantized-io").stdout


@slow
def test_options_for_debugging():
    done = aotc("report", DIGITS, "--disable-pass", "fuse_epilogues", "--dump-after", "import", "--time-passes")
    assert done.stderr.count("// after") == 1
    assert re.search(r"// after import\ngraph\(%0: f32\[1,1,8,8\]\)", done.stderr)
    assert re.search(r"^sink_transposes +[\d.]+$", done.stderr, re.MULTILINE)
    assert "fuse_epilogues" not in done.stdout + done.stderr
    assert re.search(r"^ +0 +conv3x3\w+ +9,216 ", done.stdout, re.MULTILINE)


@slow
def test_verify_follows_a_stream():
    result = verified(BEEP, "--state next_state=state --samples 100 --against onnxruntime --per-layer --seed 7")
    assert (result["version"], result["samples"], result["outputs"][0]["elements"]) == (1, 100, 100)
    assert any("GRU" in layer["name"] and layer["cosine"] > 0.9999 for layer in result["layers"])


def test_ops():
    assert re.search(r"^Conv +ai\.onnx", aotc("ops").stdout, re.MULTILINE)


def test_one_line_answers():
    assert re.fullmatch(r"aotc \d+\.\d+\.\d+\n", aotc("--version").stdout)
    assert Path(aotc("--cmake-dir").stdout.strip(), "aotc-config.cmake").exists()
    assert aotc("--target-flags", "x86-64-v3").stdout == "-march=x86-64-v3\n"


@slow
@pytest.mark.parametrize(
    "options",
    [
        "--pixels image=2:1/255 --channels-last image --against onnxruntime",
        "--io-in-scratch --optimize ram --debug-memory poison --sanitize",
        "--optimize flash --weights-blob --self-test --debug-memory no-reuse",
        "--threads 2 --target native --cc clang --rtol 1e-4 --atol 1e-5",
        "--target cortex-m4 --memory tcm=6K:.tcm --memory sram=64K --stream-weights 2K --max-transfer 256",
        "--target cortex-m4 --weights-section .weights --scratch-section .scratch",
    ],
)
def test_options_keep_the_answers_right(options):
    verified(DIGITS, options)


@slow
def test_options_for_memory():
    limit = aot.compile(DIGITS).report()["scratch_bytes"] - 1
    assert compiled(DIGITS, f"--max-ram {limit}")[2]["scratch_bytes"] <= limit
    assert "--max-flash" in aotc(BEEP, "-o", "m.c", "--max-flash", "1K", status=1).stderr
    _, source, report = compiled(
        DIGITS, "--memory tcm=6K:.tcm --memory sram=64K --stream-weights 2K --weights-section .w"
    )
    assert [memory["name"] for memory in report["memories"]] == ["tcm", "sram"]
    assert all(text in source for text in ('".tcm"', '".w"', "M_COPY_START"))
    assert '".s"' in compiled(BEEP, "--scratch-section .s")[1]


@slow
def test_verify_shows_what_quantisation_lost():
    result = verified(DIGITS_INT8, f"--float-model {DIGITS} --quantized-io --against onnxruntime")
    assert result["bit_exact"]
    assert len(result["quantized_layers"]) >= 6
    assert len(result["float_layers"]) >= 6
    assert all(0.9 < layer["cosine"] < 1 and layer["max_error"] > 0 for layer in result["float_layers"][:6])


@slow
def test_a_custom_operator_is_linked_and_held_to_stored_outputs():
    onnx.save(parse("g (float[4] x) => (y) { y = my.Triple(x) }", domains={"my": 1}), "custom.onnx")
    Path("set").mkdir()
    for file, array in {"input_0.pb": random(4), "output_0.pb": 3 * random(4)}.items():
        onnx.save_tensor(numpy_helper.from_array(array), Path("set", file))
    Path("op.c").write_text(
        "int triple(const float *x, float *y) { for (int k = 0; k < 4; k++) y[k] = BY * x[k]; return 0; }"
    )
    options = "--custom-op Triple=triple:float32[4] --inputs set --against stored"
    assert "--link" in aotc("verify", "custom.onnx", *options.split(), status=1).stderr
    verified("custom.onnx", f"{options} --link op.c --cflags=-DBY=3")
    said = aotc("verify", "custom.onnx", *options.split(), "--link", "op.c", "--cflags=-DBY=2", status=1).stdout
    assert "4 of 4" in said
    assert "FAILED" in said


@slow
def test_bench_and_a_measured_report():
    np.save("image.npy", random(1, 1, 8, 8))
    assert re.search(r"latency +[\d.,]+ microseconds", aotc("bench", DIGITS, "--inputs", "image.npy").stdout)
    assert "latency" in aotc("report", DIGITS, "--measure").stdout
    aotc("report", DIGITS_INT8, "--target", "cortex-m4", "--flash", "3", "--stack", "-o", "r.json", "-o", "r.html")
    report = json.loads(Path("r.json").read_text())
    assert len(report["measured"]["steps"]) == len(report["steps"])
    assert f"{report['measured']['total']:,} instructions" in Path("r.html").read_text()
    cycles = report["measured"]["modelled_cycles"]
    assert sum(cycles["steps"]) == pytest.approx(cycles["total"], rel=0.02)
    assert f"{cycles['waiting']:,} of them wait for flash with 3 wait states" in Path("r.html").read_text()
    assert f"at most {report['stack']['size']:,} bytes" in Path("r.html").read_text()
