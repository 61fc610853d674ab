"""Rewrites of the graph IR, one file each. docs/passes.md describes them.

A pass's file is named for it, verb first, and `pipeline` lists them. The files with a noun for a name are helpers.
"""

from aot.passes.pipeline import NEEDED, PASS_NAMES, Observer, check_pass_names, optimize, prepare

__all__ = ["NEEDED", "PASS_NAMES", "Observer", "check_pass_names", "optimize", "prepare"]
