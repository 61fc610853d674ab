"""Tensors whose bytes are in a file beside the model."""

from collections.abc import Iterable, Iterator
from os.path import realpath
from pathlib import Path

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from aot.errors import CompileError
from aot.ir import Array

LFS_POINTER = b"version https://git-lfs"
_MAPPED_FROM = 2**24
"""Bytes. Smaller tensors are read, as each mapping keeps a file open."""


def external_tensors(model: ModelProto) -> list[TensorProto]:
    def in_graph(graph: GraphProto) -> Iterator[TensorProto]:
        yield from graph.initializer
        yield from (part for sparse in graph.sparse_initializer for part in (sparse.values, sparse.indices))
        yield from in_nodes(graph.node)

    def in_nodes(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
        for attribute in (attribute for node in nodes for attribute in node.attribute):
            yield from (attribute.t, attribute.sparse_tensor.values, attribute.sparse_tensor.indices)
            yield from attribute.tensors
            if attribute.HasField("g"):
                yield from in_graph(attribute.g)

    # A function's default attributes are searched as if they were a node's.
    bodies = [[*function.node, NodeProto(attribute=function.attribute_proto)] for function in model.functions]
    tensors = [*in_graph(model.graph), *(tensor for nodes in bodies for tensor in in_nodes(nodes))]
    return [tensor for tensor in tensors if tensor.data_location == TensorProto.EXTERNAL]


def location(tensor: TensorProto, model: Path) -> Path:
    given = _entries(tensor).get("location", "")
    # A model that is itself a link, as in a download cache, may keep its data beside the link's target.
    folders = (model.parent.resolve(), model.resolve().parent)
    if "\0" in given or not any(map(Path(realpath(model.parent / given)).is_relative_to, folders)):
        problem = f"the external data of {tensor.name!r} is at {given!r}, which leaves the model's folder"
        raise CompileError(f"{model}: {problem}; save the model again with its data beside it")
    return model.parent / given


def read_external(tensor: TensorProto, model: Path, needed: int) -> Array:
    """The tensor's bytes. `needed` stands in for a length that the model does not give."""
    path, entries = location(tensor, model), _entries(tensor)
    where = f"{model}: the external data of {tensor.name!r}"
    if not all(text.isdecimal() and len(text) < 20 for text in (entries.get(k, "0") for k in ("offset", "length"))):
        raise CompileError(f"{where} has an offset or length that is not a number of bytes")
    try:
        if not path.is_file():
            raise CompileError(f"{where} is missing; put {path.name!r} at {path}")
        with path.open("rb") as file:
            if file.read(len(LFS_POINTER)) == LFS_POINTER:
                raise CompileError(f"{where} is a Git LFS pointer; fetch {path} with `git lfs pull`")
        size, offset = path.stat().st_size, int(entries.get("offset", 0))
        length = int(entries.get("length", 0)) or needed
        if offset + length > size:
            raise CompileError(f"{where} is cut short: {path} has {size} bytes, and needs {offset + length}")
        if length < _MAPPED_FROM:
            return np.fromfile(path, np.uint8, length, offset=offset)
        return np.asarray(np.memmap(path, np.uint8, "r", offset, (length,)))
    except OSError as error:
        raise CompileError(f"{where} cannot be read from {path}: {error.strerror}") from None


def _entries(tensor: TensorProto) -> dict[str, str]:
    return {entry.key: str(entry.value) for entry in tensor.external_data}
