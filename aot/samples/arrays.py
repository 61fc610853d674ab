"""Cuts arrays into samples, and checks each against the model."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from aot.errors import CompileError
from aot.ir import Array, Port, Shape, TensorType
from aot.ir.types import is_float, is_narrow
from aot.text import counted

NamedArray = tuple[str, Array]
"""An array and its name, which is empty if its file gives none."""


@dataclass(frozen=True)
class Sample:
    inputs: dict[str, Array]
    outputs: tuple[NamedArray, ...] = ()
    outputs_error: str = ""
    """Why the outputs could not be read. That matters only to those who ask for them."""
    unrounded: dict[str, Array] | None = None
    """The float inputs, where the quantiser has made the ports integers."""

    @property
    def stored(self) -> tuple[NamedArray, ...]:
        """The outputs that a test_data_set folder holds for this sample."""
        if self.outputs_error:
            raise CompileError(self.outputs_error)
        return self.outputs


@np.errstate(all="ignore")
def checked_inputs(ports: Sequence[Port], given: Mapping[str, Any]) -> dict[str, Array]:
    """In graph order. An array is never converted, so that a wrong type cannot pass unseen."""
    ports = [port for port in ports if not port.dimension]
    names = [port.name for port in ports]
    if not isinstance(given, Mapping):
        raise CompileError(f"the inputs must be a dict of arrays, with the keys {names}")
    if set(given) != set(names):
        raise CompileError(f"the model takes the inputs {names}, but was given {list(given)}")
    arrays = {}
    for port in ports:
        value = given[port.name]
        try:
            array = np.asarray(value, None if hasattr(value, "dtype") else port.type.dtype)
        except (ValueError, TypeError, OverflowError) as error:
            raise CompileError(f"the input {port.name!r} is not an array of {port.type.dtype}: {error}") from None
        if not hasattr(value, "dtype") and not is_float(array.dtype) and not np.array_equal(array, value):
            raise CompileError(f"the input {port.name!r} has numbers that {port.type.dtype} cannot hold")
        found = TensorType(array.dtype.newbyteorder("="), array.shape)
        wanted = _type_at_sizes_of(port, array.shape)
        if found != wanted:
            mend = f"convert it with .astype({port.type.dtype.name!r})"
            if found.shape != wanted.shape:
                mend = "reshape it, or compile for its shape with --shape"
            raise CompileError(f"the input {port.name!r} must be {wanted}, but is {found}; {mend}")
        arrays[port.name] = np.asarray(array, port.type.dtype, order="C")
    return arrays


def _type_at_sizes_of(port: Port, shape: Shape) -> TensorType:
    """With the sizes that the last axes of an array have along the port's ranged dimensions."""
    if not port.axes or len(shape) < len(port.axes):
        return port.type
    axes = zip(port.axes, shape[-len(port.axes) :], port.type.shape, strict=True)
    return TensorType(port.type.dtype, tuple(own if name else size for name, own, size in axes))


def samples_in(array: Any, type_: TensorType) -> list[Any]:
    """A longer or further leading axis holds several samples, and a leading axis of 1 may be left out."""
    if not isinstance(array, np.ndarray):
        return [array]
    if array.dtype.kind == "V" and is_narrow(type_.dtype) and array.itemsize == type_.dtype.itemsize:
        array = array if is_narrow(array.dtype) else array.view(type_.dtype)  # numpy saves these without their type
    sample_shapes = [type_.shape]
    if type_.shape[:1] == (1,):
        sample_shapes.append(type_.shape[1:])
    if array.ndim and len(array) and array.shape[1:] in sample_shapes:
        return [array[k, ...].reshape(type_.shape) for k in range(len(array))]
    return [array.reshape(type_.shape) if array.shape in sample_shapes else array]


def checked_rows(array: Any, port: Port, open_axis: int | None = None) -> list[Array]:
    """One input's value in each sample."""
    port = replace(port, type=_type_at_sizes_of(port, getattr(array, "shape", ())))
    if getattr(array, "shape", ())[:1] == (0,) and 0 not in port.type.shape:
        raise CompileError(f"the array for the input {port.name!r} is empty, and so holds no samples")
    shape = list(port.type.shape)
    if open_axis is not None and np.ndim(array) >= len(shape) - open_axis:
        shape[open_axis] = np.shape(array)[open_axis - len(shape)] or 1
        port = replace(port, type=TensorType(port.type.dtype, tuple(shape)))
    return [checked_inputs([port], {port.name: row})[port.name] for row in samples_in(array, port.type)]


def paired(rows: Mapping[str, Sequence[Array]]) -> Iterator[Sample]:
    """From each input's value in each sample."""
    counts = {name: len(arrays) for name, arrays in rows.items()}
    if len(set(counts.values())) > 1:
        raise CompileError(f"the inputs hold different numbers of samples: {counts}")
    for k in range(max(counts.values(), default=1)):
        yield Sample({name: arrays[k] for name, arrays in rows.items()})


def split_outputs(outputs: Sequence[NamedArray], ports: Sequence[Port], count: int) -> list[tuple[NamedArray, ...]]:
    """The outputs of each of `count` samples. They go by name if the model's are all there, and else by order."""
    if count == 1:
        return [tuple(outputs)]
    by_name = dict(outputs)
    if all(port.name in by_name for port in ports):
        outputs = [(port.name, by_name[port.name]) for port in ports]
    if len(outputs) != len(ports):
        names = [port.name for port in ports]
        raise CompileError(f"it holds {counted(len(outputs), 'output')}, but the model gives {names}")
    columns = []
    for port, (name, array) in zip(ports, outputs, strict=True):
        rank = len(port.type.shape)
        is_batch = array.ndim == rank and port.type.shape[:1] == (1,)
        if array.shape[:1] != (count,) or not (array.ndim == rank + 1 or is_batch):
            raise CompileError(
                f"the inputs hold {count} samples, but the output {port.name!r} is {list(array.shape)}; "
                f"stack its {count} values of {port.type} along the first axis"
            )
        rows = np.split(array, count) if is_batch else [array[k, ...] for k in range(count)]
        columns.append([(name, row) for row in rows])
    return [tuple(column[k] for column in columns) for k in range(count)]
