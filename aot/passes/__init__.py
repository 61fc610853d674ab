"""Rewrites of the graph IR, one file each. docs/passes.md describes them."""

from aot.passes.pipeline import NEEDED, PASS_NAMES, Observer, check_pass_names, optimize, prepare

__all__ = ["NEEDED", "PASS_NAMES", "Observer", "check_pass_names", "optimize", "prepare"]
