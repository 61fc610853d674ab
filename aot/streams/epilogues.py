"""Takes out of a layer the part of its epilogue that would keep its frames from being carried over."""

from aot import ops
from aot.ir import Graph, Node, Value
from aot.ir.expr import Expr, arg
from aot.passes.formulas import build_map, with_epilogue
from aot.passes.rewrite import Uses, sweep
from aot.streams.clock import Clock
from aot.streams.timelines import Trace


def split_epilogues(graph: Graph, clock: Clock) -> Graph:
    """As where a positional encoding is added to a layer's result."""
    trace = Trace(graph, clock)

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

    split = sweep(graph, visit, ops.Product, ops.Pool)
    return split if len(Trace(split, clock).links) > len(trace.links) else graph


def _is_per_channel(x: Value) -> bool:
    return x.static and x.size == x.shape[-1]


def _longest_head(epilogue: Expr, allowed: set[Expr]) -> Expr | None:
    """The last term through which alone the plain result is used, and that has no other arguments but these."""
    plain = next((term for term in epilogue.terms() if term.op == "arg" and term.value == 0), None)

    def is_head(head: Expr) -> bool:
        inside = head.terms()
        others = (term for term in epilogue.terms() if term not in inside)
        leaks = any(x is not head and x in inside and plain in x.terms() for term in others for x in term.args)
        return plain in inside and not leaks and all(x is plain or x in allowed for x in inside if x.op == "arg")

    return next(filter(is_head, reversed(epilogue.terms())), None)
