from aot.ir import Graph


def eliminate_constant_channels(graph: Graph) -> Graph:
    return graph
