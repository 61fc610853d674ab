"""Branches and loops, whose regions may swap their inputs, pass them on or give one value twice."""

import numpy as np

from aot import ops
from aot.ir import Graph, constant
from fuzz.builder import need

_TRUE = constant(np.True_)


def _flag(scope):
    return ops.compute(lambda extent: (extent & scope.choice((1, 2))) > 0, scope.extent())


def _last(scope, results):
    """The other results are there for later steps."""
    *others, last = results[:: scope.choice((1, -1))]
    scope.values += others
    return last


def branch(scope, x):
    arms = [scope.region(2).grow(scope.integer(0, 2)) for _ in range(2)]
    graphs = [Graph(arm.inputs, (arm.values[-1], arm.value())) for arm in arms]
    return _last(scope, ops.branch(_flag(scope), [x, scope.value(), *scope.extents], *graphs))


def carrying_loop(scope, x):
    body, carried = scope.region(3).grow(scope.integer(1, 4)), scope.integer(1, 2)
    graph = Graph(body.inputs, (_TRUE, *(body.values[-1], body.value())[:carried]))
    operands = [x, scope.value(), scope.value()][:: scope.choice((1, -1))]
    go = scope.choice((_TRUE, _TRUE, _TRUE, _flag(scope), scope.extent()))
    return _last(scope, ops.loop(graph, 3, go, operands[:carried], [], [*operands[carried:], *scope.extents]))


def scanning_loop(scope, x):
    """Over the rows of one or two tensors, perhaps with a row that is carried."""
    need(x.rank > 1)
    scanned = [x, scope.value()][: scope.integer(1, 2)]
    first_row = ops.reshape(ops.slice_axis(scope.value(), 0, 0, 1), x.shape[1:])
    carried = [first_row] * scope.chance(0.3)
    body = scope.region(len(carried) + len(scanned), x.shape[1:]).grow(scope.integer(1, 2))
    rows = (body.values[-1], body.value())[: scope.integer(1, 2)]
    graph = Graph(body.inputs, (_TRUE, *(body.value() for _ in carried), *rows))
    go = scope.extent() if scope.chance(0.25) else _TRUE
    return _last(scope, ops.loop(graph, x.shape[0], go, carried, scanned, scope.extents)[len(carried) :])


STEPS = {branch: 1, carrying_loop: 2, scanning_loop: 2}
