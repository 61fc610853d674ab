"""A record per CPU."""

from aot.targets.catalog import TARGET_NAMES, resolve_target
from aot.targets.target import Target

__all__ = ["TARGET_NAMES", "Target", "resolve_target"]
