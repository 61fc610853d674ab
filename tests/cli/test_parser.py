import math
import re
import sys
from pathlib import Path

import pytest

from aot import CustomOp, Memory, Pixels
from aot.cli.parser import VERBS, parse
from aot.options import Options
from aot.options.keywords import options_of
from aot.targets.timings import TYPICAL_FLASH, Flash
from tests.command import BEEP, ROOT, run

READINGS = [
    ("--name n --target cortex-m4+nofp", {"name": "n", "target": "cortex-m4+nofp"}),
    ("--optimize ram --threads 2 --self-test", {"optimize": "ram", "threads": 2, "self_test": True}),
    ("--shape a=b=1,3 --shape s= --shape t=[2x3]", {"shapes": {"a=b": (1, 3), "s": (), "t": (2, 3)}}),
    (
        "--dim N=4 --const k=[1,2.5] --max-iterations 9",
        {"dims": {"N": 4}, "consts": {"k": [1, 2.5]}, "max_iterations": 9},
    ),
    ("--outputs a,b --outputs c --state o=i", {"outputs": ["a,b", "c"], "states": {"o": "i"}}),
    (
        "--custom-op d.Op=f:float32[1,4]:int8[]",
        {"custom_ops": {"d.Op": CustomOp("f", (("float32", (1, 4)), ("int8", ())))}},
    ),
    ("--quantized-io --channels-last x", {"quantized_io": True, "channels_last": ["x"]}),
    ("--pixels x:0=1,2:1/4", {"pixels": {"x:0": Pixels((1, 2), (0.25,))}}),
    (
        "--io-in-scratch --max-ram 48K --max-flash 1.5MiB",
        {"io_in_scratch": True, "max_ram": 49152, "max_flash": 3 << 19},
    ),
    ("--memory a=0x100:.a --memory b=2kB", {"memories": [Memory("a", 256, ".a"), Memory("b", 2048)]}),
    ("--stream-weights 8k --max-transfer 512", {"stream_weights": 8192, "max_transfer": 512}),
    ("--weights-section .w --scratch-section .s", {"weights_section": ".w", "scratch_section": ".s"}),
    ("--weights-blob --debug-memory poison", {"weights_blob": True, "debug_memory": "poison"}),
    ("--disable-pass a --dump-after b", {"disable_passes": ["a"], "dump_after": ["b"]}),
    ("--time-passes", {"time_passes": True}),
]


@pytest.mark.parametrize(("words", "expected"), READINGS)
def test_options_are_read(words, expected):
    assert options_of(vars(parse(["m.onnx", "-o", "m.c", *words.split()]))) == Options(**expected)


def test_a_flash_is_typical_in_what_is_left_out():
    assert parse(["bench", "m.onnx", "--flash", "5"]).flash == TYPICAL_FLASH
    assert parse(["report", "m.onnx", "--flash", "2,16,4K"]).flash == Flash(2, 16, 4096, 256)


@pytest.mark.parametrize("text", ["512K", "1024", "-1", "5,0", "5,12", "5,8,4G", "5,8,1K,256,1", "5,"])
def test_a_flash_that_makes_no_sense_is_refused(text, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(["bench", "m.onnx", f"--flash={text}"])
    assert "as in 5,8,1K,256" in capsys.readouterr().err


def test_a_constant_may_be_nan():
    assert math.isnan(parse(["m.onnx", "-o", "m.c", "--const", "k=NaN"]).consts["k"])


@pytest.mark.parametrize(
    "words",
    [
        "m.onnx --inputs a b c",
        "m.onnx --inputs a --inputs b c",
        "--inputs a b c m.onnx",
        "--inputs a m.onnx --inputs b --inputs=c",
        "--inputs a b c --json m.onnx",
    ],
)
def test_inputs_take_several_paths_before_or_after_the_model(words):
    arguments = parse(["verify", *words.split()])
    assert (arguments.model, arguments.inputs) == (Path("m.onnx"), [Path("a"), Path("b"), Path("c")])


@pytest.mark.parametrize("words", ["verify", "bench --inputs a", "-o m.c"])
def test_the_model_is_required(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(words.split())
    assert "required: MODEL" in capsys.readouterr().err


@pytest.mark.parametrize(
    "words",
    [
        "--shape 1,3",
        "--shape x=-1",
        "--shape x=1 --shape x=2",
        "--const k=abc",
        "--max-ram lots",
        "--pixels x=1:1/0",
        "--pixels x=nan:1",
        "--custom-op Op=f",
        "--threads 0",
        "--optimize size",
        "--targ native",
    ],
)
def test_wrong_usage_names_the_option_and_exits_with_2(words, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(["m.onnx", "-o", "m.c", *words.split()])
    assert words.split()[0] in capsys.readouterr().err


def test_a_first_word_that_is_a_verb_is_the_verb():
    assert parse(["verify", "bench"]).verb == "verify"
    assert parse(["./verify", "-o", "m.c"]).verb == "compile"


def test_a_mistyped_verb_is_shown_the_verbs(capsys):
    with pytest.raises(SystemExit, match="2"):
        parse(["verfy", "m.onnx"])
    assert "verify, bench, report, ops" in capsys.readouterr().err


def options_in_help(capsys, *verb):
    with pytest.raises(SystemExit, match="0"):
        parse([*verb, "--help"])
    return re.findall(r"^  (--[\w-]+)", capsys.readouterr().out, re.MULTILINE)


def test_the_manual_has_every_option(capsys):
    manual = set(re.findall(r"`(--[\w-]+)", (ROOT / "docs/command-line.md").read_text()))
    assert manual == {option for verb in [[], *([verb] for verb in VERBS)] for option in options_in_help(capsys, *verb)}


def test_help_fits_two_screens_and_imports_nothing_heavy():
    done = run(sys.executable, "-X", "importtime", "-m", "aot", "--help", env={"COLUMNS": "80"})
    assert len(done.stdout.splitlines()) <= 80
    assert not re.search(r"\| +(numpy|onnx|jinja2|cffi)$", done.stderr, re.MULTILINE)


def test_writing_c_imports_no_harness(tmp_path):
    done = run(sys.executable, "-X", "importtime", "-m", "aot", BEEP, "-o", tmp_path / "m.c")
    assert "aot.compiler" in done.stderr
    assert not re.search(r"\| +(aot\.harness|cffi)$", done.stderr, re.MULTILINE)
