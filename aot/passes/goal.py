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
    unpacks_panels: bool = False
    """Whether weights with a scale for each block can be dequantised a panel at a time."""

    @staticmethod
    def of(options: Options, target: Target) -> Goal:
        limited = (
            options.optimize != "speed"
            or options.max_ram is not None
            or options.max_flash is not None
            or bool(options.fit)
        )
        is_large = not target.is_microcontroller
        return Goal(target, is_large and not limited, options.updatable, is_large and options.stream_weights is None)
