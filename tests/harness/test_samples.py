import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from aot import CompileError, reference
from aot.compiler import compile_model
from aot.harness.samples import samples_for
from aot.options import Options
from tests.models import parse, random

ONE = compile_model(parse("g (float[1, 3] x) => (y) { y = Neg(x) }"), Options())
TWO = compile_model(parse("g (float[3] a, float k, float[3] b) => (y) { y = Sum(a, k, b) }"), Options(consts={"k": 1}))
A, B = random(3), random(3, seed=1)


def read(compilation, path):
    samples = samples_for(compilation, [path], 0, 1)
    return [{name: array.tolist() for name, array in sample.inputs.items()} for sample in samples]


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
    ("compilation", "arrays", "message"),
    [
        (ONE, {"x": np.zeros((1, 3))}, r"must be f32\[1,3\], but is f64\[1,3\]"),
        (ONE, {"x": random(3, 1)}, r"but is f32\[3,1\]"),
        (ONE, {"x": random(0, 3)}, r"but is f32\[0,3\]"),
        (ONE, {"x": np.array([{}])}, "of numbers"),
        (TWO, {"a": A}, r"takes the inputs \['a', 'b'\]"),
        (TWO, {"arr_0": A}, "save them by name"),
        (TWO, {"a": A, "b": random(2, 3)}, "different numbers of samples"),
        (TWO, {"a": A, "b": B, "k": 2}, "'k' is 2, but --const fixes it"),
    ],
)
def test_arrays_that_do_not_fit_are_refused(tmp_path, compilation, arrays, message):
    np.savez(tmp_path / "bad.npz", **arrays)
    with pytest.raises(CompileError, match=f"bad.npz.*{message}"):
        read(compilation, tmp_path / "bad.npz")


@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.pb"])
@pytest.mark.parametrize("content", [b"", b"1,2,3\n", b"PK\x03\x04cut", b"\x93NUMPY\x01\x00\x04\x00{'a'"])
def test_a_damaged_file_is_refused(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CompileError, match=f"{name} is damaged"):
        read(ONE, tmp_path / name)


def test_an_empty_folder_and_a_missing_file_are_refused(tmp_path):
    with pytest.raises(CompileError, match="neither input_0"):
        read(ONE, tmp_path)
    with pytest.raises(CompileError, match="No such file"):
        read(ONE, tmp_path / "absent.npy")


def test_seeded_samples_follow_the_seed_and_differ_from_each_other():
    first, again, other = ([s.inputs["x"].tobytes() for s in samples_for(ONE, [], seed, 3)] for seed in (1, 1, 2))
    assert first == again
    assert len({*first, *other}) == 6


def test_seeded_indices_stay_in_range():
    gather = compile_model(parse("g (int64[50] k) => (y) { y = Gather(table, k) }", table=A), Options())
    for sample in samples_for(gather, [], 0, 4):
        assert set(reference.run(gather.imported.graph, [sample.inputs["k"]])[0]) == set(A[:2])
