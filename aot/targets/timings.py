"""The cycles that Cortex-M cores take, as tables, from the timings that Arm publishes. docs/cycles.md has the rules."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property

from aot.targets.instructions import PC, DecodedInstruction, TimingClass

__all__ = [
    "CORTEX_M0",
    "CORTEX_M0PLUS",
    "CORTEX_M3",
    "CORTEX_M4",
    "CORTEX_M55",
    "LIKE_CORTEX_M7",
    "TYPICAL_FLASH",
    "DecodedInstruction",
    "Flash",
    "Pipeline",
    "Rule",
    "TimingClass",
    "Timings",
    "Unit",
]


class Unit(IntEnum):
    """A part of the core that an instruction can keep busy while later ones use the others."""

    NONE = 0
    MEMORY = 1
    INTEGER = 2
    MULTIPLY = 3


@dataclass(frozen=True, kw_only=True)
class Rule:
    """The timing of one kind of instruction."""

    cycles: int = 1
    """Until the next instruction can issue, apart from the words of a pair or a list."""
    late_result: bool = False
    early_operands: bool = False
    """It waits a cycle for a late result of the instruction before it."""
    address_phase: bool = False
    """It waits a cycle for the bus, unless that cycle overlaps a load before it."""
    unit: Unit = Unit.NONE
    busy: int = 0
    """Cycles for which it holds its unit, if that is longer than it takes to issue."""
    late_target: bool = False
    """As a branch, it learns its target a cycle later than others."""


_ONE_CYCLE = Rule()


@dataclass(frozen=True, kw_only=True)
class Timings:
    """Of one core, with memory that has no wait states."""

    core: str
    rules: Mapping[TimingClass, Rule] = field(compare=False, repr=False)
    """A kind that is left out takes one cycle."""
    taken_branch: int = 1
    """Further cycles to refill the pipeline."""
    unaligned_target: int = 0
    """Further cycles when a branch lands on a 32-bit instruction that straddles two words."""
    unaligned_transfer: int = 0
    """Further cycles for each extra piece into which an unaligned load or store is split."""
    bus_words: int = 1

    def cycles(self, instructions: Iterable[DecodedInstruction]) -> int:
        """Of straight-line code, with no branch taken and every access aligned."""
        pipeline = Pipeline(self)
        for instruction in instructions:
            pipeline.issue(instruction)
        return pipeline.now

    @cached_property
    def rule_for(self) -> dict[TimingClass, Rule]:
        return dict.fromkeys(TimingClass, _ONE_CYCLE) | dict(self.rules)

    def duration(self, instruction: DecodedInstruction) -> int:
        """Cycles from its issue until the next instruction can issue."""
        cycles = self.rule_for[instruction.kind].cycles
        if instruction.kind in (TimingClass.PAIR, TimingClass.MULTIPLE):
            cycles += -(-instruction.transfers // self.bus_words)
        return cycles

    def occupancy(self, instruction: DecodedInstruction) -> int:
        """Cycles from its issue until its unit is free, where that is later than its duration."""
        return (
            instruction.transfers
            if instruction.kind == TimingClass.VECTOR_GATHER
            else self.rule_for[instruction.kind].busy
        )

    def interlock(self, previous: DecodedInstruction | None, instruction: DecodedInstruction) -> int:
        """Cycles that it waits, given the instruction just before it. After a taken branch there is none."""
        rule = self.rule_for[instruction.kind]
        if previous is None:
            return int(rule.address_phase)
        depends = not previous.results.isdisjoint(instruction.operands)
        waits_for_bus = rule.address_phase and (depends or previous.kind != TimingClass.LOAD)
        waits_for_result = depends and rule.early_operands and self.rule_for[previous.kind].late_result
        return waits_for_bus + waits_for_result

    def refill(self, instruction: DecodedInstruction) -> int:
        """Further cycles when it branches."""
        if instruction.kind in (TimingClass.BRANCH, TimingClass.CALL, TimingClass.REGISTER_BRANCH):
            return self.taken_branch + self.rule_for[instruction.kind].late_target
        return self.taken_branch + 1 if PC in instruction.results else 0


class Pipeline:
    """A core part of the way through straight-line code."""

    def __init__(self, timings: Timings) -> None:
        self.timings = timings
        self.now = 0
        self._previous: DecodedInstruction | None = None
        self._free_at = [0] * len(Unit)

    def stall(self, instruction: DecodedInstruction) -> int:
        """Cycles that it would wait if it came next. On an M3 or M4 a load waits one, unless it follows another."""
        unit = self.timings.rule_for[instruction.kind].unit
        return max(self.timings.interlock(self._previous, instruction), self._free_at[unit] - self.now)

    def issue(self, instruction: DecodedInstruction) -> None:
        self.now += self.stall(instruction)
        self._free_at[self.timings.rule_for[instruction.kind].unit] = self.now + self.timings.occupancy(instruction)
        self.now += self.timings.duration(instruction)
        self._previous = instruction


@dataclass(frozen=True)
class Flash:
    """A chip's flash and the caches before it. The line after a code line that missed is prefetched."""

    wait_states: int
    line_bytes: int
    code_cache_bytes: int
    data_cache_bytes: int


