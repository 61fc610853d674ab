"""Files as users bring them."""

import pickle

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto

from aot.errors import CompileError
from aot.frontend import external_files, import_model, load_model
from aot.options import Options
from aot.reference import known
from tests.models import assert_same, parse, random, run_onnxruntime, run_reference

X = {"x": random(2, 3)}
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n"


def network():
    text = "g (float[2,3] x) => (float[2,4] y) { a = MatMul(x, w)  b = MatMul(a, v)  y = Add(b, bias) }"
    return parse(text, w=random(3, 4), v=random(4, 4), bias=np.float32([1, 2, 3, 4]))


def check_file(path):
    assert_same(run_reference(path, X), run_onnxruntime(network(), X))


def refusal(path):
    with pytest.raises(CompileError) as failure:
        import_model(path, Options())
    assert path.name in str(failure.value)
    return str(failure.value)


@pytest.mark.parametrize("name", ["MODEL.ONNX", "model", "model.json", "my modèle 模型.bin"])
def test_any_name(tmp_path, name):
    (tmp_path / name).write_bytes(network().SerializeToString())
    check_file(tmp_path / name)


def test_a_producer_may_spell_the_mark_of_another_format(tmp_path):
    model = network()
    model.producer_name = "ORTModule"
    onnx.save(model, tmp_path / "model.onnx")
    assert (tmp_path / "model.onnx").read_bytes()[4:8] == b"ORTM"
    check_file(tmp_path / "model.onnx")


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize("form", ["json", "textproto", "onnxtxt"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_text_formats(tmp_path, form, encoding):
    path = tmp_path / "model.onnx"
    onnx.save(network(), path, form)
    path.write_text("\n" + "# a (comment\n" * (form != "json") + path.read_text(), encoding, newline="\r\n")
    check_file(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (network().SerializeToString()[:100], "cut off"),
        (network().SerializeToString()[:-6], "cut off"),
        (LFS, "git lfs pull"),
        (b"\x1c\0\0\0TFL3\0\0", "is cut off or damaged"),
        (b"\x14\0\0\0ORTM\0\0", ".ort format"),
        (b"PK\x03\x04\0\0", "PyTorch checkpoint"),
        (pickle.dumps({"weight": 1}), "PyTorch checkpoint"),
        (b'\x40\0\0\0\0\0\0\0{"weight"', "safetensors"),
        (b"\n<!doctype html>", "a web page"),
        (onnx.numpy_helper.from_array(X["x"]).SerializeToString(), "not an ONNX model"),
        (b"<ir_version: 8>\ng (float[2] x) => (y) { y = Neg(x }", "onnxtxt format.*line: 2"),
        (b'{"graph": 3}', "json format"),
        (b"g (" + b"seq(" * 100_000, "nesting of brackets"),
    ],
    ids=range(14),
)
def test_other_files(tmp_path, content, cause):
    (tmp_path / "model.onnx").write_bytes(content)
    with pytest.raises(CompileError, match=f"model.onnx.*{cause}"):
        import_model(tmp_path / "model.onnx", Options())


def test_no_file(tmp_path):
    assert "No such file" in refusal(tmp_path / "model.onnx")
    assert "Is a directory" in refusal(tmp_path)


@pytest.fixture
def split(tmp_path):
    """A model with two tensors in `weights.data` and one inline."""
    path = tmp_path / "my models" / "model.onnx"
    path.parent.mkdir()
    onnx.save(network(), path, save_as_external_data=True, location="weights.data", size_threshold=48)
    return path


def set_entry(path, key, value):
    model = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data if entry.key == key):
        entry.value = value
    path.write_bytes(model.SerializeToString())


def test_external_data_is_found_beside_the_model(split):
    check_file(split)
    check_file(load_model(split))
    assert external_files(split) == [split.with_name("weights.data")]


def test_external_data_without_lengths(split):
    set_entry(split, "length", "0")
    check_file(split)


def test_links_into_a_download_cache(split, tmp_path):
    for name in ("model.onnx", "weights.data"):
        (tmp_path / "snapshot").mkdir(exist_ok=True)
        (tmp_path / "snapshot" / name).symlink_to(split.with_name(name))
    check_file(tmp_path / "snapshot" / "model.onnx")


def test_packed_external_data(tmp_path):
    weights = np.int8([1, -2, 7]).astype(ml_dtypes.int4)
    onnx.save(
        parse("g () => (y) { y = Identity(w) }", w=weights),
        tmp_path / "m",
        save_as_external_data=True,
        size_threshold=0,
    )
    assert run_reference(tmp_path / "m", {})[0].tolist() == [1, -2, 7]


@pytest.mark.parametrize(("content", "cause"), [(None, "is missing"), (bytes(60), "cut short"), (LFS, "git lfs pull")])
def test_damaged_external_data(split, content, cause):
    data = split.with_name("weights.data")
    data.unlink()
    if content:
        data.write_bytes(content)
    assert cause in refusal(split)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_external_data_stays_in_the_folder(split, tmp_path, way):
    outside = split.with_name("weights.data").rename(tmp_path / "weights.data")
    split.with_name("link").symlink_to(outside)
    set_entry(split, "location", {"relative": "../weights.data", "absolute": str(outside), "link": "link"}[way])
    assert "leaves the model's folder" in refusal(split)


def test_a_model_in_memory_cannot_name_files(split):
    with pytest.raises(CompileError, match="pass the model's path"):
        import_model(onnx.load(split, load_external_data=False), Options())


def test_external_data_past_two_gigabytes_is_mapped(tmp_path):
    model, size = parse("g () => (a, b, c) {}"), 2**30
    with (tmp_path / "data").open("wb") as file:  # holes, but for the end of each tensor
        for k, name in enumerate("abc"):
            tensor = model.graph.initializer.add(name=name, data_type=TensorProto.FLOAT, dims=[size // 4])
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in {"location": "data", "offset": k * size, "length": size}.items():
                tensor.external_data.add(key=key, value=str(value))
            file.seek((k + 1) * size - 4)
            file.write(np.float32(k + 1).tobytes())
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    arrays = [known(value) for value in import_model(tmp_path / "model.onnx", Options()).graph.outputs]
    assert [array[-1] for array in arrays] == [1, 2, 3]
    assert not any(array.flags.writeable for array in arrays)
