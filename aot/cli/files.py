"""The reports that a verb writes."""

from aot.side_files import reports

__all__ = ["reports"]
