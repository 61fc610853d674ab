"""What the passes that trade size for speed know of the options and the target."""

from __future__ import annotations

from dataclasses import dataclass

from aot.options import Options
from aot.targets import Target


@dataclass(frozen=True)
class Goal:
    target: Target
    spends_memory: bool = False
    """Whether somewhat more RAM and flash are a fair price for speed."""
    updatable: bool = False
    """Whether the graph's form must not depend on the values that training gives."""

    @staticmethod
    def of(options: Options, target: Target) -> Goal:
        limited = (
            options.optimize != "speed"
            or options.max_ram is not None
            or options.max_flash is not None
            or bool(options.fit)
        )
        return Goal(target, not limited and not target.is_microcontroller, options.updatable)
