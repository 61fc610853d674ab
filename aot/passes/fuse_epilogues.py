"""Makes a `map` the epilogue of the convolution, product, pool, reduction or normalisation before it."""

from aot import ops
from aot.ir import Graph, Value
from aot.ir.expr import arg
from aot.passes.formulas import MOST_OPERANDS, MOST_TERMS, with_epilogue
from aot.passes.layouts import has_unit_stride, source
from aot.passes.producers import Producer
from aot.passes.rewrite import Uses, rewrite

_FEWEST_REPEATS = 8
"""An operand with gaps that is broadcast so many times is worth a dense copy."""


def fuse_epilogues(graph: Graph) -> Graph:
    return rewrite(graph, _fuse, ops.Map)


def _fuse(node: ops.Map, uses: Uses) -> Value | None:
    for position in range(len(node.inputs)):
        if (producer := Producer.of(node, position, uses)) and (result := _fused(node, position, producer)):
            return result
    return None


def _fused(node: ops.Map, position: int, producer: Producer) -> Value | None:
    main = producer.node
    before = arg(0, main.output.dtype) if main.epilogue is None else main.epilogue
    extras, arguments = list(main.extras), []
    for operand in node.inputs:
        if operand is node.inputs[position]:
            arguments.append(before)
            continue
        extra = producer.aligned(operand)
        if extra is None:
            return None
        if not has_unit_stride(source(extra)[1]):
            if extra.size * _FEWEST_REPEATS > main.output.size:
                return None
            extra = ops.compute(lambda element: element, extra)
        extras.append(extra)
        arguments.append(arg(len(extras), extra.dtype))
    expr = node.expr.substitute(arguments)
    if len(extras) > MOST_OPERANDS or len(expr.terms()) > MOST_TERMS:
        return None
    with ops.standing_for(main.origin, node.origin):
        return producer.restored(with_epilogue(main, expr, extras))
