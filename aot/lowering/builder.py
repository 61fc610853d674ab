"""What a kernel is given while one graph is lowered: where values are, and where its results should go."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, overload

import numpy as np

from aot import ops
from aot.ir import Array, DType, Graph, Node, Value
from aot.ir.graph import N
from aot.ir.types import I64
from aot.lowering.accumulations import accumulation
from aot.lowering.demands import Demand, Demands, Prefix
from aot.lowering.destinations import Destination
from aot.lowering.maps import copy_call, map_call
from aot.lowering.program import Call, Limit, Step, Tensor
from aot.lowering.tensors import constant_tensor, scratch_tensor
from aot.options import Options
from aot.targets import Target

Lowering = Callable[["Builder", N], None]
Condition = Callable[["Builder", N], bool]
M = TypeVar("M", bound=Node)
_KERNELS: list[tuple[tuple[type[Node], ...], Condition[Any] | None, Lowering[Any]]] = []
_WORK_FOR_A_THREAD = 1 << 18


@overload
def kernel(kind: type[N], /, *, when: Condition[N] | None = None) -> Callable[[Lowering[N]], Lowering[N]]: ...
@overload
def kernel(kind: type[N], other: type[M], /) -> Callable[[Lowering[N | M]], Lowering[N | M]]: ...
def kernel(*kinds: type[Node], when: Condition[Any] | None = None) -> Callable[[Lowering[Any]], Lowering[Any]]:
    """Registers how to lower a primitive. Kernels with a condition are tried before the one without."""

    def register(function: Lowering[Any]) -> Lowering[Any]:
        _KERNELS.insert(0 if when else len(_KERNELS), (kinds, when, function))
        return function

    return register


@dataclass
class Builder:
    options: Options
    target: Target
    graph: Graph
    price: float
    """The cycles that a byte of code must save in one run of the graph."""
    tensors: dict[Value, Tensor] = field(default_factory=dict)
    destinations: dict[Value, Destination] = field(default_factory=dict)
    demands: Demands = field(default_factory=Demands)
    prefixes: dict[tuple[Prefix, int], Tensor] = field(default_factory=dict)
    """Where those lie that have been computed, each for an axis of some size."""
    constants: dict[Value, Tensor] = field(default_factory=dict)
    steps: list[Step] = field(default_factory=list)
    position: int = 0
    """Of the node in hand, among the graph's nodes."""
    origin: tuple[str, ...] = ()
    least_weight: int = -128
    """That retraining could give an int8 weight."""
    _contents: dict[Tensor, Value] = field(default_factory=dict)
    """What each tensor held when it was last read or copied to."""

    def lower(self, node: Node) -> None:
        self.origin = node.origin
        earlier = len(self.steps)
        choices = ((when, function) for kinds, when, function in _KERNELS if isinstance(node, kinds))
        next(function for when, function in choices if when is None or when(self, node))(self, node)
        if len(self.steps) > earlier and not isinstance(node, ops.Pack):  # the rest of its result is unspecified
            self._record_values(self.steps[-1], node)
        if len(self.steps) == earlier + 1 and isinstance(step := self.steps[-1], Call) and not self.varies(node):
            step.accumulation = accumulation(node, self.read, self.target)

    def varies(self, node: Node) -> bool:
        """Whether its work depends on a size at run time."""
        return node in self.demands.stops or any(map(self.demands.of, node.outputs))

    def limit(self, name: str, prefix: Prefix, size: int) -> Limit:
        """For an axis of this size. The first use adds the step that computes it."""
        if (prefix, size) not in self.prefixes:
            result = self.prefixes[prefix, size] = self.temporary(I64, ())
            call = map_call(prefix.formula(size), list(map(self.read, prefix.extents)), result, self.target)
            call.label = "loop_bound_i64"
            self.add(call)
        return Limit(name, self.prefixes[prefix, size])

    def limited(self, tensor: Tensor, demand: Demand) -> Tensor:
        """With the limits at which a kernel may stop. An input may be wanted before its extents are known."""
        limits = {
            axis: self.limit(f"n{axis}", prefix, tensor.shape[axis])
            for axis, prefix in sorted(demand.items())
            if all(x in self.tensors or x.data is not None for x in prefix.extents)
        }
        return replace(tensor, limits=limits)

    def _record_values(self, step: Step, node: Node) -> None:
        """Says what the last step of a node makes, so that `verify` can check it."""
        if not isinstance(step, Call):
            step.node = node
            return
        for name in step.writes:
            for value in node.outputs:
                if _covers(step.operands[name], self.tensors[value]):
                    step.values.setdefault(name, value)

    def read(self, value: Value) -> Tensor:
        """A value as it lies, with any strides. A copy never stands in for a constant, which layers must pack."""
        if value.data is not None and value not in self.constants:
            self.constants[value] = constant_tensor(value.data, name=value.name)
        tensor = self.tensors[value] if value.data is None else self.constants[value]
        self._contents[tensor] = value
        return tensor

    def dense(self, value: Value) -> Tensor:
        """A value in row-major order, copied if need be."""
        tensor = self.tensors.get(value) or self.read(value)
        self._contents[tensor] = value
        if not tensor.layout.is_contiguous:
            tensor = self.tensors[value] = self.copied(tensor, self.demands.of(value))
        return tensor.densely()

    def rows(self, value: Value) -> Tensor:
        """A value whose last axis has no gaps, copied if need be."""
        return self.read(value) if self.read(value).has_dense_rows else self.dense(value)

    def result(self, value: Value, takes: Callable[[Tensor], bool] | None = None, *, in_place: bool = False) -> Tensor:
        """Where to write a value: its destination if the kernel `takes` that layout (by default, if it is dense).

        `in_place` says that the node reads the destination's buffer, if at all, only at the element being written.
        """
        destination = self.destinations.get(value)
        last_reader = self.position if in_place else self.position - 1
        suits = takes or (lambda tensor: tensor.layout.is_contiguous)
        if destination and destination.read_until <= last_reader and suits(destination.tensor):
            self.tensors[value] = destination.tensor
        else:
            self.tensors[value] = self.temporary(value.dtype, value.shape, value.name)
        return self.tensors[value] if takes else self.tensors[value].densely()

    def temporary(self, dtype: DType, shape: Sequence[int], name: str = "") -> Tensor:
        return scratch_tensor(dtype, shape, self.target, name)

    def constant(self, data: Array) -> Tensor:
        """A table or packed weights, aligned for the target's widest load."""
        return constant_tensor(np.asarray(data), self.target.align)

    def add(self, call: Call, *limits: Limit) -> None:
        """The call gets these limits, and those that its operands have."""
        call.origin = call.origin or self.origin
        call.demands = self.demands
        limits = (*limits, *(limit for tensor in call.operands.values() for limit in tensor.limits.values()))
        if sources := {limit.name: limit.source for limit in limits}:
            call.operands = call.operands | sources
            call.limits = tuple(sources)
            call.row_wise = None
        if offer := call.row_wise:
            call.row_wise = replace(offer, call=lambda rings: replace(offer.call(rings), values=call.values))
        self.steps.append(call)

    def copy(self, source: Tensor, destination: Tensor) -> None:
        """Broadcasts, up to the destination's limits. It costs nothing if the elements are already there."""
        if not destination.layout.size or source.coincides_with(destination):
            return
        threads = self.threads(math.prod(destination.shape) * 8)
        call = copy_call(source, destination, self.target, threads, price=self.price)
        value = self._contents.get(source)
        if value is not None and source.shape == destination.shape and not value.made_by(ops.Pack):
            call.values["y"] = self._contents[destination] = value
        self.add(call)

    def copied(self, source: Tensor, demand: Demand | None = None) -> Tensor:
        destination = self.temporary(source.dtype, source.shape)
        self.copy(source, self.limited(destination, demand or {}))
        return destination

    def threads(self, work: int) -> int:
        """How many threads a step gets that costs about as much as `work` multiply-adds."""
        return self.options.threads if work >= _WORK_FOR_A_THREAD * self.options.threads else 1


def _covers(written: Tensor, tensor: Tensor) -> bool:
    """Whether a kernel's operand is the whole of a tensor, on whichever axes the kernel sees it."""
    return written.buffer is tensor.buffer and written.layout.merged() == tensor.layout.merged()
