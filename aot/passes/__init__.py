"""Rewrites of the graph IR, one file each. docs/passes.md describes them."""

from aot.passes.pipeline import PASS_NAMES, Observer, check_pass_names, optimize

__all__ = ["PASS_NAMES", "Observer", "check_pass_names", "optimize"]
