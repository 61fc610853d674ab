"""Reads model files as users bring them, and says what is wrong with those that cannot be read."""

import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path

import onnx
from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from aot.errors import CompileError

_LFS_POINTER = b"version https://git-lfs"
_FROM_PYTORCH = "export it with torch.onnx.export"
_OTHER_FORMATS = [
    (0, _LFS_POINTER, "a Git LFS pointer, not the model; fetch the model with `git lfs pull`"),
    (4, b"TFL3", "a TFLite model; convert it with `python -m tf2onnx.convert --tflite`"),
    (4, b"ORTM", "in onnxruntime's .ort format; use the .onnx file that it was made from"),
    (0, b"PK\x03\x04", f"a zip archive, such as a PyTorch checkpoint; unpack it, or {_FROM_PYTORCH}"),
    (0, b"\x80", f"a Python pickle, such as a PyTorch checkpoint; {_FROM_PYTORCH}"),
    (0, b"\x89HDF", "an HDF5 file, such as a Keras model; convert it with tf2onnx"),
    (0, b"\x1f\x8b", "compressed with gzip; unpack it first"),
    (0, b"<!DOCTYPE", "a web page; download the raw file instead"),
]
_PARSE_ERRORS = (DecodeError, text_format.ParseError, json_format.ParseError, onnx.parser.ParseError, ValueError)


def load_model(source: Path | str | ModelProto) -> ModelProto:
    """The model, with its external data read in."""
    if isinstance(source, ModelProto):
        for tensor in _external_tensors(source):
            raise CompileError(f"the tensor {tensor.name!r} is in external data; pass the model's path instead")
        return source
    path = Path(source)
    model = _parse(path)
    for tensor in _external_tensors(model):
        tensor.raw_data = _read_external(tensor, path)
        tensor.data_location = TensorProto.DEFAULT
        del tensor.external_data[:]
    return model


def external_files(path: Path) -> list[Path]:
    """The files besides itself that a model is read from."""
    return sorted({_location(tensor, path) for tensor in _external_tensors(_parse(path))})


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def _parse(path: Path) -> ModelProto:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None
    if not content.strip():
        raise CompileError(f"{path} is empty; export or download it again")
    for offset, magic, problem in _OTHER_FORMATS:
        if content.startswith(magic, offset):
            raise CompileError(f"{path} is {problem}")
    # The content decides the format, as a file may have any name.
    for form in ("protobuf", "json", "textproto", "onnxtxt"):
        try:
            with warnings.catch_warnings(action="ignore"):
                model = onnx.load_model_from_string(content, form)
        except (*_PARSE_ERRORS, RuntimeError, IndexError):
            continue
        if model.HasField("graph"):
            return model
    raise CompileError(f"{path} is not an ONNX model, or is cut off or damaged; export or download it again")


def _external_tensors(model: ModelProto) -> Iterator[TensorProto]:
    def in_graph(graph: GraphProto) -> Iterator[TensorProto]:
        yield from graph.initializer
        yield from (part for sparse in graph.sparse_initializer for part in (sparse.values, sparse.indices))
        yield from in_nodes(graph.node)

    def in_nodes(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
        for attribute in (attribute for node in nodes for attribute in node.attribute):
            yield from (attribute.t, *attribute.tensors, attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
            if attribute.HasField("g"):
                yield from in_graph(attribute.g)

    tensors = [*in_graph(model.graph), *(tensor for function in model.functions for tensor in in_nodes(function.node))]
    return (tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL)


def _entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: str(entry.value) for entry in tensor.external_data}


def _location(tensor: TensorProto, model: Path) -> Path:
    location = _entries(tensor).get("location", "")
    # A model that is itself a link, as in a download cache, may keep its data beside the link's target.
    folders = (model.parent.resolve(), model.resolve().parent)
    if "\0" in location or not any(map((model.parent / location).resolve().is_relative_to, folders)):
        problem = f"the external data of {tensor.name!r} is at {location!r}, which leaves the model's folder"
        raise CompileError(f"{model}: {problem}; save the model again with its data beside it")
    return model.parent / location


def _read_external(tensor: TensorProto, model: Path) -> bytes:
    path, entries = _location(tensor, model), _entries(tensor)
    where = f"{model}: the external data of {tensor.name!r}"
    if not all(entries.get(key, "0").isdecimal() for key in ("offset", "length")):
        raise CompileError(f"{where} has an offset or length that is not a number of bytes")
    try:
        if not path.is_file():
            raise CompileError(f"{where} is missing; put {path.name!r} at {path}")
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise CompileError(f"{where} is a Git LFS pointer; fetch {path} with `git lfs pull`")
            size, offset = path.stat().st_size, int(entries.get("offset", 0))
            end = offset + int(entries["length"]) if "length" in entries else max(size, offset)
            if end > size:
                raise CompileError(f"{where} is cut short: {path} has {size} bytes, and needs {end}")
            file.seek(offset)
            return file.read(end - offset)
    except OSError as error:
        raise CompileError(f"{where} cannot be read from {path}: {error.strerror}") from None
