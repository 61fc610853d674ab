"""What a user can ask for. It imports nothing heavy, so that --help is quick."""

from aot.options.table import Options, PricedOptions
from aot.options.values import Budget, CustomOp, Memory, Pixels, Stream

__all__ = ["Budget", "CustomOp", "Memory", "Options", "Pixels", "PricedOptions", "Stream"]
