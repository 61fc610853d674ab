"""The model's ports: which tensors the generated function takes and gives, and in what form."""

from collections.abc import Sequence

from aot.frontend.values import Item
from aot.ir import Graph, Model, Port, Value
from aot.options import Options


def build_model(
    arguments: Sequence[Value], results: Sequence[tuple[str, Item]], notes: Sequence[str], options: Options
) -> Model:
    graph = Graph(tuple(arguments), tuple(value for _, value in results))
    return Model(graph, tuple(Port(v.name, v.type) for v in arguments), tuple(Port(n, v.type) for n, v in results), (), tuple(notes))
