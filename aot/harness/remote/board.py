"""The model on the board, called as the one in a process is."""

import struct
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from typing import Self, TypeVar

import numpy as np

from aot.compiler import Compilation
from aot.emit import Sources, emit
from aot.emit.remote import BLOB_HEADER_SIZE, VERSION, Command, Event, Mode, OwnRegion, regions_of
from aot.errors import UsageError
from aot.harness.arguments import Arguments
from aot.harness.build import Build
from aot.harness.devices import Answer, Shown, time_limit
from aot.harness.remote.link import PATIENCE, Link, LinkError, SessionLostError
from aot.ir import Array
from aot.text import counted

T = TypeVar("T")
_IDENTITY = struct.Struct(f"<BBQ{BLOB_HEADER_SIZE}s")
_EVENT = struct.Struct("<III")
_ATTEMPTS = 4


class Board:
    """The host keeps the model's state, so a call that a reset cuts short can start again."""

    _arguments: Arguments
    """A copy of the board's, made once it has said how wide its `size_t` is."""

    def __init__(self, compilation: Compilation, build: Build) -> None:
        assert build.port and compilation.options.remote
        if build.sanitize:
            raise UsageError("sanitizers do not run on a board; leave out --sanitize or --port")
        self.machine = f"the board at {build.port}"
        self._compilation, self._url = compilation, build.port
        self._seconds = time_limit(compilation, build, slow=True)
        self._regions = regions_of(compilation.plan, compilation.sources.parameters)
        self._link = Link(build.port, build.baud, min(PATIENCE, build.timeout or PATIENCE))
        self._is_connected = False
        self._held: dict[int, bytes] = {}
        """What the board is known to have in each region, which need not be sent again."""
        self._resets = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._link.close()

    @property
    def notes(self) -> list[str]:
        notes = []
        if self._link.retries:
            notes.append(f"{counted(self._link.retries, 'frame')} had to be sent again")
        if self._resets:
            notes.append(f"the board was reset or lost {counted(self._resets, 'time')}, and that call was repeated")
        return notes

    def call(
        self, inputs: Mapping[str, Array], states: Sequence[Array] | None, *, watched: bool = True
    ) -> tuple[Answer, Shown]:
        def attempt() -> tuple[Answer, Shown]:
            status, _, shown = self._run(inputs, states, Mode.WATCHED if watched else Mode.PLAIN)
            return self._answer(status), shown

        return self._in_session(attempt)

    def time(
        self, inputs: Mapping[str, Array], states: Sequence[Array] | None, *, by_step: bool
    ) -> tuple[Answer, list[int]]:
        """The cycles of the whole call, or those of each step."""

        def attempt() -> tuple[Answer, list[int]]:
            status, cycles, _ = self._run(inputs, states, Mode.TIMED if by_step else Mode.PLAIN)
            if not by_step:
                return self._answer(status), [cycles]
            laps = self._link.read(OwnRegion.CYCLES, 0, 4 * len(self._compilation.plan.calls))
            return self._answer(status), np.frombuffer(laps, "<u4").tolist()

        return self._in_session(attempt)

    def self_test(self) -> int:
        self._held.clear()
        return self._in_session(lambda: self._event(Command.SELF_TEST)[1])

    def _in_session(self, attempt: Callable[[], T]) -> T:
        for _ in range(_ATTEMPTS):
            try:
                if not self._is_connected:
                    self._connect()
                return attempt()
            except SessionLostError:
                self._resets += self._is_connected
                self._is_connected = False
        causes = "look for a watchdog that is too quick, a stack that is too small, or a weak supply or cable"
        raise LinkError(f"the board on {self._url} was reset or lost {_ATTEMPTS} times in one call; {causes}")

    def _connect(self) -> None:
        identity = self._link.hello()
        if len(identity) < _IDENTITY.size or identity[0] != VERSION:
            raise LinkError(f"the board on {self._url} has code from another version of aotc; build and flash it again")
        _, size_t, code_hash, blob_header = _IDENTITY.unpack_from(identity)
        name, _, stem = identity[_IDENTITY.size :].decode(errors="replace").partition(" ")
        sources = self._sources_named(name, stem)
        if code_hash != sources.hash:
            raise LinkError(
                f"the board on {self._url} has other code: its {name.upper()}_HASH is 0x{code_hash:016x}, and this "
                f"model and these options give 0x{sources.hash:016x}; give the options of its build, or flash it again"
            )
        weights = sources.files[f"{stem}.bin"][0] if self._compilation.options.weights_blob else blob_header
        if blob_header != weights[:BLOB_HEADER_SIZE]:
            raise LinkError(f"the board on {self._url} has the right code, but other weights; send it {stem}.bin again")
        self._arguments = Arguments(self._compilation, size_t=size_t)
        self._held.clear()
        self._is_connected = True

    def _sources_named(self, name: str, stem: str) -> Sources:
        """The hash covers the names of the symbols and the files, which only the firmware's build knew."""
        compilation = self._compilation
        if (name, stem) == (compilation.name, compilation.stem):
            return compilation.sources
        return emit(compilation.plan, compilation.options, name, stem)

    def _run(self, inputs: Mapping[str, Array], states: Sequence[Array] | None, mode: Mode) -> tuple[int, int, Shown]:
        """The status, the cycles, and what the steps showed."""
        self._arguments.put_inputs(inputs)
        self._arguments.put_states(states or ())
        self._link.request(Command.BEGIN, bytes([states is None]))
        for region in self._regions:
            role = region.parameter.role
            if role == "input" or (role == "state" and states is not None):
                data = self._arguments.bytes_of(role, region.parameter.index).tobytes()
                if self._held.pop(region.number, None) != data:
                    self._link.write(region.number, data)
                if role == "input" and not region.home:
                    self._held[region.number] = data
            else:
                self._held.pop(region.number, None)
        shown: Shown = defaultdict(deque)
        event, number, amount, start = self._event(Command.RUN, bytes([mode]))
        while event == Event.PAUSED:
            shown[number].append(memoryview(start + self._link.read(OwnRegion.SHOWN, len(start), amount)))
            event, number, amount, start = self._event(Command.NEXT)
        return number, amount, shown

    def _event(self, command: Command, payload: bytes = b"") -> tuple[int, int, int, bytes]:
        advice = "it has hung or crashed, or its cable is out; if it is only slow, raise --timeout"
        reply = self._link.request(command, payload, seconds=self._seconds, advice=advice)
        event, number, amount = _EVENT.unpack_from(reply)
        return event, number, amount, reply[_EVENT.size :]

    def _answer(self, status: int) -> Answer:
        if status:
            return Answer(status=status)
        arguments = self._arguments
        for region in self._regions:
            role = region.parameter.role
            if role != "input":
                place = arguments.bytes_of(role, region.parameter.index)
                self._held[region.number] = self._link.read(region.number, 0, place.size)
                place[:] = np.frombuffer(self._held[region.number], np.uint8)
        return Answer(arguments.outputs(), [state.copy() for state in arguments.states()])
