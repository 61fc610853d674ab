"""The builds of one model that --fit chooses among."""

from dataclasses import dataclass, replace

from aot.compiler import Compilation, Progress, regenerated
from aot.harness.build import Build
from aot.harness.totals import measure_totals
from aot.memory import limits
from aot.memory.totals import Totals
from aot.options import Budget

RUNGS = range(2)
"""From the fastest kernels to the smallest."""


@dataclass(frozen=True)
class Measured:
    compilation: Compilation
    totals: Totals

    def fits(self, budget: Budget) -> bool:
        return self.totals.ram <= budget.ram and self.totals.flash <= budget.flash


class Builds:
    """Makes and measures each only once."""

    def __init__(self, unlimited: Compilation, build: Build, progress: Progress) -> None:
        self._unlimited, self._build, self._progress = unlimited, build, progress
        self._made: dict[tuple[int, int], Measured] = {}
        self._totals: dict[str, Totals] = {}

    def within(self, rung: int, ram: int) -> Measured:
        """The fastest on this rung that needs no more RAM in all, or the smallest if there is none."""
        room = ram - self._unlimited.io_size
        while True:
            found = self._planned(rung, max(room, 1))
            planned = limits.ram(found.compilation.plan)
            if found.totals.ram <= ram or planned > room:
                return found
            # The stack and the statics are only known now.
            room = planned - (found.totals.ram - ram)

    def least(self, rung: int, ram: int) -> Budget:
        """A budget that this rung fits, with no more than `ram` if that can be."""
        ram = self.within(rung, ram).totals.ram
        # A search within that much may take another plan.
        while (totals := self.within(rung, ram).totals).ram > ram:
            ram = totals.ram
        return Budget(ram, totals.flash)

    def _planned(self, rung: int, room: int) -> Measured:
        if (rung, room) not in self._made:
            self._progress(f"fitting: build {len(self._made) + 1}")
            options = replace(self._unlimited.options, max_ram=room, optimize="flash" if rung else "speed")
            try:
                self._made[rung, room] = self._measured(regenerated(self._unlimited, options))
            except limits.NoPlanFits as refusal:
                if refusal.least <= room:
                    raise
                self._made[rung, room] = self._planned(rung, refusal.least)
        return self._made[rung, room]

    def _measured(self, compilation: Compilation) -> Measured:
        source = compilation.sources.source
        if source not in self._totals:
            self._totals[source] = measure_totals(compilation, self._build)
        return Measured(compilation, self._totals[source])
