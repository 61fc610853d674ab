"""Reads a flatbuffer into records. No offset, length or index in it is trusted."""

import re
import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
import tflite

from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.tflite.records import (
    OperatorRecord,
    QuantizationRecord,
    SparseDimension,
    Sparsity,
    Subgraph,
    TensorRecord,
)
from aot.ir import Array, Shape

T = TypeVar("T")

_VERSION = 3
_BAD_OFFSET = (struct.error, IndexError, TypeError, ValueError, OverflowError)
"""What the flatbuffers package raises when it is led outside the file."""
_SHARING = 16
"""Tables may share a name or a list, but not so often that reading them takes this many times the file's size."""
_BLOCKWISE = 2


def _names(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if isinstance(code, int)}


_OPERATORS = _names(tflite.BuiltinOperator)
_OPTIONS = {field: _names(getattr(tflite, field)) for field in ("BuiltinOptions", "BuiltinOptions2")}
_INDEX_VECTORS = _names(tflite.SparseIndexVector)
_TYPES = _names(tflite.TensorType) | {19: "INT2", 20: "UINT4"}  # these are newer than the package


class _DamagedError(Exception):
    pass


def read_subgraphs(content: bytes, where: str) -> list[Subgraph]:
    """The first is the model."""
    try:
        return _Reader(content, where).subgraphs
    except _DamagedError as error:
        problem = str(error)
    except _BAD_OFFSET:
        problem = "an offset leads outside the file"
    raise CompileError(f"{where} is cut off or damaged: {problem}; convert or download it again")


def _require(condition: object, problem: str) -> None:
    if not condition:
        raise _DamagedError(problem)


def _entry(items: Sequence[T], index: int, what: str) -> T:
    _require(0 <= index < len(items), f"there is no {what} {index}")
    return items[index]


@cache
def _fields(table: str) -> dict[str, str]:
    """The accessors of a table of options, by the name of their field."""
    helpers = re.compile(r"_|GetRootAs|Init$|.*(HasIdentifier|AsNumpy|Length|IsNone)$")
    return {
        re.sub(r"\B(?=[A-Z])", "_", name).lower(): name
        for name in vars(getattr(tflite, table))
        if not helpers.match(name)
    }


def _opened(union: Any, name: str) -> Any:
    table = getattr(tflite, name)()
    table.Init(union.Bytes, union.Pos)
    return table


