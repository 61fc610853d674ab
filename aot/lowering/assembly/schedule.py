"""A list scheduler. It brings an instruction forward to fill a stall or to join a run of loads, if registers allow."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from aot.lowering.assembly.instructions import FILE_SIZES, Instruction, Register
from aot.lowering.assembly.registers import Lifetimes
from aot.targets.timings import Kind, Pipeline, Timings

_LOOKAHEAD = 32


def scheduled(code: Sequence[Instruction], lives: Lifetimes, timings: Timings) -> list[Instruction]:
    result: list[Instruction] = []
    for is_barrier, group in groupby(code, lambda instruction: instruction.is_barrier):
        block = list(group)
        start, stop = 2 * len(result), 2 * (len(result) + len(block))
        live_in = {register for register, life in lives.items() if life.start <= start < life.stop}
        live_out = {register for register, life in lives.items() if life.start < stop < life.stop}
        result += block if is_barrier else _Scheduler(block, live_in, live_out, timings).run()
    return result


class _Scheduler:
    """Of one basic block."""

    def __init__(self, block: list[Instruction], live_in: set[Register], live_out: set[Register], timings: Timings):
        self.waiting = block
        self.timings = timings
        self.pipeline = Pipeline(timings)
        self.live = live_in
        self.uses_left = Counter([*live_out, *(register for each in block for register in each.registers)])

    def run(self) -> list[Instruction]:
        issued: list[Instruction] = []
        while self.waiting:
            follows_load = bool(issued) and issued[-1].timing.kind == Kind.LOAD
            issued.append(self.waiting.pop(self._best(follows_load)))
            self.pipeline.issue(issued[-1].timing)
            self.live.update(issued[-1].registers)
            self.uses_left.subtract(issued[-1].registers)
            self.live.difference_update(register for register in issued[-1].registers if not self.uses_left[register])
        return issued

    def _loss(self, instruction: Instruction) -> int:
        """The cycles that it would take now, beyond those that it takes alone. A load after a load takes fewer."""
        return self.pipeline.stall(instruction.timing) - self.timings.interlock(None, instruction.timing)

    def _best(self, follows_load: bool) -> int:
        best, least = 0, self._loss(self.waiting[0])
        reads, writes = set[object](), set[object]()
        for position, instruction in enumerate(self.waiting[:_LOOKAHEAD]):
            if least <= -follows_load:
                break
            own_reads, own_writes = instruction.effects
            is_ready = writes.isdisjoint(own_reads) and writes.isdisjoint(own_writes) and reads.isdisjoint(own_writes)
            # A result may lie over an input, so a store passes no load.
            is_ready = is_ready and not ("stores" in own_reads and not reads.isdisjoint(("loads", "stores")))
            if is_ready and (loss := self._loss(instruction)) < least and self._has_room(position):
                best, least = position, loss
            reads |= own_reads
            writes |= own_writes
        return best

    def _has_room(self, position: int) -> bool:
        """Whether the instructions that it passes still find registers."""
        live, used = set(self.live), Counter[Register]()
        counts = Counter(register.kind.file for register in live)
        for instruction in [self.waiting[position], *self.waiting[:position]]:
            used.update(instruction.registers)
            dying = [register for register in instruction.registers if used[register] == self.uses_left[register]]
            born = [register for register in instruction.registers if register not in live]
            live.update(born)
            counts.update(register.kind.file for register in born)
            shared = Counter(r.kind.file for r in dying if r not in instruction.writes)
            if any(register in instruction.reads for register in born):
                shared.clear()
            if any(counts[file] - shared[file] > FILE_SIZES[file] for file in counts):
                return False
            counts.subtract(register.kind.file for register in dying)
        return True
