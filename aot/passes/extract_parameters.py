"""For --updatable: takes the numbers that retraining changes out of formulas, so that no code is built around them.

Arrays are data already. Each scalar becomes a `parameter`, one for each place where it is used.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from aot import ops
from aot.errors import CompileError
from aot.ir import Array, Graph, Node, Value
from aot.ir.expr import Expr, arg, call
from aot.ir.types import ACTIVATION_TYPES, I32, integer_range, is_float, is_integer
from aot.ops.requantize import REQUANTIZATIONS, Rounding
from aot.passes.goal import Goal
from aot.passes.rewrite import Uses, rewrite
from aot.reference import known

IsLearned = Callable[[Expr, int, Array], bool]
"""Takes an operation, the position of an operand, and the number that it is."""
_SCALING = slice(1, 4)
"""A requantisation's multiplier and its two shifts."""


def extract_quantization(graph: Graph, goal: Goal) -> Graph:
    """Scales, zero points, and the multipliers and shifts that come from them."""
    if not goal.updatable:
        return graph
    quantized = set[Value]()

    def rule(node: Node, uses: Uses) -> Value | None:
        if isinstance(node, ops.Trees):
            raise CompileError(
                f"{', '.join(node.origin)}: training decides the size of each tree, so new trees need new code; "
                "leave out --updatable"
            )
        if node.outputs[0].static:
            return None
        on_steps = any(x in quantized or x.dtype in ACTIVATION_TYPES for x in (*node.inputs, *node.outputs))
        new = _in_padding(node)
        new = _in_formula(new, partial(_is_of_steps, _saturations(node)) if on_steps else _is_of_conversion)
        if on_steps and not (isinstance(node, ops.Reduce) and node.kind.startswith("arg")):
            quantized.update(y for y in new.outputs if is_integer(y.dtype))
        return None if new is node else new.output

    return rewrite(graph, rule)


def extract_scalars(graph: Graph, goal: Goal) -> Graph:
    """The floats that are left once formulas have been recognised, such as a lone bias or a slope."""
    if not goal.updatable:
        return graph

    def rule(node: Node, uses: Uses) -> Value | None:
        new = _in_formula(node, _is_learned_float)
        return None if new is node else new.output

    return rewrite(graph, rule)


def _is_of_conversion(term: Expr, position: int, number: Array) -> bool:
    return term.op in ("quantize", "dequantize")


def _saturations(node: Node) -> set[int]:
    """The limits of the types that its formula narrows to."""
    formula = ops.formula_of(node)
    narrow = (
        [] if formula is None else [t.dtype for t in formula.terms() if t.op == "cast" and t.dtype in ACTIVATION_TYPES]
    )
    return {limit for dtype in narrow for limit in integer_range(dtype)}


def _is_of_steps(saturations: set[int], term: Expr, position: int, number: Array) -> bool:
    """All but masks, and the limits of a type."""
    if not is_integer(number.dtype) or term.op in ("and", "or", "xor", "quantize", "dequantize"):
        return _is_of_conversion(term, position, number)
    is_limit = term.op in ("min", "max") or (term.op in REQUANTIZATIONS and position >= len(term.args) - 2)
    return not (is_limit and number.dtype == I32 and int(number) in saturations)


def _is_learned_float(term: Expr, position: int, number: Array) -> bool:
    """Training does not end on a whole number or a half, as the limits of ReLU6 are."""
    is_learned = is_float(number.dtype) and np.isfinite(number) and float(number) % 0.5 != 0
    return bool(is_learned) or _is_of_conversion(term, position, number)


def _in_padding(node: Node) -> Node:
    """Padding holds the zero point. A convolution's own is part of its kernel, so a `pad` takes that over."""
    if node.inputs[:1] and node.inputs[0].dtype not in ACTIVATION_TYPES:
        return node
    if isinstance(node, ops.Pad) and (fill := known(node.inputs[1])) is not None:
        return ops.rebuild(node, [node.inputs[0], ops.parameter(fill)])
    if not isinstance(node, ops.Conv):
        return node
    if node.is_padded:
        return node.with_pad_apart(ops.parameter(np.asarray(node.fill, node.inputs[0].dtype)))
    return replace(node, fill=0)


def _in_formula(node: Node, is_learned: IsLearned) -> Node:
    formula = ops.formula_of(node)
    if formula is None:
        return node
    # An epilogue's argument 0 is the plain result, and its others come after the main inputs.
    skipped = node.main_count - 1 if isinstance(node, ops.WithEpilogue) else 0
    first = int(isinstance(node, ops.WithEpilogue))
    inputs = list(node.inputs)

    def numbers(term: Expr, most: float) -> Array | None:
        if term.op == "arg" and term.value >= first and inputs[term.value + skipped].size <= most:
            return known(inputs[term.value + skipped])
        return np.asarray(term.value) if term.op == "literal" else None

    def parameter(data: Array) -> Expr:
        inputs.append(ops.parameter(data, node.output.rank))
        return arg(len(inputs) - 1 - skipped, data.dtype)

    def change(term: Expr) -> Expr | None:
        operands = list(term.args)
        scaling = [numbers(each, np.inf) for each in operands[_SCALING]] if term.op == Rounding.TWICE.value else []
        if len(arrays := [each for each in scaling if each is not None]) == 3:
            # Channels may agree on a shift by chance, so each has its own if it has its own multiplier.
            operands[_SCALING] = map(parameter, np.broadcast_arrays(*arrays))
        for position, given in enumerate(operands):
            number = numbers(given, 1)
            if number is not None and is_learned(term, position, number.reshape(())):
                operands[position] = parameter(number.reshape(()))
        return call(term.op, *operands, dtype=term.dtype) if operands else None

    new = formula.transform(change)
    if new is formula:
        return node
    if isinstance(node, ops.Map):
        return replace(node, inputs=tuple(inputs), expr=new)
    assert isinstance(node, ops.WithEpilogue)
    return replace(node, inputs=tuple(inputs), epilogue=new)
