"""A list scheduler. It brings an instruction forward to fill a stall or to join a run of loads, if registers allow."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from aot.lowering.assembly.instructions import CORE, FILE_SIZES, Instruction, Register
from aot.lowering.assembly.registers import Lifetimes
from aot.targets.timings import Kind, Pipeline, Timings

_LOOKAHEAD = 24


def scheduled(code: Sequence[Instruction], lives: Lifetimes, timings: Timings, kept: int) -> list[Instruction]:
    """It leaves `kept` core registers unused."""
    free = {file: np.full(2 * len(code), size) for file, size in FILE_SIZES.items()}
    free[CORE.file] -= kept
    for register, life in lives.items():
        free[register.kind.file][life.start : life.stop] -= 1
    result: list[Instruction] = []
    for is_barrier, group in groupby(code, lambda instruction: instruction.is_barrier):
        block = list(group)
        times = slice(2 * len(result), 2 * (len(result) + len(block)))
        if not is_barrier:
            spare = {file: counts[times].reshape(-1, 2).min(1).tolist() for file, counts in free.items()}
            block = _Scheduler(block, lives, range(times.start, times.stop), spare, timings).run()
        result += block
    return result


class _Scheduler:
    """Of one basic block. `spare` has the registers of each file that are free at each waiting instruction."""

    def __init__(
        self, block: list[Instruction], lives: Lifetimes, times: range, spare: dict[str, list[int]], timings: Timings
    ) -> None:
        self.waiting = block
        self.spare = spare
        self.timings = timings
        self.pipeline = Pipeline(timings)
        self.uses_left = Counter(register for each in block for register in each.registers)
        self.unborn = {register for register in self.uses_left if lives[register].start > times.start}
        self.uses_left.update(register for register in list(self.uses_left) if lives[register].stop > times.stop)

    def run(self) -> list[Instruction]:
        issued: list[Instruction] = []
        while self.waiting:
            position = self._best(follows_load=bool(issued) and issued[-1].timing.kind == Kind.LOAD)
            instruction = self.waiting.pop(position)
            for file, spare in self.spare.items():
                taken = self._takes(instruction, file) if position else 0
                spare[: position + 1] = [count - taken for count in spare[:position]]
            self.pipeline.issue(instruction.timing)
            self.unborn.difference_update(instruction.registers)
            self.uses_left.subtract(instruction.registers)
            issued.append(instruction)
        return issued

    def _loss(self, instruction: Instruction) -> int:
        """The cycles that it would take now, beyond those that it takes alone. A load after a load takes fewer."""
        return self.pipeline.stall(instruction.timing) - self.timings.interlock(None, instruction.timing)

    def _best(self, *, follows_load: bool) -> int:
        best, least = 0, self._loss(self.waiting[0])
        reads, writes = set[object](), set[object]()
        for position, instruction in enumerate(self.waiting[:_LOOKAHEAD]):
            if least <= -follows_load:
                break
            own_reads, own_writes = instruction.effects
            if position and (least > 0 or instruction.timing.kind == Kind.LOAD):
                is_free = (
                    writes.isdisjoint(own_reads) and writes.isdisjoint(own_writes) and reads.isdisjoint(own_writes)
                )
                # A result may lie over an input, so a store passes no load.
                is_free = is_free and not ("stores" in own_reads and not reads.isdisjoint(("loads", "stores")))
                if is_free and (loss := self._loss(instruction)) < least and self._has_room(position):
                    best, least = position, loss
            reads |= own_reads
            writes |= own_writes
        return best

    def _takes(self, instruction: Instruction, file: str) -> int:
        """How many more registers are in use after it, if it comes next."""
        own: list[Register] = [register for register in instruction.registers if register.kind.file == file]
        # A result that nothing reads still needs a register.
        return sum(1 if register in self.unborn else -(self.uses_left[register] == 1) for register in own)

    def _has_room(self, position: int) -> bool:
        """Whether the instructions that it passes still find registers."""
        instruction = self.waiting[position]
        files = {register.kind.file for register in instruction.writes}
        return all(self._takes(instruction, file) <= min(self.spare[file][:position]) for file in files)
