"""When each buffer holds something that is still needed."""

from collections.abc import Sequence
from dataclasses import dataclass

from aot.lowering.program import Buffer, Call, Program, Repeat, Step, calls
from aot.memory.steps import Rolling, accesses, bodies, condition


@dataclass
class Life:
    first: int
    last: int


class Liveness:
    """Time is counted in ticks: one for a call, and one each for entering and leaving a loop, branch or program.

    The two sides of a branch count as if one ran after the other.
    """

    def __init__(self, program: Program, io_in_scratch: bool) -> None:
        self.lives: dict[Buffer, Life] = {}
        self.ticks: dict[Step, Life] = {}
        self._step_numbers: list[int] = []
        self._call_ticks: set[int] = set()
        self._kinds = {"scratch", "extent", *(("input", "output") if io_in_scratch else ())}
        self._calls = 0
        self._tick(program.inputs, 0)
        self._visit(program.steps)
        self._tick([*program.outputs, *program.extents], self._calls - 1)
        self.align = max([program.target.align, *(buffer.align for buffer in [*self.lives, *program.states])])
        for step in self.ticks:  # inner loops come first
            if isinstance(step, Repeat):
                self._keep_through(step)

    def in_steps(self, buffer: Buffer) -> tuple[int, int, bool]:
        """The numbers of the first and last calls of its life, and whether it outlives the last."""
        life = self.lives[buffer]
        first, last = (max(0, min(self._step_numbers[tick], self._calls - 1)) for tick in (life.first, life.last))
        return first, last, life.last not in self._call_ticks

    def _tick(self, buffers: Sequence[Buffer], step_number: int) -> int:
        now = len(self._step_numbers)
        self._step_numbers.append(step_number)
        for buffer in buffers:
            if buffer.kind in self._kinds:
                self.lives.setdefault(buffer, Life(now, now)).last = now
        return now

    def _visit(self, steps: Sequence[Step]) -> None:
        for step in steps:
            if isinstance(step, Call):
                first = last = self._tick([tensor.buffer for tensor in step.operands.values()], self._calls)
                self._calls += 1
                self._call_ticks.add(first)
            else:
                tested = condition(step)
                first = self._tick([tested.buffer] if tested else [], self._calls)
                for body in bodies(step):
                    self._visit(body)
                last = self._tick([], self._calls - 1)
            self.ticks[step] = Life(first, last)

    def _keep_through(self, loop: Repeat) -> None:
        """What one trip leaves for another, or for later, lives as long as the loop does."""
        span = self.ticks[loop]
        carried: dict[Buffer, bool] = {}
        for tensor, written in accesses(loop):
            moves = any(counter is loop.counter for counter, _ in tensor.moves)
            carried[tensor.buffer] = carried.get(tensor.buffer, not written) or moves
        if isinstance(loop, Rolling):
            carried |= {call.operands["y"].buffer: True for call in calls(loop.body)}
        for buffer, is_carried in carried.items():
            life = self.lives.get(buffer)
            if life and (is_carried or life.first <= span.first or life.last >= span.last):
                life.first, life.last = min(life.first, span.first), max(life.last, span.last)
