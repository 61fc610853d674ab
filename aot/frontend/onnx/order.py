"""Which nodes of a graph are needed, and in which order."""

from collections.abc import Sequence

from onnx import GraphProto, NodeProto

from aot.errors import CompileError


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def label_of(node: NodeProto) -> str:
    op_type = node.op_type if isinstance(node.op_type, str) and node.op_type.isidentifier() else repr(node.op_type)
    return f"{op_type} {node.name!r}" if node.name else f"{op_type} to {next(filter(None, node.output), '')!r}"


def needed_nodes(nodes: Sequence[NodeProto], outputs: Sequence[str]) -> list[NodeProto]:
    """The nodes that `outputs` depend on, each after those that it reads."""
    nodes = list(nodes)
    producer: dict[str, int] = {}
    for index, node in enumerate(nodes):
        for name in filter(None, node.output):
            if name in producer:
                raise CompileError(f"{label_of(node)}: {name!r} is also an output of {label_of(nodes[producer[name]])}")
            producer[name] = index
    done: dict[int, None] = {}
    entered: set[int] = set()
    stack = [(producer[name], False) for name in reversed(outputs) if name in producer]
    while stack:
        index, expanded = stack.pop()
        if expanded:
            done[index] = None
        elif index not in entered:
            entered.add(index)
            stack.append((index, True))
            stack += [(producer[name], False) for name in reversed(_reads(nodes[index])) if name in producer]
        elif index not in done:
            raise CompileError(f"{label_of(nodes[index])}: it is part of a cycle, so it depends on its own output")
    return [nodes[index] for index in done]


def _reads(node: NodeProto) -> list[str]:
    return [*node.input, *(name for graph in subgraphs(node) for name in _captures(graph))]


def _captures(graph: GraphProto) -> list[str]:
    own = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
    own |= {name for node in graph.node for name in node.output}
    read = [*(name for node in graph.node for name in _reads(node)), *(value.name for value in graph.output)]
    return [name for name in read if name not in own]
