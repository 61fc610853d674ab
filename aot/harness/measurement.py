"""What `aotc bench` finds, on this machine, under an emulator or on a board."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from aot.targets.timings import Flash


@dataclass(frozen=True)
class Footprint:
    """Of a microcontroller's image that holds `run_in` and the library routines that it calls, in bytes."""

    flash: int
    code: int
    """The part of `flash` that is not constant data."""
    statics: int


@dataclass(frozen=True)
class ModelledCycles:
    core: str
    flash: Flash | None
    """None for memory without wait states."""
    total: int
    waiting: int
    """The part of `total` that is spent waiting for flash."""
    steps: list[int]


@dataclass(frozen=True)
class Spread:
    mean: float
    worst: float
    worst_call: int
    """Counting from 0."""

    @staticmethod
    def of(figures: Sequence[float]) -> "Spread":
        return Spread(statistics.fmean(figures), max(figures), figures.index(max(figures)))


@dataclass(frozen=True)
class Series:
    """Of one call after another, from a reset."""

    calls: int
    measured: Spread
    modelled_cycles: Spread | None


@dataclass(frozen=True)
class Measurement:
    machine: str
    unit: Literal["microseconds", "instructions", "cycles"]
    total: float
    """Of one call, built without the step hook. A time is the median."""
    fastest: float
    calls: int
    steps: list[float]
    """Each step's part of one call, at its fastest, less the cost of measuring it."""
    stack: int | None
    """The most bytes that this call used, library routines included. A board does not say."""
    footprint: Footprint | None
    modelled_cycles: ModelledCycles | None = None
    notes: list[str] = field(default_factory=list)
    series: Series | None = None
    sizes: dict[str, int] = field(default_factory=dict)
    """Of the ranged dimensions in this call."""
