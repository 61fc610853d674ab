"""Graph to program: kernel choice, tiles and weight packing."""

from aot.lowering.models import lower

__all__ = ["lower"]
