"""Values, nodes and graphs.

Nothing here changes once built. A graph is whatever its outputs depend on, so there is no dead code to
remove, and a pass builds a new graph beside the old one.
"""

from __future__ import annotations

import builtins
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, ClassVar, TypeVar

import numpy as np
import numpy.typing as npt

from aot.ir.types import Array, DType, Shape, TensorType

N = TypeVar("N", bound="Node")


@dataclass(eq=False, repr=False)
class Value:
    """A node's result, a constant (it has `data`) or a graph's input."""

    type: TensorType
    node: Node | None = None
    data: Array | None = None
    name: str = ""
    """The model's tensor that this value equals, if any."""
    static: bool = False
    """Whether it depends on constants alone, so that `aot.reference.known` can compute it."""

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def rank(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> int:
        return math.prod(self.type.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def made_by(self, *kinds: builtins.type[N]) -> N | None:
        return self.node if isinstance(self.node, kinds) else None

    def __repr__(self) -> str:
        return f"<{self.name or (self.node.op if self.node else 'value')}: {self.type}>"


@dataclass(frozen=True, eq=False)
class Node:
    """One use of a primitive. Each primitive is a subclass in `aot.ops`, whose further fields are its attributes."""

    op: ClassVar[str]
    """The primitive's name."""
    pure: ClassVar[bool] = True
    """Whether it may be folded, merged or moved."""
    trips = 1
    """The most times that it runs a region."""

    inputs: tuple[Value, ...]
    regions: tuple[Graph, ...] = field(default=(), kw_only=True)
    """Bodies see nothing outside themselves but constants. What they capture is passed to them as inputs."""
    origin: tuple[str, ...] = field(init=False)
    """The model's nodes that it stands for."""
    outputs: tuple[Value, ...] = field(init=False)

    @property
    def output(self) -> Value:
        (only,) = self.outputs
        return only

    def attributes(self) -> tuple[tuple[str, object], ...]:
        """Names and values in the constructor's order, to print or compare nodes of any kind."""
        own = sorted(fields(self)[len(fields(Node)) :], key=lambda attribute: attribute.kw_only is True)
        return tuple((attribute.name, getattr(self, attribute.name)) for attribute in own)


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    early: tuple[Value, ...] = ()
    """Values on the way to the outputs, whose nodes are to come first."""

    @cached_property
    def nodes(self) -> list[Node]:
        return producers((*self.early, *self.outputs))

    @cached_property
    def uses(self) -> Counter[Value]:
        """How many nodes read each value. Being an output counts as one more."""
        return Counter([*(value for node in self.nodes for value in dict.fromkeys(node.inputs)), *self.outputs])

    def all_nodes(self) -> list[Node]:
        """The nodes of this graph and of every region inside it."""
        return [*self.nodes, *(inner for node in self.nodes for body in node.regions for inner in body.all_nodes())]


def producers(values: Sequence[Value], known: Mapping[Value, Any] | None = None) -> list[Node]:
    """The nodes that `values` depend on, each after its own producers, stopping at `known` values."""
    done: dict[Node, None] = {}
    stack = [(value, False) for value in reversed(values)]
    while stack:
        value, expanded = stack.pop()
        if value.node is None or value.node in done or (known is not None and value in known):
            continue
        if expanded:
            done[value.node] = None
        else:
            stack += [(value, True), *((operand, False) for operand in reversed(value.node.inputs))]
    return list(done)


def constant(data: npt.ArrayLike, dtype: npt.DTypeLike | None = None, name: str = "") -> Value:
    array = np.asarray(data, dtype)
    return Value(TensorType(array.dtype, array.shape), data=array, name=name, static=True)


def placeholder(dtype: npt.DTypeLike, shape: Sequence[int], name: str = "") -> Value:
    return Value(TensorType(np.dtype(dtype), tuple(shape)), name=name)
