"""Runs narrow recurrences of the same form as one, such as the directions and groups of a small GRU.

Each would fill only part of a vector, and wait for its own result on every trip. In the merged loop, the last axis
of every value takes a run of elements from each loop in turn, and the weights are block-diagonal.
"""

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from aot import ops
from aot.ir import Graph, Node, Value, constant, placeholder
from aot.ir.strided import Strided
from aot.ir.types import F32
from aot.passes.goal import Goal
from aot.passes.layouts import has_unit_stride, reshaped, sliced
from aot.passes.rewrite import in_every_region


def merge_loops(graph: Graph, goal: Goal) -> Graph:
    if not goal.spends_memory:
        return graph
    return in_every_region(graph, lambda region: _merge(region, goal.target.float_lanes))


def _merge(graph: Graph, lanes: int) -> Graph:
    if sum(isinstance(node, ops.Loop) for node in graph.nodes) < 2:
        return graph
    # Loops with equally many loops before them cannot depend on each other.
    depth, alike = dict[Node, int](), defaultdict[Hashable, list[Node]](list)
    for node in graph.nodes:
        depth[node] = max((depth[x.node] + isinstance(x.node, ops.Loop) for x in node.inputs if x.node), default=0)
        if isinstance(node, ops.Loop) and _is_simple(node):
            alike[depth[node], _form(node)].append(node)
    families: dict[Node, list[Node]] = {}
    for loops in alike.values():
        count = max(lanes // max(x.shape[-1] for x in loops[0].outputs), 1)
        families |= {loops[k]: loops[k : k + count] for k in range(0, len(loops) - 1, count) if count > 1}
    if not families:
        return graph
    new: dict[Value, Value] = {}
    for node in sorted(graph.nodes, key=lambda node: (depth[node], isinstance(node, ops.Loop))):
        family = families.get(node, [node])
        if node.outputs[0] not in new:
            operands = [[new.get(x, x) for x in member.inputs] for member in family]
            with ops.standing_for(*(member.origin for member in family)):
                results = _merged(family, operands) if node in families else [ops.rebuild(node, operands[0]).outputs]
            for member, own in zip(family, results, strict=True):
                for before, after in zip(member.outputs, own, strict=True):
                    new[before] = after
                    after.name = after.name or before.name
    return Graph(graph.inputs, tuple(new.get(x, x) for x in graph.outputs))


def _is_simple(loop: ops.Loop) -> bool:
    """It makes all its trips, with maps, slices and products by constants of rows of floats."""
    (body,) = loop.regions
    if not loop.makes_all_trips:
        return False
    if not all(x.dtype == F32 and x.rank and x.size for x in _values(body)) or not loop.trips:
        return False
    for node in body.nodes:
        if isinstance(node, ops.View):
            fits = has_unit_stride(node.layout)
        elif isinstance(node, ops.Map | ops.MatMul):
            main = node.inputs[: 3 if isinstance(node, ops.MatMul) else 0]
            fits = all(x.data is not None for x in main[1:]) and all(x.rank == 2 for x in main[:2])
            fits &= all(x.shape[-1] == node.output.shape[-1] for x in node.inputs[len(main) :])
        else:
            fits = False
        if not fits:
            return False
    return True


def _values(body: Graph) -> list[Value]:
    return [*body.inputs, *(x for node in body.nodes for x in (*node.inputs, *node.outputs)), *body.outputs[1:]]


def _form(loop: ops.Loop) -> Hashable:
    """Equal for loops that differ only in their operands and constants."""
    (body,), numbers = loop.regions, dict[Value, int]()
    wiring = [(x.type, -1 if x.data is not None else numbers.setdefault(x, len(numbers))) for x in _values(body)]
    return loop.attributes(), *wiring, *((node.op, node.attributes()) for node in body.nodes)


def _merged(loops: Sequence[Node], operands: Sequence[Sequence[Value]]) -> list[list[Value]]:
    bodies, count = [loop.regions[0] for loop in loops], len(loops)
    layouts = [node.layout for node in bodies[0].nodes if isinstance(node, ops.View)]
    steps = [
        step for layout in layouts for size, step in zip(layout.shape[:-1], layout.strides, strict=False) if size > 1
    ]
    run = math.gcd(*(x.shape[-1] for x in _values(bodies[0])), *steps, *(layout.offset for layout in layouts))

    def widened(shape: Sequence[int]) -> tuple[int, ...]:
        return (*shape[:-1], shape[-1] * count)

    def interleaved(parts: Sequence[Value]) -> Value:
        runs = [reshaped(x, (*x.shape[:-1], x.shape[-1] // run, 1, run)) for x in parts]
        arrays = [x.data for x in runs if x.data is not None]
        joined = constant(np.concatenate(arrays, -2)) if len(arrays) == count else ops.concat(runs, parts[0].rank)
        return reshaped(joined, widened(parts[0].shape))

    def share(x: Value, position: int, like: Value) -> Value:
        runs = reshaped(x, (*like.shape[:-1], like.shape[-1] // run, count, run))
        return reshaped(sliced(runs, like.rank, position, 1), like.shape)

    new = {x: placeholder(F32, widened(x.shape)) for x in bodies[0].inputs}
    for nodes in zip(*(body.nodes for body in bodies), strict=True):
        first = nodes[0]
        inputs = []
        for position, parts in enumerate(zip(*(node.inputs for node in nodes), strict=True)):
            if isinstance(first, ops.MatMul) and position == 1:
                inputs.append(_block_diagonal(parts, run))
            else:
                inputs.append(new.get(parts[0]) or interleaved(parts))
        with ops.standing_for(*(node.origin for node in nodes)):
            if isinstance(first, ops.View):
                strides = (*(stride * count for stride in first.layout.strides[:-1]), 1)
                layout = Strided(widened(first.layout.shape), strides, first.layout.offset * count)
                new[first.output] = ops.View(tuple(inputs), layout).output
            else:
                new[first.output] = ops.rebuild(first, inputs).output
    rows = [
        new.get(parts[0]) or interleaved(parts) for parts in zip(*(body.outputs[1:] for body in bodies), strict=True)
    ]
    body = Graph(tuple(new[x] for x in bodies[0].inputs), (bodies[0].outputs[0], *rows))
    go, *others = zip(*operands, strict=True)
    results = replace(loops[0], inputs=(go[0], *map(interleaved, others)), regions=(body,)).outputs
    return [[share(x, k, like) for x, like in zip(results, loop.outputs, strict=True)] for k, loop in enumerate(loops)]


def _block_diagonal(matrices: Sequence[Value], run: int) -> Value:
    (depth, width), count = matrices[0].shape, len(matrices)
    blocks = np.zeros((depth // run, count, run, width // run, count, run), F32)
    for k, matrix in enumerate(matrices):
        blocks[:, k, :, :, k] = np.reshape(np.asarray(matrix.data), (depth // run, run, width // run, run))
    return constant(blocks.reshape(depth * count, width * count))
