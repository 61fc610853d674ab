"""What a user can ask for. It imports nothing heavy, so that --help is quick."""

from aot.options.table import LeanestOptions, Options, PricedOptions
from aot.options.values import Budget, CustomOp, Memory, Pixels, Stream

__all__ = ["Budget", "CustomOp", "LeanestOptions", "Memory", "Options", "Pixels", "PricedOptions", "Stream"]
