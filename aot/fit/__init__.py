"""--fit: the fastest build whose measured totals are within a budget."""

from aot.fit.search import compile_to_fit

__all__ = ["compile_to_fit"]
