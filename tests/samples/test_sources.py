import io
import os

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import aot
from aot import CompileError
from aot.frontend import import_model
from aot.options import Options
from aot.samples import read_samples
from tests.models import parse, random


def imported(text, **consts):
    return import_model(parse(text), Options(consts=consts)), consts


def taking(type_):
    return imported(f"g ({type_} x) => (y) {{ y = Identity(x) }}")


ONE = taking("float[1, 3]")
TWO = imported("g (float[3] a, float k, float[3] b) => (y) { y = Sum(a, k, b) }", k=1)
A, B = random(3), random(3, seed=1)
ROWS = np.float32([[0.5, -1.25, 3], [2, 1000.5, -6]])
SAMPLES = [{"x": [row]} for row in ROWS.tolist()]


def read(model, *paths):
    return [{name: array.tolist() for name, array in sample.inputs.items()} for sample in read_samples(paths, *model)]


def saved(save, *arrays, **named):
    save(file := io.BytesIO(), *arrays, **named)
    return file.getvalue()


@pytest.mark.parametrize("shape", [(1, 3), (4, 3), (4, 1, 3)])
def test_a_leading_axis_holds_several_samples(tmp_path, shape):
    np.save(tmp_path / "x.npy", np.asfortranarray(x := random(*shape)))
    assert read(ONE, tmp_path / "x.npy") == [{"x": [row]} for row in x.reshape(-1, 3).tolist()]


def test_an_archive_goes_by_name_or_else_by_order(tmp_path):
    np.savez(tmp_path / "named.npz", b=B, k=1, a=A)
    np.savez_compressed(tmp_path / "bare.npz", A, B)
    assert read(TWO, tmp_path / "named.npz") == read(TWO, tmp_path / "bare.npz") == [{"a": A.tolist(), "b": B.tolist()}]


def test_test_data_sets_are_read_in_the_order_of_their_numbers(tmp_path):
    for number in (10, 2):
        (folder := tmp_path / f"test_data_set_{number}").mkdir()
        onnx.save_tensor(numpy_helper.from_array(np.full((1, 3), number, np.float32)), folder / "input_0.pb")
    assert read(ONE, tmp_path) == [{"x": [[2, 2, 2]]}, {"x": [[10, 10, 10]]}]
    assert read(ONE, tmp_path / "test_data_set_2") == read(ONE, tmp_path / "test_data_set_2/input_0.pb")


