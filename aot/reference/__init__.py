"""What each primitive means, in numpy."""

from aot.reference import control, linear, movement, reductions, special  # noqa: F401  (they register their meanings)
from aot.reference.extents import SIZES_DO_NOT_FIT, check_sizes
from aot.reference.folding import FOLDED_ELEMENTS, is_foldable
from aot.reference.interpreter import RunError, elements, evaluate_expr, known, run, run_node, trace

__all__ = [
    "FOLDED_ELEMENTS",
    "SIZES_DO_NOT_FIT",
    "RunError",
    "check_sizes",
    "elements",
    "evaluate_expr",
    "is_foldable",
    "known",
    "run",
    "run_node",
    "trace",
]
