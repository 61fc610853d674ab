"""A graph with the interface that the generated C gives it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from aot.ir.expr import Expr
from aot.ir.graph import Graph
from aot.ir.types import Array, TensorType


@dataclass(frozen=True)
class Dimension:
    """A size that is given at run time."""

    name: str
    low: int
    high: int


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
    axes: tuple[str | None, ...] = ()
    """The `Dimension` of each axis, if any has one. An input is then densely packed, and a state is a corner."""
    update: str = field(default="", compare=False)
    """The model's output that is a state's next value."""
    dimension: Dimension | None = None
    """The one whose size this int64 scalar is. A state holds its size less its lower bound."""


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
    """The graph takes `inputs`, then `states`. Of each, those that are the size of a dimension come last.

    It gives `outputs`, then the next `states`, then the shape (int64) of each bounded output.
    """

    graph: Graph
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    states: tuple[Port, ...] = ()
    notes: tuple[str, ...] = ()
    streaming: Streaming | None = None
    conditions: tuple[Expr, ...] = ()
    """What the sizes of a call must satisfy, in order. The arguments are the graph's inputs."""

    @property
    def input_tensors(self) -> tuple[Port, ...]:
        return tuple(port for port in self.inputs if not port.dimension)

    @property
    def dimensions(self) -> dict[str, Dimension]:
        return {port.dimension.name: port.dimension for port in (*self.inputs, *self.states) if port.dimension}
