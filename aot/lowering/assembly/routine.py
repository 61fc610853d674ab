"""Finished assembly: its text, its clobbers and its cycles."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

from aot.lowering.assembly.encodings import most_bytes, shortened
from aot.lowering.assembly.instructions import CORE, FLOAT, RESERVED, VECTOR, Instruction, LoopNest, Register
from aot.targets.timings import Timings


@dataclass(frozen=True, eq=False)
class Assembly:
    """What templates/routines/assembly.c.j2 lays out."""

    code: Sequence[Instruction]
    values: Mapping[Register, str]
    """The C expression that each argument starts with."""
    names: Mapping[Register, str]
    """Where each value lives."""
    stack_words: int
    timings: Timings

    @property
    def arguments(self) -> dict[str, str]:
        return {self.names[register]: value for register, value in self.values.items()}

    @property
    def clobbers(self) -> list[str]:
        changed = set(self.names.values()) - {*self.arguments, *RESERVED}
        return [*(name for each in (CORE, FLOAT, VECTOR) for name in each.choices if name in changed), "cc", "memory"]

    @property
    def lines(self) -> list[tuple[str, str]]:
        """Each instruction, and what its registers hold."""
        lines, (code, names) = [], shortened(self.code, self.names)
        for each in code:
            # A branch to an instruction that straddles two words takes a cycle more.
            alignment = ".balign 4; " if each.is_label and each.comment else ""
            lines.append((alignment + each.text(names.__getitem__), each.comment or _legend(each)))
        if self.stack_words:
            size = 4 * self.stack_words
            lines = [(f"sub sp, sp, #{size}", "for spilled values"), *lines, (f"add sp, sp, #{size}", "")]
        if any(each.mnemonic.startswith("vpt") for each in self.code):
            # clang does not take P0 as a clobber, and binutils knows it here only in upper case.
            lines = [("vstr P0, [sp, #-4]!", "the caller's predicate"), *lines, ("vldr P0, [sp], #4", "")]
        if saved := ", ".join(name for name in RESERVED if name in self.names.values()):
            lines = [(f"push {{{saved}}}", "the compiler may have reserved these"), *lines, (f"pop {{{saved}}}", "")]
        return lines

    @property
    def size(self) -> int:
        """Bytes of code, at most."""
        return 4 * len(self.code)

    @property
    def loop_size(self) -> int:
        """The bytes that are inside loops."""
        return sum(most_bytes(each, self.names) for each in self.code if each.loop and not each.is_label)

    def cycles(self, trips: float = 1) -> float:
        """Of one run, less the call, with so many trips of each loop whose length the caller decides."""
        return sum(cycles * (loop.executions(trips) if loop else 1) for loop, cycles in self._cycles.items())

    @cached_property
    def _cycles(self) -> Counter[LoopNest | None]:
        """Of one trip of each loop, less the loops inside it."""
        cycles = Counter[LoopNest | None]()
        for loop, run in groupby(self.code, lambda each: each.loop):
            cycles[loop] += self.timings.cycles(each.timing for each in run if not each.is_label)
        for loop, last in {each.loop: each for each in self.code if each.loop}.items():
            cycles[loop] += self.timings.refill(last.timing)
            cycles[loop.outer] -= self.timings.refill(last.timing)
        return cycles


def _legend(instruction: Instruction) -> str:
    return ", ".join(register.name for register in instruction.registers)
