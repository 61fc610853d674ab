"""Undoes the fusions and reshapes that would keep frames from being carried over."""

import math
from dataclasses import replace

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ir.expr import Expr, arg
from aot.passes.formulas import build_map, with_epilogue
from aot.passes.layouts import is_reshape, reshaped
from aot.passes.rewrite import Uses, sweep
from aot.passes.simplify_reshapes import compose_views
from aot.streams.clock import Clock
from aot.streams.operands import is_fixed
from aot.streams.savings import work_of
from aot.streams.timelines import Trace


def untangled(graph: Graph, clock: Clock) -> Trace:
    """The trace of a graph that means the same. Time may reach further strides in it, and so take more frames."""
    trace = Trace(graph, _with_fewest_frames(graph, clock))
    while True:
        changes = [_with_rows_split, _with_views_split, *([] if clock.is_signal else [_with_epilogues_split])]
        graphs = (changed for change in changes if (changed := change(trace)) is not trace.graph)
        traces = (Trace(changed, _with_fewest_frames(changed, trace.clock)) for changed in graphs)
        if not (further := next((each for each in traces if _lost(each) < _lost(trace)), None)):
            return trace
        trace = further


def _lost(trace: Trace) -> tuple[int, int]:
    """The work that is not carried over, and the number of such values."""
    nodes = {x.node for x in trace.breaks if x.node}
    return sum(map(work_of, nodes)), len(trace.breaks)


def _with_rows_split(trace: Trace) -> Graph:
    """Gives time its own axis again, where it is an inner part of the rows of a matrix."""

    def unmerged(x: Value) -> Value | None:
        view = x.made_by(ops.View)
        if not view or x.rank != 2 or x not in trace.breaks or view.inputs[0] not in trace.timelines:
            return None
        (source,) = view.inputs
        is_inner = math.prod(source.shape[: trace.timelines[source].axis]) > 1
        return source if is_inner and is_reshape(x) and source.rank > 2 and source.shape[-1] == x.shape[-1] else None

    def visit(old: Node, node: Node, uses: Uses) -> Value | None:
        source = next(filter(None, map(unmerged, old.inputs if isinstance(old, ops.Map) else old.inputs[:1])), None)
        if source is None:
            return None
        if isinstance(node, ops.View):
            return compose_views(node, uses)
        rows, followed = source.shape[:-1], (isinstance(node, ops.Primitive) and node.follows(0)) or {}
        inputs = list(node.inputs)
        for position, x in enumerate(node.inputs):
            if position in followed:
                inputs[position] = reshaped(x, (*rows, x.shape[1]))
            elif x.rank == 2:
                inputs[position] = ops.with_rank(x, source.rank)
        return ops.reshape(ops.rebuild(node, inputs).output, node.output.shape)

    return sweep(trace.graph, visit, ops.View, ops.Map, ops.MatMul)


def _with_views_split(trace: Trace) -> Graph:
    """Parts a view that merges time with inner axes and then cuts frames, as an STFT after an upsampling does."""

    def visit(old: Node, node: Node, uses: Uses) -> Value | None:
        if old.output not in trace.breaks or not (timeline := trace.timelines.get(old.inputs[0])):
            return None
        (x,) = node.inputs
        merged = (*x.shape[: timeline.axis], math.prod(x.shape[timeline.axis :]))
        return None if merged == x.shape else replace(node, inputs=(ops.reshape(x, merged),)).output

    return sweep(trace.graph, visit, ops.View)


def _with_epilogues_split(trace: Trace) -> Graph:
    """Takes out of an epilogue what does not only move, as where a positional encoding is added to a layer."""

    def visit(old: Node, node: Node, uses: Uses) -> Value | None:
        assert isinstance(old, ops.WithEpilogue) and isinstance(node, ops.WithEpilogue)
        if node.epilogue is None or old in trace.links or old.inputs[0] not in trace.timelines:
            return None
        fixed = {arg(k, x.dtype) for k, x in enumerate(old.extras, 1) if x in trace.timelines or _is_per_channel(x)}
        if len(fixed) == len(old.extras):
            return None
        if (head := _longest_head(node.epilogue, fixed)) is None:
            return None
        made = arg(1 + len(node.extras), head.dtype)
        rest = node.epilogue.transform(lambda term: made if term is head else None)
        operands = [node.output, *node.extras, with_epilogue(node, head, node.extras)]
        return build_map(rest, operands, node.output.shape)

    return sweep(trace.graph, visit, ops.Product, ops.Pool)


def _is_per_channel(x: Value) -> bool:
    return is_fixed(x) and x.size == x.shape[-1]


def _longest_head(epilogue: Expr, allowed: set[Expr]) -> Expr | None:
    """The last term through which alone the plain result is used, and that has no other arguments but these."""
    plain = next((term for term in epilogue.terms() if term.op == "arg" and term.value == 0), None)

    def is_head(head: Expr) -> bool:
        inside = head.terms()
        others = (term for term in epilogue.terms() if term not in inside)
        leaks = any(x is not head and x in inside and plain in x.terms() for term in others for x in term.args)
        return plain in inside and not leaks and all(x is plain or x in allowed for x in inside if x.op == "arg")

    return next(filter(is_head, reversed(epilogue.terms())), None)


def _with_fewest_frames(graph: Graph, clock: Clock) -> Clock:
    """Where the user left FRAMES open, the fewest that every stride divides. A signal is then planned at its middle."""
    while not all(feed.is_given for feed in clock.feeds.values()):
        clock = replace(clock, call=_middle_call(graph, clock)) if clock.is_signal else clock
        breaks = Trace(graph, clock).breaks.values()
        slower = clock.slower(next((each.multiple for each in breaks if each.multiple > 1), 1))
        if slower == clock or any(feed.frames > graph.inputs[k].shape[feed.axis] for k, feed in slower.feeds.items()):
            break
        clock = slower
    return clock


def _middle_call(graph: Graph, clock: Clock) -> int:
    return min(graph.inputs[k].shape[feed.axis] // feed.frames for k, feed in clock.feeds.items()) // 2
