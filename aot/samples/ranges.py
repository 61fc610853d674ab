"""Between arrays at their true sizes, and the arguments of a graph that has ranged dimensions."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from aot.errors import CompileError
from aot.ir import Array, Model, Port, Shape
from aot.ir.types import I64


class SizeError(CompileError):
    """Arrays whose sizes are out of range, or do not agree."""


def true_shape(port: Port, sizes: Mapping[str, int]) -> Shape:
    return tuple(sizes[name] if name else size for name, size in zip(_axes(port), port.type.shape, strict=True))


def _axes(port: Port) -> Sequence[str | None]:
    return port.axes or [None] * len(port.type.shape)


def corner(backing: Array, shape: Shape) -> Array:
    """A view of the start of each axis."""
    return backing[tuple(map(slice, shape))] if shape else backing


def sizes_in(ports: Sequence[Port], arrays: Sequence[Array]) -> dict[str, int]:
    """Of the dimensions that the arrays have."""
    sizes: dict[str, int] = {}
    for port, array in zip(ports, arrays, strict=True):
        for name, size in zip(port.axes, array.shape, strict=False):
            if name and sizes.setdefault(name, size) != size:
                raise SizeError(f"{name!r} is {size} in {port.name!r}, but {sizes[name]} in an earlier input")
    return sizes


def as_arguments(ports: Sequence[Port], arrays: Mapping[str, Array]) -> dict[str, Array]:
    """For all the inputs of a model: each tensor packed at the start of its buffer, and then the sizes."""
    tensors = [port for port in ports if not port.dimension]
    sizes, arguments = sizes_in(tensors, [arrays[port.name] for port in tensors]), dict(arrays)
    for port in ports:
        if dimension := port.dimension:
            if not dimension.low <= (size := sizes[dimension.name]) <= dimension.high:
                raise SizeError(f"{dimension.name!r} is {size}, and must be from {dimension.low} to {dimension.high}")
            arguments[port.name] = np.array(size, I64)
    for port in (port for port in tensors if port.axes):
        buffer = arguments[port.name] = np.zeros(port.type.shape, port.type.dtype)
        buffer.reshape(-1)[: arrays[port.name].size] = arrays[port.name].reshape(-1)
    return arguments


def sizes_of(model: Model, arguments: Sequence[Array]) -> dict[str, int]:
    """From a call's inputs, and its states if they are given. An input's size comes before a state's."""
    sizes: dict[str, int] = {}
    for position, (port, array) in enumerate(zip((*model.inputs, *model.states), arguments, strict=False)):
        if dimension := port.dimension:
            sizes.setdefault(dimension.name, int(array) + dimension.low * (position >= len(model.inputs)))
    return sizes


def true_arrays(model: Model, arguments: Sequence[Array]) -> list[tuple[Port, Array]]:
    """The tensors among a call's inputs and states, as the model's file takes them."""
    sizes, found = sizes_of(model, arguments), []
    for position, (port, array) in enumerate(zip((*model.inputs, *model.states), arguments, strict=True)):
        shape = true_shape(port, sizes)
        if position < len(model.inputs):
            found.append((port, array.reshape(-1)[: math.prod(shape)].reshape(shape)))
        else:
            found.append((port, corner(array, shape) if port.axes else array))
    return [(port, array) for port, array in found if not port.dimension]


def as_states(model: Model, arrays: Sequence[Array]) -> list[Array]:
    """All the states of a model, from its tensors at their true sizes."""
    tensors = [port for port in model.states if not port.dimension]
    sizes = sizes_in(tensors, arrays)
    padded = [
        np.pad(array, [(0, bound - size) for bound, size in zip(port.type.shape, array.shape, strict=True)])
        if port.axes
        else array
        for port, array in zip(tensors, arrays, strict=True)
    ]
    counters = [port.dimension for port in model.states if port.dimension]
    return [*padded, *(np.array(sizes[each.name] - each.low, I64) for each in counters)]
