"""Gives each of the graph's inputs a type and a shape, or a value."""

from shlex import quote

import numpy as np
from onnx import GraphProto, TypeProto, ValueInfoProto

from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.inputs import Declared, fits, fixed_input, shown
from aot.frontend.common.names import check_names, element_name
from aot.frontend.common.signals import signal_length
from aot.frontend.common.values import Absent, Item, TensorList
from aot.frontend.onnx.tensors import element_type
from aot.ir import Shape, TensorType, Value, placeholder
from aot.options import Options


class Inputs:
    """The `items` that the graph's inputs stand for, the `arguments` that they leave to run time, and `notes`."""

    def __init__(self, graph: GraphProto, options: Options) -> None:
        self._options = options
        self._dims = dict(options.dims)
        self.notes: list[str] = []
        self.arguments: list[Value] = []
        stored = {tensor.name for tensor in graph.initializer} | {t.values.name for t in graph.sparse_initializer}
        infos = [info for info in graph.input if info.name not in stored or info.name in options.consts]
        names = [info.name for info in infos]
        if len(set(names)) < len(names) or not all(name and isinstance(name, str) for name in names):
            raise CompileError(f"the graph's inputs need distinct names in UTF-8, and are {names}")
        tensors = dict(pair for info in infos for pair in self._tensors(info))
        check_names("--shape", options.shapes, tensors, "input")
        check_names("--const", options.consts, dict.fromkeys([*names, *tensors]), "input")
        declared = {name: _declared(tensor) for name, tensor in tensors.items()}
        symbols = [size for shape in declared.values() for size in shape or () if isinstance(size, str)]
        check_names("--dim", options.dims, dict.fromkeys(symbols), "symbolic dimension")
        self._learn_dims(declared)
        values = {name: self._value(name, tensor, declared[name]) for name, tensor in tensors.items()}
        self.items = {info.name: self._item(info, values) for info in infos}

    def _tensors(self, info: ValueInfoProto) -> list[tuple[str, TypeProto.Tensor]]:
        """The tensors that make up an input. A sequence has as many as the options name."""
        options, kind = self._options, _unwrapped(info.type)
        if self._is_absent(info):
            return []
        if kind.HasField("tensor_type"):
            return [(info.name, kind.tensor_type)]
        if not kind.sequence_type.elem_type.HasField("tensor_type"):
            raise CompileError(f"input {info.name!r} is not a tensor or a sequence of tensors, so C cannot pass it")
        names: list[str] = []
        while (name := element_name(info.name, len(names))) in options.shapes or name in options.consts:
            names.append(name)
        fixed = options.consts.get(info.name)
        if fixed is not None and not (isinstance(fixed, list) and not fixed):
            raise CompileError(f"--const: fix each tensor of the sequence, as in {element_name(info.name, 0)!r}")
        if not names and fixed is None:
            example = " ".join(f"--shape {quote(element_name(info.name, k) + '=2,3')}" for k in range(2))
            raise CompileError(f"input {info.name!r} is a sequence; give the shape of each tensor, as in {example}")
        return [(name, kind.sequence_type.elem_type.tensor_type) for name in names]

    def _is_absent(self, info: ValueInfoProto) -> bool:
        return info.type.HasField("optional_type") and self._options.consts.get(info.name, ()) is None

    def _item(self, info: ValueInfoProto, values: dict[str, Value]) -> Item:
        if self._is_absent(info):
            return Absent()
        if _unwrapped(info.type).HasField("tensor_type"):
            return values[info.name]
        return TensorList(tuple(values[name] for name, _ in self._tensors(info)))

    def _learn_dims(self, declared: dict[str, Declared | None]) -> None:
        """A shape that is given for one input also settles its symbolic dimensions in the others."""
        for name, shape in self._options.shapes.items():
            axes = declared[name]
            where = f"--shape: input {name!r}"
            if not all(isinstance(size, int | np.integer) and size >= 0 for size in shape):
                raise CompileError(f"{where} cannot have the shape {list(shape)}")
            if axes is not None and not fits(tuple(shape), axes):
                raise CompileError(f"{where} has the shape {shown(axes)}, which {list(shape)} does not fit")
            for axis, size in zip(axes or (), shape, strict=False):
                if isinstance(axis, str) and self._options.dims.get(axis, size) != size:
                    raise CompileError(f"{where} has {size} for {axis!r}, but --dim gives {self._dims[axis]}")
                if isinstance(axis, str):
                    self._dims.setdefault(axis, int(size))
        for symbol, size in self._options.dims.items():
            if not isinstance(size, int | np.integer) or size < 0:
                raise CompileError(f"--dim: {symbol!r} cannot be {size!r}")
        self._measure_signals(declared)
        for name, axes in declared.items():
            first = axes[0] if axes else None
            if isinstance(first, str) and first not in self._dims and name not in self._options.consts:
                self._dims[first] = 1
                self.notes.append(
                    f"dimension {first!r} is open, and taken as 1; set it with --dim {quote(first + '=N')}"
                )

    def _measure_signals(self, declared: dict[str, Declared | None]) -> None:
        settled = dict(self._dims)
        for name, axes in declared.items():
            if axes is None or name in self._options.consts:
                continue
            is_given = name in self._options.shapes
            is_open = [not (is_given or isinstance(size, int) or size in settled) for size in axes]
            if found := signal_length(name, is_open, self._options):
                axis, length = found
                if isinstance(symbol := axes[axis], str):
                    self._dims.setdefault(symbol, length)
                declared[name] = [length if k == axis % len(axes) else size for k, size in enumerate(axes)]

    def _value(self, name: str, tensor: TypeProto.Tensor, declared: Declared | None) -> Value:
        dtype = element_type(tensor.elem_type, f"input {name!r}")
        if name in self._options.consts:
            return fixed_input(name, self._options.consts[name], dtype, declared)
        shape = tuple(map(int, self._options.shapes[name])) if name in self._options.shapes else None
        shape = self._resolved(name, declared) if shape is None else shape
        limits.check_type(TensorType(dtype, shape), f"input {name!r}")
        self.arguments.append(placeholder(dtype, shape, name))
        return self.arguments[-1]

    def _resolved(self, name: str, declared: Declared | None) -> Shape:
        if declared is None:
            raise CompileError(f"input {name!r} has no shape; give it with --shape {quote(name + '=1,3,96,96')}")
        sizes = [self._dims.get(size, size) if isinstance(size, str) else size for size in declared]
        if sizes and sizes[0] is None:
            sizes[0] = 1
            self.notes.append(f"the leading dimension of {name!r} is open, and taken as 1; set it with --shape")
        if all(isinstance(size, int | np.integer) for size in sizes):
            return tuple(int(size or 0) for size in sizes)
        example = quote(f"{name}={','.join(str(size) if isinstance(size, int) else 'N' for size in sizes)}")
        dims = " ".join(f"--dim {quote(size + '=N')}" for size in dict.fromkeys(sizes) if isinstance(size, str))
        advice = f"--shape {example}" + f" or {dims}" * (None not in sizes)
        raise CompileError(f"input {name!r} has the open shape {shown(declared)}; give each N in {advice}")


def _unwrapped(kind: TypeProto) -> TypeProto:
    return kind.optional_type.elem_type if kind.HasField("optional_type") else kind


def _declared(tensor: TypeProto.Tensor) -> Declared | None:
    if not tensor.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else str(dim.dim_param).strip("?") or None
        for dim in tensor.shape.dim
    ]
