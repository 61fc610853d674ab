import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import aot
from tests.models import parse

DOUBLE = parse("g (float[3] x) => (twice, negated) { twice = Add(x, x) negated = Neg(x) }")
X = np.array([1, 2, 3], np.float32)


@pytest.fixture(scope="module")
def run():
    return aot.compile(DOUBLE).load()


def test_outputs_come_by_name_in_graph_order_and_are_the_callers_to_keep(run):
    first = run({"x": X})
    run({"x": -X})
    assert [(name, array.tolist()) for name, array in first.items()] == [
        ("twice", [2, 4, 6]),
        ("negated", [-1, -2, -3]),
    ]


@pytest.mark.parametrize("x", [[1, 2, 3], X.astype(">f4"), np.repeat(X, 2)[::2]], ids=["list", "big-endian", "strided"])
def test_the_same_values_in_another_form_give_the_same_answer(run, x):
    assert run({"x": x})["twice"].tolist() == [2, 4, 6]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"x": X.astype(np.float64)}, r"must be f32\[3\], but is f64\[3\]; convert it"),
        ({"x": X[:2]}, r"must be f32\[3\], but is f32\[2\]; reshape it"),
        ({"x": ["a", "b", "c"]}, "is not an array of float32"),
        ({"z": X}, r"takes the inputs \['x'\], but was given \['z'\]"),
        (X, "must be a dict"),
    ],
)
def test_wrong_inputs_are_refused(run, inputs, message):
    with pytest.raises(aot.CompileError, match=message):
        run(inputs)


def test_threads_can_share_a_loaded_model(run):
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda k: run({"x": X * k})["twice"][0], range(200)))
    assert answers == [2 * k for k in range(200)]


def test_symbols_take_the_stem_of_the_file_unless_named(tmp_path):
    assert aot.compile(DOUBLE).write(tmp_path / "2-way.c") == [tmp_path / "2-way.c", tmp_path / "2-way.h"]
    assert "int model_2_way_run(" in (tmp_path / "2-way.h").read_text()
    aot.compile(DOUBLE, name="net").write(tmp_path / "other.c")
    assert "int net_run(" in (tmp_path / "other.h").read_text()
    assert '#include "other.h"' in (tmp_path / "other.c").read_text()


def test_reports_and_a_depfile_are_written_with_the_c(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(DOUBLE, "net.onnx")
    aot.compile("net.onnx").write("net.c", report=["net.json"], depfile="net.d")
    assert json.loads((tmp_path / "net.json").read_text())["io_bytes"] == 36
    assert (tmp_path / "net.d").read_text() == f"net.c: {tmp_path / 'net.onnx'}\n"
    with pytest.raises(aot.CompileError, match="must be given as a path"):
        aot.compile(DOUBLE).write("net.c", depfile="net.d")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shape": {}}, "no option 'shape'"),
        ({"optimize": "size"}, "speed, ram or flash"),
        ({"threads": 0}, "threads"),
        ({"max_ram": "48K"}, "max_ram is '48K', and must be a whole number"),
        ({"outputs": "twice"}, r"as in \['twice'\]"),
        ({"shapes": [3]}, "shapes must be a dict"),
        ({"shapes": {"x": 3}}, "shapes must be a dict of lists"),
        ({"pixels": {"x": (0, 1)}}, r"dict of aot\.Pixels"),
        ({"pixels": {"x": aot.Pixels(128, 0.5)}}, "a mean and a scale are lists"),
        ({"memories": [("sram", 1024)]}, r"list of aot\.Memory"),
        ({"target": None}, "target is None, and must be text"),
        ({"target": "z80"}, "unknown target"),
        ({"disable_passes": ["magic"]}, "no pass 'magic'"),
    ],
)
def test_a_wrong_option_is_a_compile_error(options, message):
    with pytest.raises(aot.CompileError, match=message):
        aot.compile(DOUBLE, **options)


def test_the_models_own_weights_are_never_overwritten(tmp_path):
    model = parse("g (float[400] x) => (y) { y = Mul(x, w) }", w=np.arange(400, dtype=np.float32))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="net.bin")
    with pytest.raises(aot.CompileError, match=r"net\.bin would overwrite the model"):
        aot.compile(tmp_path / "net.onnx", weights_blob=True).write(tmp_path / "net.c")
    assert (tmp_path / "net.bin").read_bytes() == np.arange(400, dtype=np.float32).tobytes()


def test_a_model_that_is_neither_path_nor_proto_is_refused():
    with pytest.raises(aot.CompileError, match=r"a path or an onnx\.ModelProto, not bytes"):
        aot.compile(DOUBLE.SerializeToString())


@pytest.mark.filterwarnings("error")
def test_numpy_does_not_warn_of_numbers_that_are_not_finite(tmp_path):
    model = parse("""g (float[1,2] x) => (y) <float[2,2] w = {inf, 1, 3e38, nan}, float[2] s = {0, 3e38}>
        { product = MatMul(x, w) y = Mul(product, s) }""")
    inputs = {"x": [[1e300, 0]]}
    compiled = aot.compile(model, self_test=True)
    compiled.write(tmp_path / "net.c")
    assert np.isnan(compiled.load()(inputs)["y"]).all()
    assert aot.verify(model, inputs=inputs).passed
