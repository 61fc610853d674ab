"""Makes a failing graph small."""

from dataclasses import replace

from aot.ir import Graph


def shrink(case, fails):
    """Leaves out outputs and nodes, also those of regions, for as long as `fails(case)`."""
    while True:
        smaller = (replace(case, graph=graph) for graph in (*_with_one_output(case.graph), *_bypassed(case.graph)))
        if (failing := next(filter(fails, smaller), None)) is None:
            return case
        case = failing


def _with_one_output(graph):
    values = [x for node in graph.nodes for x in node.outputs if node.op != "pack"]  # which is partly unspecified
    return [
        Graph(graph.inputs, (x,))
        for x in values
        if (x,) != graph.outputs and (x in graph.outputs or x.node is not graph.nodes[-1])
    ]


def _bypassed(graph):
    """Each graph in which an operand, or an input, stands for a node's result."""
    for node in reversed(graph.nodes):
        for y in filter(graph.uses.get, node.outputs):
            stand_ins = [x for x in (*node.inputs, *graph.inputs) if x.type == y.type and node.op != "unpack"]
            yield from (_substituted(graph, {y: x}) for x in list(dict.fromkeys(stand_ins))[:2])
        for position, region in enumerate(node.regions):
            for smaller in _bypassed(region):
                changed = replace(node, regions=(*node.regions[:position], smaller, *node.regions[position + 1 :]))
                yield _substituted(graph, dict(zip(node.outputs, changed.outputs, strict=True)))


def _substituted(graph, values):
    for node in graph.nodes:
        if any(x in values for x in node.inputs):
            rebuilt = replace(node, inputs=tuple(values.get(x, x) for x in node.inputs))
            values = dict(zip(node.outputs, rebuilt.outputs, strict=True)) | values
    return Graph(graph.inputs, tuple(values.get(x, x) for x in graph.outputs))
