"""All the RAM and flash that a model takes in a product."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Totals:
    """In bytes."""

    scratch: int
    state: int
    io: int
    """Inputs and outputs that are not in scratch."""
    statics: int
    stack: int
    weights: int
    code: int
    """With the library routines that it calls, and all else that is stored."""

    @property
    def ram(self) -> int:
        return self.scratch + self.state + self.io + self.statics + self.stack

    @property
    def flash(self) -> int:
        return self.weights + self.code

    @property
    def ram_parts(self) -> str:
        parts = {
            "scratch": self.scratch,
            "state": self.state,
            "inputs and outputs": self.io,
            "statics": self.statics,
            "stack": self.stack,
        }
        return ", ".join(f"{size:,} of {part}" for part, size in parts.items() if size)

    @property
    def flash_parts(self) -> str:
        return f"{self.weights:,} of weights, {self.code:,} of code"
