"""Unrolls inner loops on microcontrollers, where a trip's own count and branch cost as much as several operations.

It is done here because compilers do it only at some optimisation levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from aot.ir.expr import Expr
from aot.lowering.statements import Count, For
from aot.ops.requantize import expanded
from aot.targets import Target

_SLOW = {"div", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "pow", "sin", "cos", "quantize"}
_CYCLES_FOR_A_BYTE = 40
"""What a byte of code must save. It is about the ratio of a typical network's cycles to its flash."""
LOOP_CYCLES = 6
"""What a trip's own count and branch take, with the loads that cannot follow one another."""


def is_worth(cycles: float, size: int) -> bool:
    """Whether saving so many cycles is worth so many bytes."""
    return cycles >= _CYCLES_FOR_A_BYTE * size


def cost(expr: Expr) -> int:
    """About how many instructions an element takes."""
    return sum(12 if term.op in _SLOW else 1 for term in expanded(expr).terms() if term.args)


def unroll_factor(exprs: Sequence[Expr], size: int, elements: int, target: Target) -> int:
    """For a scalar loop of `size` trips that computes these expressions, `elements` times in all."""
    terms = {term for expr in exprs for term in expanded(expr).terms()}
    if not target.is_microcontroller or any(t.op in _SLOW - {"quantize"} or t.dtype.itemsize > 4 for t in terms):
        return 1
    weights = {"literal": 0, "cast": 0, "min": 0, "shr": 0, "quantize": 6}
    body = 4 * (1 + sum(weights.get(term.op, 1) for term in terms))

    def gain(factor: int) -> float:
        """Less the cost of the code, which has a second loop for what is left."""
        saved = LOOP_CYCLES * elements * (1 if factor == size else (size - size // factor - size % factor) / size)
        return saved - _CYCLES_FOR_A_BYTE * body * (factor - 1 + (size % factor > 0))

    factors = [factor for factor in range(2, min(size, 8) + 1) if factor <= 4 or factor == size]
    return max([1, *factors], key=lambda factor: gain(factor) if factor > 1 else 0)


def vector_unroll_factor(expr: Expr, size: int, vectors: int, target: Target) -> int:
    """A microcontroller's vector loops cost nothing a trip, but a loop of a few trips is mostly its start."""
    if not target.is_microcontroller or not 1 < size <= 4 or any(term.op in _SLOW for term in expr.terms()):
        return 1
    return size if is_worth(2 * LOOP_CYCLES * vectors / size, 2 * cost(expr) * (size - 1)) else 1


def is_worth_inlining(exprs: Sequence[Expr], elements: int) -> bool:
    """Whether to write out `exp` and the like, whose constants then stay in registers."""
    calls = sum(term.op in ("exp", "sigmoid", "tanh") for expr in exprs for term in expr.terms())
    return calls <= 4 and elements >= 16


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
