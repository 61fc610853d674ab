"""A graph with the interface that the generated C gives it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from aot.ir.graph import Graph
from aot.ir.types import Array, TensorType


@dataclass(frozen=True)
class Port:
    name: str
    type: TensorType
    scale: float | None = None
    zero_point: int | None = None
    bounded: bool = False
    """The shape is only a bound. The elements come first, densely packed, and the true shape is returned."""
    classes: tuple[str, ...] = ()
    """The names of the classes that its integers stand for, or that its scores have a column for."""
    initial: Array | None = field(default=None, compare=False)
    """What a state starts as, if not its zero point."""


def initial_state(port: Port) -> Array:
    if port.initial is not None:
        return np.array(port.initial, order="C")
    return np.full(port.type.shape, port.zero_point or 0, port.type.dtype)


@dataclass(frozen=True)
class Streaming:
    """How the calls of a model stand for a window or a signal."""

    input_axes: Mapping[int, int]
    """The time axis of each input that has one, by its position."""
    warmup_calls: int
    """The calls before the first whose outputs all hold."""
    output_axes: Mapping[int, int] = field(default_factory=dict)
    """Of a signal."""
    delays: tuple[int, ...] | None = None
    """Of a signal: how many frames late each output is."""
    tails: tuple[int, ...] = ()
    """Of a signal that ends after some call: the last frames of each output that depend on its ending there."""
    share: float | None = None
    """Of a window: the work of a call, over that of the whole."""
    recomputed: tuple[tuple[str, str], ...] = ()
    """Of a window: the nodes that make a call compute more than its new frames, each with the reason."""


@dataclass(frozen=True)
class Model:
    """The graph takes `inputs`, then `states`.

    It gives `outputs`, then the next `states`, then the shape (int64) of each bounded output.
    """

    graph: Graph
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    states: tuple[Port, ...] = ()
    notes: tuple[str, ...] = ()
    streaming: Streaming | None = None
