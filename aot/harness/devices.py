"""What `verify` runs the C on. A device gives the results of a call, and what each step showed to the tap."""

import struct
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from aot.compiler import Compilation
from aot.harness.build import DRIVERS, Build, Workspace
from aot.harness.runners import ProcessRunner
from aot.harness.toolchains import check_runnable
from aot.ir import Array
from aot.lowering.program import Call, Repeat, Step
from aot.memory.steps import Rolling, bodies

_LEAST_SECONDS = 20
_SECONDS_AN_OPERATION = 0.2e-6
_SLOW_SECONDS_AN_OPERATION = 5e-6
_HEADING = struct.Struct("<QQ")

Shown = dict[int, deque[memoryview]]
"""By step, the pieces that it showed to the tap, in order."""


@dataclass(frozen=True)
class Answer:
    """What one call gives. With a status other than 0, it has no arrays."""

    outputs: list[Array] = field(default_factory=list)
    """In their true shapes."""
    states: list[Array] = field(default_factory=list)
    status: int = 0

    @property
    def arrays(self) -> list[Array]:
        return [*self.outputs, *self.states]


class Device(Protocol):
    machine: str

    @property
    def notes(self) -> Sequence[str]: ...

    def call(
        self, inputs: Mapping[str, Array], states: Sequence[Array] | None, *, watched: bool = True
    ) -> tuple[Answer, Shown]:
        """Without `states`, the code's own reset gives them. Unless `watched`, the steps need show nothing."""

    def self_test(self) -> int: ...


class TappedProgram(ProcessRunner):
    """The model's own C and the user's flags, in a process of its own, so that a crash or a hang is a message."""

    notes = ()

    def __init__(self, compilation: Compilation, build: Build) -> None:
        workspace = Workspace(compilation, build)
        check_runnable(compilation.target, workspace.toolchain)
        tap = ("-include", str(DRIVERS / "tap.h"), f"-D{compilation.name.upper()}_STEP_TAP=aotc_tap")
        seconds = time_limit(compilation, build, slow=bool(workspace.toolchain.emulator))
        super().__init__(workspace, *tap, seconds=seconds)
        self.machine = workspace.toolchain.machine

    def call(
        self, inputs: Mapping[str, Array], states: Sequence[Array] | None, *, watched: bool = True
    ) -> tuple[Answer, Shown]:
        arguments = self._arguments
        arguments.put_inputs(inputs)
        arguments.put_states(states or ())
        if status := self._run(reset=states is None):
            return Answer(status=status), self._shown()
        return Answer(arguments.outputs(), [state.copy() for state in arguments.states()]), self._shown()

    def _shown(self) -> Shown:
        rest = memoryview((self._workspace.folder / "tap.bin").read_bytes())
        shown: Shown = defaultdict(deque)
        while rest:
            step, size = _HEADING.unpack_from(rest)
            end = _HEADING.size + size
            shown[step].append(rest[_HEADING.size : end])
            rest = rest[end:]
        return shown


def time_limit(compilation: Compilation, build: Build, *, slow: bool, calls: int = 1) -> int:
    """The seconds after which the code is taken to hang. An emulator or a board is `slow`."""
    if build.timeout:
        return build.timeout * calls
    each = _SLOW_SECONDS_AN_OPERATION if slow else _SECONDS_AN_OPERATION
    return _LEAST_SECONDS + round(calls * each * _operations(compilation.plan.program.steps))


def _operations(steps: Sequence[Step]) -> int:
    """Multiply-adds and elements touched, over the most trips that loops can make."""
    total = 0
    for step in steps:
        if isinstance(step, Call):
            total += step.macs + sum(tensor.layout.size for tensor in step.operands.values())
        else:
            trips = step.trips if isinstance(step, Repeat) and not isinstance(step, Rolling) else 1
            total += trips * sum(map(_operations, bodies(step)))
    return total
