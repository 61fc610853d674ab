"""Builds nodes. A primitive's shape rule is also its verifier, and no node exists that has not passed it."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import ClassVar

from aot.errors import CompileError
from aot.ir import Graph, Node, TensorType, Value
from aot.ir.graph import N, producers
from aot.ir.window import Window
from aot.ops.axes import Along, AxisMap

_MOST_STATIC_STEPS = 2**17
"""A loop of constants that runs more nodes than this counts as variable, so that no pass waits for its result."""

_origin: ContextVar[tuple[str, ...]] = ContextVar("origin", default=())


class IllFormedError(CompileError):
    """Operands that a primitive cannot take."""


def require(condition: object, problem: str) -> None:
    if not condition:
        raise IllFormedError(problem)


@contextmanager
def standing_for(*origins: Sequence[str]) -> Iterator[None]:
    """Nodes built inside stand for these nodes of the model."""
    token = _origin.set(tuple(dict.fromkeys(name for origin in origins for name in origin)))
    try:
        yield
    finally:
        _origin.reset(token)


@dataclass(frozen=True, eq=False)
class Primitive(Node):
    """Checks itself and makes its outputs when it is built, by `dataclasses.replace` too."""

    checks_indices: ClassVar[bool] = False
    """Whether an index out of range fails the run."""

    def shape_rule(self) -> TensorType | Sequence[TensorType]:
        """The types of the results. Raises `IllFormedError` for operands or attributes that do not fit."""
        raise NotImplementedError

    def follows(self, axis: int) -> AxisMap | None:
        """The axes of the inputs that this axis of the results runs along. None if it can only be made whole.

        An axis of an input that no axis of the results follows is needed whole.
        """
        return None

    def resized(self, inputs: Sequence[Value], windows: Mapping[int, Window]) -> Node:
        """The same operation, on inputs of other sizes along axes that it follows. Views are composed instead.

        `windows` has, by the result's axis, those windows over the first input that change.
        """
        return rebuild(self, inputs)

    def rearranged(self, inputs: Sequence[Value], sources: Sequence[int]) -> Node:
        """The same operation, on inputs whose axis `k` is all or a factor of the old axis `sources[k]`.

        Only for primitives whose inputs have the axes of their result, and whose windows are shifts.
        """
        return rebuild(self, inputs)

    def __post_init__(self) -> None:
        object.__setattr__(self, "origin", _origin.get())
        types = self._result_types()
        static = all(value.static for value in self.inputs) and _is_pure(self) and _steps(self) <= _MOST_STATIC_STEPS
        object.__setattr__(self, "outputs", tuple(Value(result, self, static=static) for result in types))

    def _result_types(self) -> Sequence[TensorType]:
        try:
            types = self.shape_rule()
        except IllFormedError as error:
            operands = ", ".join(str(value.type) for value in self.inputs)
            raise IllFormedError(f"{', '.join(self.origin) or self.op}: {error} ({self.op} of {operands})") from None
        return [types] if isinstance(types, TensorType) else types


def _is_pure(node: Node) -> bool:
    return node.pure and all(_is_pure(inner) for body in node.regions for inner in body.nodes)


def _steps(node: Node) -> int:
    return node.trips * (1 + sum(_steps(inner) for body in node.regions for inner in body.nodes))


def rebuild(node: N, inputs: Sequence[Value]) -> N:
    """The same primitive on other inputs. `dataclasses.replace` changes attributes as well."""
    return replace(node, inputs=tuple(inputs))


def trace_axis(nodes: Sequence[Node], x: Value, axis: int) -> dict[Value, int]:
    """The values that an axis of `x` reaches one to one and in no other way, and which axis of each it is."""
    axes = {x: axis}
    reached = {x}
    for node in nodes:
        read = {position: value for position, value in enumerate(node.inputs) if value in reached}
        if not read:
            continue
        reached.update(node.outputs)
        if not isinstance(node, Primitive) or not all(value in axes for value in read.values()):
            continue
        wanted = {position: Along(axes[value]) for position, value in read.items()}
        for own in range(node.outputs[0].rank):
            if wanted.items() <= (node.follows(own) or {}).items():
                axes.update(dict.fromkeys(node.outputs, own))
    return axes


def check_graph(graph: Graph) -> None:
    """Checks what building a node cannot: that each graph and region reads only its own inputs."""
    inputs = set(graph.inputs)
    for value in graph.uses:
        require(value.node or value.data is not None or value in inputs, f"{value} is not an input of its graph")
    for node in graph.nodes:
        for region in node.regions:
            check_graph(region)


def substituted(outputs: Sequence[Value], replacements: Mapping[Value, Value]) -> tuple[Value, ...]:
    """The outputs, computed from the replacements in place of the values that they replace."""
    new = dict(replacements)
    for node in producers(outputs, replacements):
        if any(operand in new for operand in node.inputs):
            with standing_for(node.origin):
                rebuilt = rebuild(node, [new.get(operand, operand) for operand in node.inputs])
            new.update(zip(node.outputs, rebuilt.outputs, strict=True))
    for old, value in new.items():
        if old.node:
            value.name = value.name or old.name
    return tuple(new.get(value, value) for value in outputs)


def translated(
    graph: Graph, arguments: Iterable[Value], build: Callable[[Node, list[Value]], Sequence[Value]]
) -> list[Value]:
    """The graph's outputs, when `build` makes each node anew from its new inputs. Types may change, and names stay."""
    new = dict(zip(graph.inputs, arguments, strict=True))
    for node in graph.nodes:
        with standing_for(node.origin):
            results = build(node, [new.get(value, value) for value in node.inputs])
        for old, result in zip(node.outputs, results, strict=True):
            new[old] = result
            if result.node:
                result.name = result.name or old.name
    return [new.get(value, value) for value in graph.outputs]
