"""Lets zero bytes be the start of a state that is full of a zero point: the first call fills it."""

import numpy as np

from aot import ops
from aot.ir import Graph, Model, Value, constant, placeholder
from aot.ir.types import BOOL, U8
from aot.passes.layouts import compact
from aot.state.variables import StateVariable, rebuild_nodes, variables_of, with_variables


def start_from_zeros(model: Model) -> Model:
    variables = variables_of(model)
    firsts = {each.old: compact(each.port.initial) for each in variables if each.port.initial is not None}
    fills = {old: first for old, first in firsts.items() if first.size == 1}
    if not fills:
        return model
    started = placeholder(U8, (), "started")
    with ops.standing_for(["the first call"]):
        kept, unread = (tuple(placeholder(x.dtype, x.shape) for x in fills) for _ in range(2))
        filled = tuple(ops.broadcast(constant(fill), x.shape) for x, fill in fills.items())
        results = ops.branch(ops.cast(started, BOOL), list(fills), Graph(kept, kept), Graph(unread, filled))
    changed: dict[Value, Value] = dict(zip(fills, results, strict=True))
    rebuild_nodes(model.graph, changed, lambda node: None)
    variables = [
        StateVariable.of(each.old, changed.get(each.new, each.new), None if each.old in fills else each.port.initial)
        for each in variables
    ]
    return with_variables(model, [*variables, StateVariable.of(started, constant(np.uint8(1)))], changed)
