"""A list scheduler. It brings an instruction forward to fill a stall or to join a run of loads, if registers allow."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import groupby

from aot.lowering.assembly.instructions import CORE, FILE_SIZES, Address, Instruction
from aot.lowering.assembly.registers import Lifetimes, pressure_on
from aot.targets.timings import Pipeline, TimingClass, Timings

_LOOKAHEAD = 24


def scheduled(code: Sequence[Instruction], lives: Lifetimes, timings: Timings, spare: int) -> list[Instruction]:
    """It leaves `spare` core registers unused."""
    free = {}
    for file in {register.kind.file for register in lives}:
        usable = FILE_SIZES[file] - (spare if file == CORE.file else 0)
        free[file] = (usable - pressure_on(file, lives, code).reshape(-1, 2).max(1)).tolist()
    result: list[Instruction] = []
    for is_barrier, group in groupby(code, lambda instruction: instruction.is_barrier):
        block = list(group)
        start, stop = len(result), len(result) + len(block)
        if not is_barrier:
            free_here = {file: counts[start:stop] for file, counts in free.items()}
            block = _Scheduler(block, lives, range(2 * start, 2 * stop), free_here, timings).run()
        result += block
    return result


def _predecessors(block: Sequence[Instruction]) -> list[int]:
    """For each instruction, a bit for each earlier one that it must follow.

    No routine loads what it has stored, but from the stack. A result may lie over an input, so a store passes no load.
    """
    readers: dict[object, int] = defaultdict(int)
    writers: dict[object, int] = defaultdict(int)
    transfers = 0
    found = []
    for number, instruction in enumerate(block):
        bit, earlier = 1 << number, 0
        reads, writes = instruction.effects()
        for place in reads:
            earlier |= writers[place]
            readers[place] |= bit
        for place in writes:
            earlier |= writers[place] | readers[place]
            writers[place] |= bit
        if Address in map(type, instruction.operands):
            earlier |= transfers if instruction.is_store else 0
            transfers |= bit
        found.append(earlier & ~bit)
    return found


class _Scheduler:
    """Of one basic block, whose instructions it knows by their numbers.

    `free` has the registers of each file that are free at each of them.
    """

    def __init__(
        self, block: list[Instruction], lives: Lifetimes, times: range, free: dict[str, list[int]], timings: Timings
    ) -> None:
        self.block = block
        self.free = free
        self.pipeline = Pipeline(timings)
        self.predecessors = _predecessors(block)
        self.is_load = [each.timing.kind == TimingClass.LOAD for each in block]
        self.stalls_alone = [timings.interlock(None, each.timing) for each in block]
        self.waiting = list(range(len(block)))
        self.waiting_bits = (1 << len(block)) - 1
        self.uses_left = Counter([register for each in block for register in each.registers])
        self.unborn = {register for register in self.uses_left if lives[register].start > times.start}
        self.uses_left.update([register for register in self.uses_left if lives[register].stop > times.stop])

    def run(self) -> list[Instruction]:
        issued: list[Instruction] = []
        follows_load = False
        while self.waiting:
            position = self._best(follows_load=follows_load)
            number = self.waiting.pop(position)
            instruction = self.block[number]
            for file, free in self.free.items() if position else ():
                taken = self._takes(instruction, file)
                for passed in self.waiting[:position]:
                    free[passed] -= taken
            self.waiting_bits ^= 1 << number
            self.pipeline.issue(instruction.timing)
            for register in instruction.registers:
                self.unborn.discard(register)
                self.uses_left[register] -= 1
            issued.append(instruction)
            follows_load = self.is_load[number]
        return issued

    def _loss(self, number: int) -> int:
        """The cycles that it would take now, beyond those that it takes alone. A load after a load takes fewer."""
        return self.pipeline.stall(self.block[number].timing) - self.stalls_alone[number]

    def _best(self, *, follows_load: bool) -> int:
        """The position among those waiting of the first that loses the least."""
        best, least = 0, self._loss(self.waiting[0])
        ideal = -1 if follows_load else 0
        if least <= ideal:
            return best
        for position, number in enumerate(self.waiting[1:_LOOKAHEAD], 1):
            if self.predecessors[number] & self.waiting_bits or not (least > 0 or self.is_load[number]):
                continue
            if (loss := self._loss(number)) < least and self._has_room(position):
                best, least = position, loss
                if least <= ideal:
                    break
        return best

    def _takes(self, instruction: Instruction, file: str) -> int:
        """How many more registers are in use after it, if it comes next."""
        own = [register for register in instruction.registers if register.kind.file == file]
        # A result that nothing reads still needs a register.
        return sum(1 if register in self.unborn else -(self.uses_left[register] == 1) for register in own)

    def _has_room(self, position: int) -> bool:
        """Whether the instructions that it passes still find registers."""
        instruction, passed = self.block[self.waiting[position]], self.waiting[:position]
        files = {register.kind.file for register in instruction.writes}
        return all(self._takes(instruction, file) <= min(map(self.free[file].__getitem__, passed)) for file in files)
