"""A graph with the interface that the generated C gives it."""

from dataclasses import dataclass, field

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