@pytest.mark.parametrize(
    ("model", "arrays", "message"),
    [
        (ONE, {"x": np.zeros((1, 3))}, r"must be f32\[1,3\], but is f64\[1,3\]"),
        (ONE, {"x": random(3, 1)}, r"but is f32\[3,1\]"),
        (ONE, {"x": random(0, 3)}, "is empty, and so holds no samples"),
        (ONE, {"x": np.array([{}])}, "of numbers"),
        (TWO, {"a": A}, r"takes the inputs \['a', 'b'\]"),
        (TWO, {"arr_0": A}, "save them by name"),
        (TWO, {"a": A, "b": random(2, 3)}, "different numbers of samples"),
        (TWO, {"a": A, "b": B, "k": 2}, "'k' is 2, but --const fixes it"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(tmp_path, model, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(CompileError, match=f"bad.npz.*{message}"):
        read(model, tmp_path / "bad.npz")


def test_further_arrays_of_an_archive_are_left_out_unread(tmp_path):
    labels = np.array(["cat", None])
    np.savez(tmp_path / "named.npz", labels=labels, x=ROWS)
    np.savez(tmp_path / "bare.npz", ROWS, labels)
    np.savez(tmp_path / "mixed.npz", ROWS, labels=labels)
    assert read(ONE, *tmp_path.iterdir()) == SAMPLES * 3


def test_files_of_any_kinds_are_read_in_the_order_given(tmp_path):
    np.save(tmp_path / "c.npy", ROWS[1])
    ROWS.tofile(tmp_path / "b.BIN")
    np.savetxt(tmp_path / "a.csv", ROWS[:1], delimiter=",", header="u,v,w")
    (tmp_path / "numpy.bin").write_bytes(saved(np.save, ROWS))
    sources = [tmp_path / "c.npy", {"x": ROWS[:1]}, *(tmp_path / name for name in ("b.BIN", "a.csv", "numpy.bin"))]
    assert read(ONE, *sources) == [SAMPLES[k] for k in (1, 0, 0, 1, 0, 0, 1)]


def test_a_folder_is_read_in_the_order_of_its_numbers_and_a_file_at_a_time(tmp_path):
    np.save(tmp_path / "frame2.npy", ROWS[:1])
    np.save(tmp_path / "frame10.npy", ROWS[1:])
    (tmp_path / "._frame2.npy").write_text("what macOS adds")
    (tmp_path / "README.txt").write_text("two frames")
    assert read(ONE, tmp_path) == SAMPLES
    (tmp_path / "frame10.npy").write_text("spoilt")
    assert next(read_samples([tmp_path], *ONE)).inputs["x"].tolist() == ROWS[:1].tolist()


def test_a_file_for_each_input_goes_by_name_or_else_by_order(tmp_path):
    np.save(tmp_path / "a.npy", ROWS)
    (-ROWS).tofile(tmp_path / "b.bin")
    np.save(tmp_path / "second.npy", -ROWS)
    np.savetxt(tmp_path / "first.csv", ROWS, delimiter=",")
    expected = [{"a": row.tolist(), "b": (-row).tolist()} for row in ROWS]
    assert read(TWO, tmp_path / "b.bin", tmp_path / "a.npy") == expected
    assert read(TWO, tmp_path / "first.csv", tmp_path / "second.npy") == expected
    assert read(TWO, tmp_path) == expected
    for names in (["a.npy"], ["second.npy", "a.npy"]):
        with pytest.raises(CompileError, match="name each file after its input"):
            read(TWO, *(tmp_path / name for name in names))


@pytest.mark.parametrize(
    "text",
    [
        "0.5,-1.25,3\n2,1000.5,-6",
        "\ufeff0.5,-1.25,3\r\n2,1000.5,-6\r\n",
        '"0.5","-1.25","3"\r"2","1000.5","-6"\r',
        "# u,v,w\n5e-1, -1.25, 3.0,\n  \n2, 1000.5, -6,\n,,,\n",
    ],
)
def test_csv_is_read_as_programs_save_it(tmp_path, text):
    (tmp_path / "x.csv").write_bytes(text.encode())
    assert read(ONE, tmp_path / "x.csv") == SAMPLES


@pytest.mark.parametrize("type_", ["uint8", "int64", "bool", "float16", "bfloat16"])
def test_text_and_raw_bytes_take_the_type_of_the_input(tmp_path, type_):
    model = taking(f"{type_}[2]")
    (tmp_path / "x.csv").write_text("1.0,0\n")
    np.array([1, 0], model[0].inputs[0].type.dtype).tofile(tmp_path / "x.raw")
    assert read(model, tmp_path) == [{"x": [1, 0]}] * 2


@pytest.mark.parametrize(
    ("type_", "name", "content", "message"),
    [
        ("float[3]", "x.npy", b"", "is empty"),
        ("float[3]", "x.npy", b"1,2,3\n", "numpy.savez did not write this"),
        ("float[3]", "x.npy", saved(np.save, ROWS)[:-1], "cut short"),
        ("float[3]", "x.npy", b"\x93NUMPY\x01\x00\x04\x00{'a'", "damaged"),
        ("float[3]", "x.npy", saved(np.save, {"x": ROWS}), "Python objects"),
        ("float[3]", "x.npy", saved(np.save, ["a", "b", "c"]), "must be f32"),
        ("float[3]", "x.npz", saved(np.savez, x=ROWS)[:-30], "cut short"),
        ("float[3]", "x.npz", saved(np.savez, images=ROWS), r"but was given \['images'\]"),
        ("float[3]", "x.pb", b"1,2,3\n", "not an ONNX tensor"),
        ("float[3]", "x.pb", numpy_helper.from_array(A, "y").SerializeToString(), "is named 'y'"),
        ("float[3]", "x.png", b"\x89PNG", "samples are read from .npy"),
        ("float[3]", "x.bin", bytes(13), "13 bytes.* takes 12"),
        ("bool[3]", "x.bin", b"\0\1\2", "0 or 1"),
        ("float[3]", "x.csv", b"u,v,w\n1,2,3", "line 1: .*'u' to a number in column 1; .*header"),
        ("float[3]", "x.csv", b"1,2,3\n\n#N/A,2,3", "line 3: .*'#N/A'"),
        ("float[3]", "x.csv", b"1,,3", "'' to a number in column 2"),
        ("float[3]", "x.csv", b"1,5;2;3,5", "'5;2;3'.*decimal point and commas"),
        ("float[3]", "x.csv", b"1,2,3\n7,1,2,3", "line 2 has 4 numbers"),
        ("float[3]", "x.csv", b"# nothing\n", "no row"),
        ("float[3]", "x.csv", "1,2,3".encode("utf-16"), "not UTF-8"),
        ("float[3]", "x.csv", b"1,2,1e50", r"cannot hold 1e\+50"),
        ("uint8[3]", "x.csv", b"1,2,256", "cannot hold 256"),
        ("int64[3]", "x.csv", b"1,2,0.5", "cannot hold 0.5"),
        ("int64[3]", "x.csv", b"1,2,9007199254740993", "not read exactly"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_cause(tmp_path, type_, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CompileError, match=f"{name}: .*{message}"):
        read(taking(type_), tmp_path / name)


def test_an_empty_folder_a_missing_file_and_a_pipe_are_refused(tmp_path):
    with pytest.raises(CompileError, match="has no test_data_set_0"):
        read(ONE, tmp_path)
    with pytest.raises(CompileError, match="No such file"):
        read(ONE, tmp_path / "absent.npy")
    os.mkfifo(tmp_path / "pipe.csv")
    with pytest.raises(CompileError, match="from a pipe"):
        read(ONE, tmp_path / "pipe.csv")


TWO_OUTPUTS = parse("g (float[N, 3] x) => (y, sum) { y = Neg(x) sum = ReduceSum<keepdims = 0>(x) }")


def save_set(folder, y, total):
    for name, array in {"input_0": ROWS, "output_0": y, "output_1": total}.items():
        onnx.save_tensor(numpy_helper.from_array(array), folder / f"{name}.pb")


def test_each_sample_of_a_test_data_set_is_held_to_its_own_outputs(tmp_path):
    save_set(tmp_path, -ROWS, ROWS.sum(1))
    result = aot.verify(TWO_OUTPUTS, inputs=tmp_path, against="stored")
    assert (result.passed, result.samples) == (True, 2)
    save_set(tmp_path, -ROWS[[0, 0]], ROWS.sum(1))
    assert not aot.verify(TWO_OUTPUTS, inputs=tmp_path, against="stored")


def test_outputs_that_are_not_by_sample_matter_only_as_the_oracle(tmp_path):
    save_set(tmp_path, -ROWS, np.array(ROWS.sum()))
    assert aot.verify(TWO_OUTPUTS, inputs=tmp_path)
    with pytest.raises(CompileError, match=r"hold 2 samples, but the output 'sum' is \[\]"):
        aot.verify(TWO_OUTPUTS, inputs=tmp_path, against="stored")
