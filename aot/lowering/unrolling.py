"""Unrolls inner loops on microcontrollers, where a trip's own count and branch cost as much as several operations.

It is done here because compilers do it only at some optimisation levels.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from aot.ir.expr import Expr
from aot.lowering.statements import Loop
from aot.ops.requantize import expanded
from aot.targets import Target

_SLOW = {"div", "sqrt", "exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "pow", "sin", "cos", "quantize"}
_FEWEST_ELEMENTS = 192
"""For fewer, the cycles that are saved are not worth the code."""


def cost(expr: Expr) -> int:
    """About how many instructions an element takes."""
    return sum(12 if term.op in _SLOW else 1 for term in expanded(expr).terms() if term.args)


def unroll_factor(exprs: Sequence[Expr], size: int, elements: int, target: Target) -> int:
    """For a scalar loop of `size` trips that computes these expressions, `elements` times in all."""
    if not target.is_microcontroller or elements < _FEWEST_ELEMENTS:
        return 1
    terms = {term for expr in exprs for term in expanded(expr).terms()}
    if any(term.op in _SLOW - {"quantize"} or term.dtype.itemsize > 4 for term in terms):
        return 1
    work = sum(term.op not in ("literal", "cast", "min", "shr") for term in terms)
    most = 4 if work <= 14 else 2 if work <= 24 else 1
    if size <= 2 * most and work * size <= 32:
        return max(size, 1)
    return next((factor for factor in (most, most - 1) if factor > 1 and size % factor == 0), min(most, size))


def is_worth_inlining(exprs: Sequence[Expr], elements: int) -> bool:
    """Whether to write out `exp` and the like, whose constants then stay in registers."""
    calls = sum(term.op in ("exp", "sigmoid", "tanh") for expr in exprs for term in expr.terms())
    return calls <= 4 and elements >= 16


@dataclass(frozen=True)
class Trip:
    """A loop, and what each of its trips covers."""

    loop: Loop
    offsets: range
    """From the loop's index to each scalar or vector."""
    count: int | None = None
    """The lanes in use, if not all."""


def trips(variable: str, size: int, lanes: int, factor: int) -> list[Trip]:
    """Loops over an axis: `factor` vectors at a time, then one at a time, and then part of one."""
    unrolled, whole = size - size % (lanes * factor), size - size % lanes
    each = [
        Trip(Loop(variable, unrolled, 0, lanes * factor), range(0, lanes * factor, lanes)),
        Trip(Loop(variable, whole, unrolled, lanes), range(1)),
        Trip(Loop(variable, size, whole, lanes), range(1), size - whole),
    ]
    return [trip for trip in each if trip.loop.trips]
