"""Gives each of the graph's inputs a type and a shape, or a value."""

from shlex import quote

from onnx import GraphProto, TypeProto, ValueInfoProto

from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.inputs import DeclaredShape, checked_size, fits_declared, fixed_input, shown
from aot.frontend.common.interface.ranges import AxisNames
from aot.frontend.common.names import check_names, element_name
from aot.frontend.common.signals import signal_length
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import Absent, AnyTensor, Bounded, Item, TensorList
from aot.frontend.onnx.tensors import element_type
from aot.ir import TensorType, Value, placeholder
from aot.ir.model import Dimension
from aot.options import Options
from aot.options.values import Size


class GraphInputs:
    """The `items` that the graph's inputs stand for, the `arguments` that they leave to run time, and `notes`.

    The `axes` of some of the arguments have ranged `dimensions`.
    """

    def __init__(self, graph: GraphProto, options: Options) -> None:
        self._options = options
        self._dims: dict[str, Size] = {}
        self._shapes: dict[str, list[Size]] = {}
        self.dimensions: dict[str, Dimension] = {}
        self.axes: dict[str, AxisNames] = {}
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
        symbolic = [size for shape in declared.values() for size in shape or () if isinstance(size, str)]
        check_names("--dim", options.dims, dict.fromkeys(symbolic), "symbolic dimension")
        self._learn_dims(declared)
        self._infos = infos
        self._values = {name: self._value(name, tensor, declared[name]) for name, tensor in tensors.items()}

    def items(self) -> dict[str, Item]:
        """With the extents of the symbols in use."""
        tensors: dict[str, AnyTensor] = dict(self._values)
        for name, axes in self.axes.items():
            tensors[name] = Bounded(
                self._values[name], tuple(symbols().size_of(each) if each else None for each in axes)
            )
        return {info.name: self._item(info, tensors) for info in self._infos}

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

    def _item(self, info: ValueInfoProto, values: dict[str, AnyTensor]) -> Item:
        if self._is_absent(info):
            return Absent()
        if _unwrapped(info.type).HasField("tensor_type"):
            return values[info.name]
        return TensorList(tuple(values[name] for name, _ in self._tensors(info)))

    def _learn_dims(self, declared: dict[str, DeclaredShape | None]) -> None:
        """A shape that is given for one input also settles its symbolic dimensions in the others."""
        for symbol, given in self._options.dims.items():
            if (size := checked_size(given)) is None:
                raise CompileError(f"--dim: {symbol!r} cannot be {given!r}")
            self._dims[symbol] = size
        for name, sizes in self._options.shapes.items():
            axes = declared[name]
            where = f"--shape: input {name!r}"
            shape = self._shapes[name] = [size for size in map(checked_size, sizes) if size is not None]
            if len(shape) < len(sizes):
                raise CompileError(f"{where} cannot have the shape {list(sizes)}")
            if axes is not None and not fits_declared(shape, axes):
                raise CompileError(f"{where} has the shape {shown(axes)}, which {list(shape)} does not fit")
            for axis, size in zip(axes or (), shape, strict=False):
                if isinstance(axis, str) and axis in self._options.dims and self._dims[axis] != size:
                    raise CompileError(f"{where} has {size} for {axis!r}, but --dim gives {self._dims[axis]}")
                if isinstance(axis, str):
                    self._dims.setdefault(axis, size)
        self._measure_signals(declared)
        for name, axes in declared.items():
            first = axes[0] if axes else None
            if isinstance(first, str) and first not in self._dims and name not in self._options.consts:
                self._dims[first] = 1
                self.notes.append(
                    f"dimension {first!r} is open, and taken as 1; set it with --dim {quote(first + '=N')}"
                )

    def _measure_signals(self, declared: dict[str, DeclaredShape | None]) -> None:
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

    def _value(self, name: str, tensor: TypeProto.Tensor, declared: DeclaredShape | None) -> Value:
        dtype = element_type(tensor.elem_type, f"input {name!r}")
        if name in self._options.consts:
            return fixed_input(name, self._options.consts[name], dtype, declared)
        sizes = self._shapes[name] if name in self._shapes else self._resolved(name, declared)
        shape = tuple(size[1] if isinstance(size, tuple) else size for size in sizes)
        axes = tuple(self._dimension(name, axis, size, declared) for axis, size in enumerate(sizes))
        if any(axes):
            self.axes[name] = axes
        limits.check_type(TensorType(dtype, shape), f"input {name!r}")
        self.arguments.append(placeholder(dtype, shape, name))
        return self.arguments[-1]

    def _dimension(self, name: str, axis: int, size: Size, declared: DeclaredShape | None) -> str | None:
        """The name of an axis's ranged dimension. Without a symbol that has this range, it has one to itself."""
        if not isinstance(size, tuple):
            return None
        symbol = declared[axis] if declared else None
        if not isinstance(symbol, str) or self._dims[symbol] != size:
            symbol = f"{name}_{axis}"
            while symbol in self._dims or symbol in self.dimensions:
                symbol += "_"
        self.dimensions[symbol] = Dimension(symbol, *size)
        return symbol

    def _resolved(self, name: str, declared: DeclaredShape | None) -> list[Size]:
        if declared is None:
            raise CompileError(f"input {name!r} has no shape; give it with --shape {quote(name + '=1,3,96,96')}")
        sizes = [self._dims.get(size, size) if isinstance(size, str) else size for size in declared]
        if sizes and sizes[0] is None:
            sizes[0] = 1
            self.notes.append(f"the leading dimension of {name!r} is open, and taken as 1; set it with --shape")
        if len(settled := [size for size in sizes if isinstance(size, int | tuple)]) == len(sizes):
            return settled
        example = quote(f"{name}={','.join(map(_as_option, sizes))}")
        dims = " ".join(f"--dim {quote(size + '=N')}" for size in dict.fromkeys(sizes) if isinstance(size, str))
        advice = f"--shape {example}" if None in sizes else f"--shape {example} or {dims}"
        raise CompileError(f"input {name!r} has the open shape {shown(declared)}; give each N in {advice}")


def _as_option(size: Size | str | None) -> str:
    if isinstance(size, tuple):
        return f"{size[0]}..{size[1]}"
    return str(size) if isinstance(size, int) else "N"


def _unwrapped(kind: TypeProto) -> TypeProto:
    return kind.optional_type.elem_type if kind.HasField("optional_type") else kind


def _declared(tensor: TypeProto.Tensor) -> DeclaredShape | None:
    if not tensor.HasField("shape"):
        return None
    return [
        dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else str(dim.dim_param).strip("?") or None
        for dim in tensor.shape.dim
    ]
