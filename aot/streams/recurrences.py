"""Runs a signal's loops and running sums on the frames of one call, with what they carry kept as state."""

from collections.abc import Sequence

import numpy as np

from aot import ops
from aot.ir import Graph, Value, constant, placeholder
from aot.ir.expr import call, where
from aot.ir.types import BOOL
from aot.ops.reductions import neutral
from aot.passes.layouts import reshaped, sliced
from aot.passes.rewrite import inline
from aot.reference import known
from aot.state import StateVariable
from aot.streams.operands import source_name
from aot.streams.start import Start

Continued = tuple[Sequence[Value], list[StateVariable]]
"""The node's results, and the state that it needs."""


def continued_loop(loop: ops.Loop, inputs: Sequence[Value], frames: range, start: Start) -> Continued:
    """`inputs` are the loop's, for these `frames` of the first call."""
    (body,), (initial, scanned, captured) = loop.regions, loop.split(inputs[1:])
    name = f"state of {source_name(loop)}"
    states = [placeholder(x.dtype, x.shape, name) for x in initial]
    firsts = [known(x) for x in initial]
    if frames.start < 0 or any(first is None for first in firsts):
        positions = start.positions(frames, len(frames), 1)
        scanned = [*scanned, ops.compute(lambda position: call("le", position, 0), positions)]
        body, captured, firsts = _restarting(loop), [*captured, *initial], [None] * len(initial)
    if len(frames) == 1:
        _, *results = inline(body, [*states, *(reshaped(x, x.shape[1:]) for x in scanned), *captured])
        outputs = [*results[: loop.carried], *(reshaped(y, (1, *y.shape)) for y in results[loop.carried :])]
    else:
        outputs = list(ops.loop(body, len(frames), inputs[0], states, scanned, captured))
    return outputs, [StateVariable.of(*parts) for parts in zip(states, outputs, firsts, strict=False)]


def _restarting(loop: ops.Loop) -> Graph:
    """A body that also scans a flag and captures the initial values, which it takes while the flag is set."""
    (body,), flag = loop.regions, placeholder(BOOL, ())
    carried, scanned, captured = loop.split([placeholder(x.dtype, x.shape) for x in body.inputs])
    initial = [placeholder(x.dtype, x.shape) for x in carried]
    chosen = [ops.compute(where, flag, *pair) for pair in zip(initial, carried, strict=True)]
    return Graph((*carried, *scanned, flag, *captured, *initial), tuple(inline(body, [*chosen, *scanned, *captured])))


def continued_cumulate(node: ops.Cumulate, x: Value, frames: range, start: Start) -> Continued:
    axis, nothing = node.axis, np.asarray(neutral(node.kind, x.dtype), x.dtype)
    total = placeholder(x.dtype, sliced(x, axis, 0, 1).shape, f"total of {source_name(node)}")
    terms = start.until(0, constant(nothing), x, axis, frames, len(frames))
    totals = ops.cumulate(ops.concat([total, terms], axis), node.kind, axis)
    return [sliced(totals, axis, 1, len(frames))], [
        StateVariable.of(total, sliced(totals, axis, len(frames), 1), nothing)
    ]