TYPICAL_FLASH = Flash(wait_states=5, line_bytes=8, code_cache_bytes=1024, data_cache_bytes=256)
"""That of an STM32L4+ at 120 MHz."""

_ARMV6_M = {  # with the fast multiplier
    TimingClass.LOAD: Rule(cycles=2),
    TimingClass.STORE: Rule(cycles=2),
    TimingClass.INDEXED_STORE: Rule(cycles=2),
    TimingClass.CALL: Rule(cycles=2),
}
CORTEX_M0 = Timings(core="Cortex-M0", rules=_ARMV6_M, taken_branch=2)
CORTEX_M0PLUS = Timings(core="Cortex-M0+", rules=_ARMV6_M)

_ARMV7_M = {  # where the time depends on the values, the middle of its range
    TimingClass.INTEGER: Rule(late_result=True),
    TimingClass.DIVIDE: Rule(cycles=7),
    TimingClass.LOAD: Rule(early_operands=True, address_phase=True),
    TimingClass.STORE: Rule(early_operands=True),
    TimingClass.INDEXED_STORE: Rule(early_operands=True, address_phase=True),
    TimingClass.PAIR: Rule(early_operands=True),
    TimingClass.MULTIPLE: Rule(early_operands=True),
    TimingClass.REGISTER_BRANCH: Rule(late_target=True),
}
CORTEX_M3 = Timings(
    core="Cortex-M3",
    rules={
        **_ARMV7_M,
        TimingClass.MULTIPLY_ADD: Rule(cycles=2, late_result=True),
        TimingClass.LONG_MULTIPLY: Rule(cycles=4, late_result=True),
        TimingClass.LONG_MULTIPLY_ADD: Rule(cycles=5, late_result=True),
    },
    unaligned_target=1,
    unaligned_transfer=1,
)
CORTEX_M4 = Timings(
    core="Cortex-M4",
    rules={
        **_ARMV7_M,
        TimingClass.MULTIPLY_ADD: Rule(late_result=True),
        TimingClass.LONG_MULTIPLY: Rule(late_result=True),
        TimingClass.LONG_MULTIPLY_ADD: Rule(late_result=True),
        TimingClass.FLOAT_MOVE_PAIR: Rule(cycles=2),
        TimingClass.FLOAT: Rule(late_result=True, early_operands=True),
        TimingClass.FLOAT_MULTIPLY_ADD: Rule(cycles=3, late_result=True, early_operands=True),
        TimingClass.FLOAT_DIVIDE: Rule(cycles=14, late_result=True, early_operands=True),
    },
    unaligned_target=1,
    unaligned_transfer=1,
)

LIKE_CORTEX_M7 = replace(
    CORTEX_M4, core="Cortex-M7", rules={**CORTEX_M4.rules, TimingClass.FLOAT_MULTIPLY_ADD: _ONE_CYCLE}
)
"""Only for choosing kernels. Arm publishes no timings for the M7, whose multiply-add is pipelined."""

_WAITS_FOR_LOADS = Rule(early_operands=True)
CORTEX_M55 = Timings(
    core="Cortex-M55",
    rules={
        TimingClass.INTEGER: _WAITS_FOR_LOADS,
        TimingClass.MULTIPLY_ADD: _WAITS_FOR_LOADS,
        TimingClass.LONG_MULTIPLY: _WAITS_FOR_LOADS,
        TimingClass.LONG_MULTIPLY_ADD: _WAITS_FOR_LOADS,
        TimingClass.DIVIDE: Rule(cycles=7),
        TimingClass.LOAD: Rule(unit=Unit.MEMORY, early_operands=True, late_result=True),
        TimingClass.STORE: Rule(unit=Unit.MEMORY, early_operands=True),
        TimingClass.INDEXED_STORE: Rule(unit=Unit.MEMORY, early_operands=True),
        TimingClass.PAIR: Rule(cycles=0, unit=Unit.MEMORY, early_operands=True, late_result=True),
        TimingClass.MULTIPLE: Rule(cycles=0, unit=Unit.MEMORY),
        TimingClass.REGISTER_BRANCH: Rule(late_target=True),
        TimingClass.LOOP_END: Rule(cycles=0),
        TimingClass.FLOAT_MOVE: _WAITS_FOR_LOADS,
        TimingClass.FLOAT_MOVE_PAIR: _WAITS_FOR_LOADS,
        TimingClass.FLOAT: _WAITS_FOR_LOADS,
        TimingClass.FLOAT_MULTIPLY_ADD: _WAITS_FOR_LOADS,
        TimingClass.FLOAT_DIVIDE: Rule(cycles=14),
        TimingClass.VECTOR_MEMORY: Rule(unit=Unit.MEMORY, busy=2, early_operands=True),
        TimingClass.VECTOR_GATHER: Rule(unit=Unit.MEMORY, early_operands=True),
        TimingClass.VECTOR_INTEGER: Rule(unit=Unit.INTEGER, busy=2),
        TimingClass.VECTOR_MULTIPLY: Rule(unit=Unit.MULTIPLY, busy=2),
    },
    unaligned_target=1,
    bus_words=2,
)
