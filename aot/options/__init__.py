"""What a user can ask for. It imports nothing heavy, so that --help is quick."""

from aot.options.table import Options
from aot.options.values import CustomOp, Memory, Pixels

__all__ = ["CustomOp", "Memory", "Options", "Pixels"]
