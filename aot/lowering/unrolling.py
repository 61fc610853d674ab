"""Unrolls inner loops on microcontrollers, where a trip's own count and branch cost as much as several operations.

It is done here because compilers do it only at some optimisation levels. A `price` is the cycles that a byte of code
must save in one run of a step.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from aot import ops
from aot.ir import Graph
from aot.ir.expr import Expr
from aot.ir.types import is_float
from aot.lowering.statements import Count, For
from aot.ops.requantize import expanded
from aot.options import Options
from aot.targets import Target

_SLOW = {"div", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "pow", "sin", "cos", "quantize"}
_WEIGHT_OF_FLASH = 0.9
"""A further percent of the model's flash must gain so many percent of its time."""
_LEAST_PRICE = 4
_CYCLES_FOR_AN_ELEMENT = 6
_BYTES_FOR_A_STEP = 400
LOOP_CYCLES = 6
"""What a trip's own count and branch take, with the loads that cannot follow one another."""


def price_of_code(graph: Graph, options: Options) -> float:
    """The cycles that a byte of code must save in a call of this model."""
    if options.optimize == "flash":
        return math.inf
    cycles, flash = _rough_cost(graph)
    return max(_WEIGHT_OF_FLASH * cycles / max(flash, 1), _LEAST_PRICE)


def _rough_cost(graph: Graph) -> tuple[float, int]:
    """Cycles, and bytes of flash."""
    steps = [node for node in graph.nodes if not isinstance(node, ops.View)]
    constants = {value for node in steps for value in node.inputs if value.data is not None}
    cycles, flash = 0.0, sum(value.nbytes for value in constants) + _BYTES_FOR_A_STEP * len(steps)
    for node in steps:
        cycles += _CYCLES_FOR_AN_ELEMENT * sum(value.size for value in node.outputs)
        if isinstance(node, ops.Product):
            cycles += node.multiply_adds * (3 if is_float(node.inputs[0].dtype) else 1)
        for region_cycles, region_flash in map(_rough_cost, node.regions):
            cycles += region_cycles * (node.trips if isinstance(node, ops.Loop) else 1)
            flash += region_flash
    return cycles, flash


def cost(expr: Expr) -> int:
    """About how many instructions an element takes."""
    return sum(12 if term.op in _SLOW else 1 for term in expanded(expr).terms() if term.args)


def unroll_factor(exprs: Sequence[Expr], size: int, elements: int, target: Target, price: float) -> int:
    """For a scalar loop of `size` trips that computes these expressions, `elements` times in all."""
    terms = {term for expr in exprs for term in expanded(expr).terms()}
    if not target.is_microcontroller or any(t.op in _SLOW - {"quantize"} or t.dtype.itemsize > 4 for t in terms):
        return 1
    weights = {"literal": 0, "cast": 0, "min": 0, "shr": 0, "quantize": 6}
    divisions = sum(term.op == "quantize" and term.args[1].op != "literal" for term in terms)
    body = 4 * (1 + sum(weights.get(term.op, 1) for term in terms) + 12 * divisions)

    def gain(factor: int) -> float:
        """Less the cost of the code, which has a second loop for what is left."""
        saved = LOOP_CYCLES * elements * (1 if factor == size else (size - size // factor - size % factor) / size)
        return saved - price * body * (factor - 1 + (size % factor > 0))

    factors = [factor for factor in range(2, min(size, 8) + 1) if factor in (2, 3, 4, 8, size)]
    return max([1, *factors], key=lambda factor: gain(factor) if factor > 1 else 0)


def vector_unroll_factor(expr: Expr, size: int, vectors: int, target: Target, price: float) -> int:
    """A microcontroller's vector loops cost nothing a trip, but a loop of a few trips is mostly its start."""
    if not target.is_microcontroller or not 1 < size <= 4 or any(term.op in _SLOW for term in expr.terms()):
        return 1
    return size if LOOP_CYCLES * vectors / size >= price * max(cost(expr), 1) * (size - 1) else 1


def is_worth_inlining(exprs: Sequence[Expr], elements: int, price: float) -> bool:
    """Whether to write out `exp` and the like, whose constants then stay in registers."""
    calls = sum(term.op in ("exp", "sigmoid", "tanh") for expr in exprs for term in expr.terms())
    return calls <= 4 and elements >= 16 and price < math.inf


@dataclass(frozen=True)
class Trip:
    """A loop, and what each of its trips covers."""

    loop: For
    offsets: range
    """From the loop's index to each scalar or vector."""
    count: Count = None


def trips(variable: str, size: int | str, lanes: int, factor: int) -> list[Trip]:
    """Loops over an axis: `factor` vectors at a time, then one at a time, and then part of one."""
    if isinstance(size, str):
        return _trips_at_run_time(variable, size, lanes, factor)
    unrolled, whole = size - size % (lanes * factor), size - size % lanes
    each = [
        Trip(For(variable, unrolled, 0, lanes * factor), range(0, lanes * factor, lanes)),
        Trip(For(variable, whole, unrolled, lanes), range(1)),
        Trip(For(variable, size, whole, lanes), range(1), size - whole),
    ]
    return [trip for trip in each if trip.loop.trips]


def _trips_at_run_time(variable: str, size: str, lanes: int, factor: int) -> list[Trip]:
    unrolled, whole = (size if step == 1 else f"{size} - {size} % {step}" for step in (lanes * factor, lanes))
    each = [Trip(For(variable, unrolled, 0, lanes * factor), range(0, lanes * factor, lanes))]
    if factor > 1:
        each.append(Trip(For(variable, whole, unrolled, lanes), range(1)))
    if lanes > 1:
        each.append(Trip(For(variable, size, whole, lanes), range(1), f"(int)({size} % {lanes})"))
    return each