class _Reader:
    def __init__(self, content: bytes, where: str) -> None:
        self._content, self._where = np.frombuffer(content, np.uint8), where
        self._allowance = _SHARING * len(content)
        self._tables_read = 0
        model = tflite.Model.GetRootAs(content)
        _require(model.Version() == _VERSION, f"its schema has version {model.Version()}, not {_VERSION}")
        self._buffers = self._tables(model, "Buffers", lambda _, buffer: self._buffer(buffer))
        self._codes = self._tables(model, "OperatorCodes", lambda _, code: self._code(code))
        self.subgraphs = self._tables(model, "Subgraphs", self._subgraph)
        _require(self.subgraphs, "it has no graph")

    def _spend(self, size: int) -> None:
        self._allowance -= size
        _require(self._allowance >= 0, "its lists are longer than the file")

    def _tables(self, parent: Any, field: str, read: Callable[[int, Any], T]) -> list[T]:
        count = getattr(parent, f"{field}Length")()
        self._spend(4 * count)
        self._tables_read += count
        limits.check(self._tables_read, limits.RECORDS, f"{self._where}: the number of tensors, buffers and operators")
        return [read(position, getattr(parent, field)(position)) for position in range(count)]

    def _vector(self, table: Any, field: str) -> Array:
        is_empty = getattr(table, f"{field}IsNone")()
        numbers: Array = np.zeros(0, np.int32) if is_empty else getattr(table, f"{field}AsNumpy")()
        self._spend(numbers.size)
        return numbers

    def _integers(self, table: Any, field: str) -> Shape:
        return tuple(self._vector(table, field).tolist())

    def _text(self, raw: bytes | None) -> str:
        self._spend(len(raw or b""))
        return (raw or b"").decode(errors="replace")

    def _buffer(self, buffer: Any) -> Array | None:
        if buffer.Offset() > 1:  # large models keep their data after the flatbuffer
            _require(buffer.Offset() + buffer.Size() <= self._content.size, "a buffer lies outside the file")
            return self._content[buffer.Offset() : buffer.Offset() + buffer.Size()]
        return self._vector(buffer, "Data") if buffer.DataLength() else None

    def _code(self, code: Any) -> tuple[str, bool]:
        """The operator's name, and whether it is custom."""
        number = max(code.BuiltinCode(), code.DeprecatedBuiltinCode())
        if number == tflite.BuiltinOperator.CUSTOM:
            return self._text(code.CustomCode()), True
        return _OPERATORS.get(number, f"BUILTIN_{number}"), False

    def _subgraph(self, number: int, graph: Any) -> Subgraph:
        names: set[str] = set()
        tensors = self._tables(graph, "Tensors", lambda position, tensor: self._tensor(position, tensor, names))
        place = f" of subgraph {number}" if number else ""
        operators = self._tables(graph, "Operators", lambda k, table: self._operator(table, f"#{k}{place}", tensors))
        inputs, outputs = (
            tuple(_entry(tensors, index, "tensor") for index in self._integers(graph, side))
            for side in ("Inputs", "Outputs")
        )
        return Subgraph(tuple(tensors), inputs, outputs, tuple(operators))

    def _tensor(self, position: int, tensor: Any, names: set[str]) -> TensorRecord:
        name = self._text(tensor.Name()) or f"tensor_{position}"
        while name in names:
            name += f"_{position}"
        names.add(name)
        shape, signature = self._integers(tensor, "Shape"), self._integers(tensor, "ShapeSignature")
        limits.check(len(shape), limits.RANK, f"{self._where}: the rank of {name!r}")
        _require(min(shape, default=0) >= 0, f"{name!r} has the shape {list(shape)}")
        sparsity = tensor.Sparsity()
        return TensorRecord(
            name=name,
            type_name=_TYPES.get(tensor.Type(), f"type {tensor.Type()}").lower(),
            shape=shape,
            open_axes=tuple(axis for axis, size in enumerate(signature[: len(shape)]) if size < 0),
            quantization=self._quantization(tensor.Quantization(), name, shape),
            data=_entry(self._buffers, tensor.Buffer(), "buffer") if tensor.Buffer() else None,
            sparsity=sparsity and self._sparsity(sparsity),
            is_variable=tensor.IsVariable(),
        )

    def _quantization(self, table: Any, name: str, shape: Shape) -> QuantizationRecord | None:
        if table and table.DetailsType() == _BLOCKWISE:
            raise CompileError(f"{self._where}: {name!r} is quantised in blocks; quantise it per channel instead")
        if not table or not table.ScaleLength():
            return None
        scales, zero_points = self._vector(table, "Scale"), self._vector(table, "ZeroPoint").astype(np.int64)
        _require((np.isfinite(scales) & (scales >= 0)).all(), f"{name!r} has a scale that is negative or not finite")
        _require(zero_points.size in (0, 1, scales.size), f"{name!r} has more or fewer zero points than scales")
        # Older converters give a bias the axis of its weights.
        axis = table.QuantizedDimension() if scales.size > 1 and len(shape) > 1 else 0
        fits = scales.size == 1 or (0 <= axis < len(shape) and shape[axis] == scales.size)
        _require(fits, f"{name!r} has {scales.size} scales along axis {axis} of {list(shape)}")
        return QuantizationRecord(scales, np.resize(zero_points, scales.shape), axis)

    def _sparsity(self, table: Any) -> Sparsity:
        levels = self._tables(table, "DimMetadata", lambda _, level: self._level(level))
        return Sparsity(self._integers(table, "TraversalOrder"), self._integers(table, "BlockMap"), tuple(levels))

    def _level(self, table: Any) -> SparseDimension:
        def indices(field: str) -> Array:
            kind, union = getattr(table, f"{field}Type")(), getattr(table, field)()
            _require(union and kind and kind in _INDEX_VECTORS, "a sparse tensor lacks its indices")
            return self._vector(_opened(union, _INDEX_VECTORS[kind]), "Values").astype(np.int64)

        if table.Format() == tflite.DimensionType.DENSE:
            return SparseDimension(table.DenseSize(), None, None)
        return SparseDimension(table.DenseSize(), indices("ArraySegments"), indices("ArrayIndices"))

    def _operator(self, table: Any, place: str, tensors: Sequence[TensorRecord]) -> OperatorRecord:
        name, is_custom = _entry(self._codes, table.OpcodeIndex(), "operator code")
        inputs, outputs = self._integers(table, "Inputs"), self._integers(table, "Outputs")
        return OperatorRecord(
            name=name,
            is_custom=is_custom,
            label=f"{name if name.isidentifier() else repr(name)} {place}",
            inputs=tuple(None if index == -1 else _entry(tensors, index, "tensor") for index in inputs),
            outputs=tuple(_entry(tensors, index, "tensor") for index in outputs),
            options=self._options(table),
            custom_options=self._vector(table, "CustomOptions").tobytes(),
        )

    def _options(self, operator: Any) -> dict[str, Any]:
        for field, kinds in _OPTIONS.items():
            name, union = kinds.get(getattr(operator, f"{field}Type")(), "NONE"), getattr(operator, field)()
            if union and name != "NONE":
                table = _opened(union, name)
                return {option: self._field(table, accessor) for option, accessor in _fields(name).items()}
        return {}

    def _field(self, table: Any, accessor: str) -> Any:
        if hasattr(table, f"{accessor}AsNumpy"):
            return self._vector(table, accessor).tolist()
        value = getattr(table, accessor)()
        return self._text(value) if isinstance(value, bytes | None) else value
