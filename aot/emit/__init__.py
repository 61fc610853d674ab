"""Writes a plan as C."""

from aot.emit.names import check_options, default_name
from aot.emit.signature import EntryParameter
from aot.emit.sources import Sources, emit

__all__ = ["EntryParameter", "Sources", "check_options", "default_name", "emit"]
