import pytest

import aot
from aot.emit import default_name
from aot.options import Memory
from tests.emit.c_programs import STRICT, affine, run_main, tool, write
from tests.models import parse, random

AWKWARD = ["*/ int broken = ; /*", 'a"b\\', "line\n#error", "what??/", "nul\0l", "größe \u202e", "{{ 1 }}", "x" * 5000]


def renamed(x, y, inner="t"):
    model = parse("g (float[3] x) => (float[3] y) { t = Mul(x, w) y = Softmax(t) }", w=random(3))
    names = {"x": x, "y": y, "t": inner, "w": inner + "w"}
    for node in model.graph.node:
        node.name = inner + node.op_type
        node.input[:], node.output[:] = ([names[name] for name in group] for group in (node.input, node.output))
    for value in (*model.graph.input, *model.graph.output, *model.graph.initializer):
        value.name = names[value.name]
    return model


@pytest.mark.parametrize(("stem", "name"), [("kws", "kws"), ("my-net.v2", "my_net_v2"), ("3d", "model_3d"), ("é", "_")])
def test_default_names(stem, name):
    assert default_name(stem) == name


@pytest.mark.parametrize("name", AWKWARD, ids=range(len(AWKWARD)))
def test_names_from_a_model_stay_text(tmp_path, name):
    write(tmp_path, renamed(name[:1000], "y" + name[:1000], name + "t"))
    show = 'for (size_t i = 0; i + 1 < sizeof name; i++) printf("%02x", (unsigned char)name[i]);'
    printed = run_main(tmp_path, f"const char name[] = MODEL_INPUT_0_NAME; {show}")
    assert bytes.fromhex(printed).decode() == name[:1000]


def test_plain_names_reach_the_prototypes():
    header = aot.compile(renamed("image", "scores")).header
    assert "int model_run_in(void *scratch, const float *image, float *scores);" in header


@pytest.mark.parametrize("names", [("class", "int"), ("scratch", "input_0"), ("size_t", "NULL"), ("linux", "errno")])
def test_names_that_mean_something_do_not(names):
    assert "int model_run(const float *input_0, float *output_0);" in aot.compile(renamed(*names)).header


def test_the_file_and_the_prefix_can_differ(tmp_path):
    write(tmp_path, affine(), "größe net.c", name="Net")
    tool(tmp_path, "cc", *STRICT, "-c", "größe net.c", "-o", "net.o")
    assert tool(tmp_path, "nm", "-gj", "--defined-only", "net.o").split() == ["Net_run", "Net_run_in", "Net_scratch"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "my-net"}, "not a C identifier"),
        ({"name": "net\n"}, "not a C identifier"),
        ({"name": ""}, "not a C identifier"),
        ({"weights_section": 'flash")'}, "not a section name"),
        ({"memories": [Memory("tcm", 99, "a b")]}, "not a section name"),
        ({"memories": [Memory("fast ram", 99)]}, "not a C identifier"),
        ({"memories": [Memory("tcm", 99), Memory("TCM", 99)]}, "given twice"),
        ({"weights_section": ".ram", "scratch_section": ".ram"}, "cannot share"),
        ({"weights_section": ".flash", "weights_blob": True}, "drop one"),
    ],
)
def test_bad_names_are_refused(options, message):
    with pytest.raises(aot.CompileError, match=message):
        aot.compile(affine(), **options)


def test_a_file_that_c_cannot_include_is_refused(tmp_path):
    with pytest.raises(aot.CompileError, match="cannot #include"):
        write(tmp_path, affine(), 'a"b.c')
    assert not list(tmp_path.iterdir())
