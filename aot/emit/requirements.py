"""What a model needs of the C compiler. The file checks each with an #error that gives the way out."""

import re
from dataclasses import dataclass

import numpy as np

from aot.emit.names import comment
from aot.ir import Graph, Node
from aot.ir.expr import Expr
from aot.ir.types import F32, F64
from aot.options import Options
from aot.targets import Target
from aot.targets.guards import FLOATS, Guard

_FULL_FLOATS = "(Keil: -ffp-mode=full)"


@dataclass(frozen=True)
class Requirement:
    broken_if: str
    """A condition for the preprocessor."""
    message: str


def requirements(graph: Graph, code: str, target: Target, options: Options) -> list[Requirement]:
    """`code` is the C of the kernels and of all that they call."""
    found = [
        Requirement("defined(__cplusplus)", "this file is C; build it as C (-x c), and include its header from C++"),
        Requirement(
            "defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__",
            "this code is for little-endian CPUs",
        ),
        *(_of_target(guard, target) for guard in target.guards if re.search(guard.needed_by, code)),
    ]
    if options.threads > 1:
        message = f"this code is for {options.threads} threads; build it with -fopenmp"
        found.append(Requirement("!defined(_OPENMP)", message))
    if not re.search(FLOATS, code):
        return found
    found.append(
        Requirement(
            "defined(__FAST_MATH__) || (defined(__ASSOCIATIVE_MATH__) && __FINITE_MATH_ONLY__)",
            f"this code relies on the order of its float arithmetic; build it with -fno-fast-math {_FULL_FLOATS}",
        )
    )
    if node := next(filter(_relies_on_infinity_or_nan, graph.all_nodes()), None):
        where = comment(", ".join(node.origin) or node.op).replace('"', "'")
        message = f"the model relies on infinity or NaN in {where}; build it with -fno-finite-math-only {_FULL_FLOATS}"
        found.append(Requirement("defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__", message))
    return found


def _of_target(guard: Guard, target: Target) -> Requirement:
    message = f"this code for {target.name} needs {guard.feature}; build it with {guard.flags}"
    if guard.fallback:
        message += f", or generate it for --target {guard.fallback}"
    return Requirement(f"!({guard.condition})", message)


def _relies_on_infinity_or_nan(node: Node) -> bool:
    """As a mask or a test for missing values does. The start of a maximum is the kernel's own, and may be finite."""
    numbers = [x.data for x in node.inputs if x.data is not None and x.dtype in (F32, F64)]
    for _, attribute in node.attributes():
        if isinstance(attribute, Expr):
            terms = attribute.transform(_without_infinite_case).terms()
            if any(term.op == "isnan" for term in terms):
                return True
            numbers += [term.value for term in terms if term.op == "literal" and term.dtype in (F32, F64)]
        elif isinstance(attribute, float | np.floating):
            numbers.append(np.asarray(attribute))
    return not all(np.isfinite(each).all() for each in numbers)


def _without_infinite_case(term: Expr) -> Expr | None:
    """A case that only passes an infinity on, as that of a power does, cannot arise from finite numbers."""
    if term.op == "where" and term.args[0].op == "eq":
        tested, chosen = term.args[0].args[1], term.args[1]
        if all(each.op == "literal" and np.isinf(each.value) for each in (tested, chosen)):
            return term.args[2]
    return None
