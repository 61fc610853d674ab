"""Keeps in integers a float state that is only ever read through one `quantize`."""

from collections.abc import Iterator

import numpy as np

from aot import ops
from aot.ir import Graph, Model, Node, Value, placeholder
from aot.ir.expr import Expr, arg
from aot.ir.types import F32, integer_range, is_integer, is_narrow
from aot.passes.formulas import build_map, with_epilogue
from aot.passes.layouts import composed_view
from aot.reference import evaluate_expr
from aot.state.variables import StateVariable, rebuild_nodes, variables_of, with_variables


def keep_in_integers(model: Model) -> Model:
    for position in range(len(model.states)):
        variable = variables_of(model)[position]
        if variable.old.dtype != F32:
            continue
        moved = _moved(model.graph, variable.old)
        exposed = [y for y in model.graph.outputs if y in moved]
        if exposed not in ([], [variable.new]):  # the floats are seen elsewhere than in the next state
            continue
        roundings = set(_roundings(model.graph, moved))
        rounding = roundings.pop() if len(roundings) == 1 else None
        if rounding is not None:
            model = _converted(model, position, moved, rounding)
    return model


def _elements_of(node: Node) -> list[int]:
    """The operands whose elements the node only moves."""
    if isinstance(node, ops.View | ops.Concat):
        return list(range(len(node.inputs)))
    return [0, 2] if isinstance(node, ops.Scatter) and node.combine is None else []


def _moved(graph: Graph, old: Value) -> set[Value]:
    """The state, and the values that hold some of its elements as they are."""
    moved = {old}
    for node in graph.nodes:
        if any(node.inputs[position] in moved for position in _elements_of(node)):
            moved.add(node.output)
    return moved


def _arguments_among(node: Node, values: set[Value]) -> set[Expr]:
    """The arguments of a node's formula that stand for one of the values."""
    if isinstance(node, ops.WithEpilogue):
        return {arg(k, x.dtype) for k, x in enumerate(node.extras, 1) if x in values}
    if isinstance(node, ops.Map):
        return {arg(k, x.dtype) for k, x in enumerate(node.inputs) if x in values}
    return set()


def _roundings(graph: Graph, moved: set[Value]) -> Iterator[Expr | None]:
    """For each use of these values, the `quantize` of argument 0 that it is, or None if it is anything else."""
    for node in graph.nodes:
        count = sum(x in moved for x in node.inputs)
        if not count or node.outputs[0] in moved:
            continue
        formula = ops.formula_of(node)
        read = _arguments_among(node, moved)
        if formula is None or formula in read or len(read) < count:
            yield None
            continue
        for term in formula.terms():
            if not read.isdisjoint(term.args):
                is_fixed = _has_fixed_grid(term, "quantize") and is_integer(term.dtype) and not is_narrow(term.dtype)
                yield term.transform(lambda x: arg(0, F32) if x.op == "arg" else None) if is_fixed else None


def _has_fixed_grid(term: Expr, op: str) -> bool:
    return term.op == op and all(x.op == "literal" for x in term.args[1:])


def _converted(model: Model, position: int, moved: set[Value], rounding: Expr) -> Model:
    variables = variables_of(model)
    variable = variables[position]
    stored = placeholder(rounding.dtype, variable.old.shape, variable.old.name)
    changed = {variable.old: stored}

    def in_integers(x: Value) -> Value:
        if x in moved:
            return changed[x]
        return _quantized(changed.get(x, x), rounding, is_shared=model.graph.uses[x] > 1)

    def rule(node: Node) -> Value | None:
        if moved.isdisjoint(node.inputs):
            return None
        if node.output not in moved:
            return _without_rounding(node, moved, changed)
        elements = _elements_of(node)
        inputs = [in_integers(x) if k in elements else changed.get(x, x) for k, x in enumerate(node.inputs)]
        return composed_view(inputs[0], node.layout) if isinstance(node, ops.View) else ops.rebuild(node, inputs).output

    rebuild_nodes(model.graph, changed, rule)
    first = np.zeros((), F32) if variable.port.initial is None else variable.port.initial
    variables = [each.after(changed) for each in variables]
    with ops.standing_for([f"state {stored.name!r}"]):
        variables[position] = StateVariable.of(stored, in_integers(variable.new), evaluate_expr(rounding, [first]))
    return with_variables(model, variables, changed)


def _without_rounding(node: Node, moved: set[Value], changed: dict[Value, Value]) -> Value:
    formula = ops.formula_of(node)
    read = _arguments_among(node, moved)
    assert formula is not None
    formula = formula.transform(
        lambda term: None if read.isdisjoint(term.args) else arg(term.args[0].value, term.dtype)
    )
    inputs = [changed.get(x, x) for x in node.inputs]
    if isinstance(node, ops.WithEpilogue):
        return with_epilogue(node, formula, inputs[node.main_count :], inputs[: node.main_count])
    return build_map(formula, inputs, node.output.shape)


def _quantized(x: Value, rounding: Expr, *, is_shared: bool) -> Value:
    """Where `x` was dequantised from this very grid, those integers. A shared layer is not computed again for that."""
    node = x.node
    if isinstance(node, ops.View):
        return composed_view(_quantized(node.inputs[0], rounding, is_shared=is_shared), node.layout)
    if isinstance(node, ops.Concat):
        return ops.concat([_quantized(part, rounding, is_shared=is_shared) for part in node.inputs], node.axis)
    formula = ops.formula_of(node) if node else None
    if formula is not None and _has_fixed_grid(formula, "dequantize") and _undoes(rounding, formula):
        if isinstance(node, ops.Map):
            return build_map(formula.args[0], node.inputs, x.shape)
        if isinstance(node, ops.WithEpilogue) and not is_shared:
            return with_epilogue(node, formula.args[0], node.extras)
    return build_map(rounding, [x], x.shape)


def _undoes(rounding: Expr, dequantize: Expr) -> bool:
    """Exporters often give the two scales other last bits, so every level is tried."""
    integers = dequantize.args[0]
    if integers.dtype != rounding.dtype or integers.dtype.itemsize > 2:
        return False
    low, high = integer_range(integers.dtype)
    levels = np.arange(low, high + 1).astype(integers.dtype)
    alone = dequantize.transform(lambda term: arg(0, integers.dtype) if term is integers else None)
    return bool((evaluate_expr(rounding.substitute([alone]), [levels]) == levels).all())
