"""The builds of one model that --fit chooses among."""

from dataclasses import dataclass, replace

from aot.compiler import Compilation, Progress, regenerated
from aot.harness.build import Build
from aot.harness.totals import measure_totals
from aot.memory import limits
from aot.memory.totals import Totals
from aot.options import Budget, PricedOptions

_PRICES = (*(2 ** (step / 4) for step in range(-4, 44)), 1e9)
"""In cycles for a byte of flash. Each layer takes the kernel that is cheapest at a price, so a higher one gives up
speed first where that saves the most."""
RUNGS = range(len(_PRICES))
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
        self.unlimited, self.build, self.progress = unlimited, build, progress
        self._made: dict[tuple[int, int, int], Measured] = {}
        self._totals: dict[str, Totals] = {}

    def within(self, rung: int, ram: int, spare: int = 0) -> Measured:
        """The fastest on this rung that needs no more RAM in all, or the smallest if there is none."""
        max_ram = ram - self.unlimited.io_size
        while True:
            found = self._planned(rung, max(max_ram, 1), spare)
            planned = limits.ram(found.compilation.plan)
            if found.totals.ram <= ram or planned > max_ram:
                return found
            # The stack and the statics are only known now.
            max_ram = planned - (found.totals.ram - ram)

    def least(self, rung: int, ram: int) -> Budget:
        """A budget that this rung fits, with no more than `ram` if that can be."""
        ram = self.within(rung, ram).totals.ram
        # A search within that much may take another plan.
        while (totals := self.within(rung, ram).totals).ram > ram:
            ram = totals.ram
        return Budget(ram, totals.flash)

    def _planned(self, rung: int, max_ram: int, spare: int) -> Measured:
        key = (rung, max_ram, spare)
        if key not in self._made:
            self.progress(f"fitting: build {len(self._made) + 1}")
            options = PricedOptions(**vars(self.unlimited.options), price=_PRICES[rung], spare=spare)
            options = replace(options, max_ram=max_ram, optimize="flash" if rung == RUNGS[-1] else "speed")
            try:
                self._made[key] = self._measured(regenerated(self.unlimited, options))
            except limits.NoPlanFits as refusal:
                if refusal.least <= max_ram:
                    raise
                self._made[key] = self._planned(rung, refusal.least, spare)
        return self._made[key]

    def _measured(self, compilation: Compilation) -> Measured:
        source = compilation.sources.source
        if source not in self._totals:
            self._totals[source] = measure_totals(compilation, self.build)
        return Measured(compilation, self._totals[source])
