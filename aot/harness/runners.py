"""Calls the generated C from Python."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import cffi
import numpy as np

from aot.compiler import Compilation
from aot.errors import CompileError
from aot.harness.arguments import Arguments
from aot.harness.build import Build, Workspace
from aot.harness.samples import checked_inputs
from aot.harness.toolchains import check_runnable, run_tool
from aot.ir import Array
from aot.reference import SIZES_DO_NOT_FIT, RunError
from aot.samples.ranges import SizeError, as_arguments

_STATUSES = {
    1: "an index is out of range",
    2: "a loop ran past its bound",
    3: "the weights do not fit the code",
    4: "the self-test got a wrong answer",
    5: "the sizes are out of range, do not agree with each other or with the state, or overfill the state",
}


def check_status(status: int) -> None:
    if status:
        raise RunError(status, f"the model returned {status}: {_STATUSES.get(status, 'a custom operator failed')}")


class Runner(ABC):
    """A built model. It keeps the model's state from one call to the next."""

    def __init__(self, workspace: Workspace, arguments: Arguments) -> None:
        self._workspace, self._arguments = workspace, arguments
        self._lock = threading.Lock()
        self._fresh = True

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, Array]:
        """The outputs by name, in graph order. Raises RunError where the C returns a status other than 0."""
        names = (port.name for port in self._workspace.compilation.model.outputs)
        return dict(zip(names, self.listed(inputs), strict=True))

    def listed(self, inputs: Mapping[str, Any]) -> list[Array]:
        """The same as a list, which also keeps outputs that share a name."""
        ports = self._workspace.compilation.model.inputs
        try:
            checked = as_arguments(ports, checked_inputs(ports, inputs))
        except SizeError as error:
            raise RunError(SIZES_DO_NOT_FIT, str(error)) from None
        with self._lock:
            self._arguments.put_inputs(checked)
            status, self._fresh = self._run(reset=self._fresh), False
            check_status(status)
            return self._arguments.outputs()

    @property
    def state_lengths(self) -> dict[str, int]:
        """The present size of each ranged dimension that the state grows along."""
        states = zip(self._workspace.compilation.model.states, self._arguments.states(), strict=True)
        return {
            each.name: each.low + (0 if self._fresh else int(grown))
            for port, grown in states
            if (each := port.dimension)
        }

    def reset(self) -> None:
        """Starts a new stream."""
        self._fresh = True

    @abstractmethod
    def _run(self, reset: bool) -> int: ...


class LibraryRunner(Runner):
    """In this process, through cffi."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, Arguments(workspace.compilation))
        path = workspace.link("model.so", "-shared", "-fPIC", workspace.compile("model.o", "-c", "-fPIC"))
        self._ffi, name, places = cffi.FFI(), workspace.compilation.name, self._arguments.places
        types = ", ".join("size_t" if role == "size" else "void *" for role, _ in places)
        self._ffi.cdef(f"int {name}_run_in({types}); void {name}_reset_in(void *);")
        # OpenMP's threads outlive a call, so their code must never be unloaded.
        flags = getattr(os, "RTLD_NODELETE", 0) if workspace.compilation.options.threads > 1 else 0
        try:
            self._library = self._ffi.dlopen(str(path), flags)
        except OSError as error:
            raise CompileError(f"cannot load the built model: {error}") from None
        base = self._arguments.image.ctypes.data
        self._pointers = {key: self._ffi.cast("void *", base + place.start) for key, place in places.items()}
        self._run_in = self._bound()

    def _bound(self) -> Callable[[], int]:
        """`run_in` with its arguments, among which are the sizes of the last inputs."""
        sizes = {key: self._arguments.size(key[1]) for key in self._pointers if key[0] == "size"}
        return partial(
            getattr(self._library, f"{self._workspace.compilation.name}_run_in"), *(self._pointers | sizes).values()
        )

    def again(self) -> int:
        """Runs on the last inputs, with no copy or check, and gives the status."""
        return self._run_in()

    def _run(self, reset: bool) -> int:
        name = self._workspace.compilation.name
        if reset and ("state", 0) in self._pointers:
            getattr(self._library, f"{name}_reset_in")(self._pointers["state", 0])
        if self._workspace.compilation.model.dimensions:
            self._run_in = self._bound()
        return self.again()


class ProcessRunner(Runner):
    """In a process of its own, emulated if need be. It gets the worst that the contract allows, and is watched."""

    def __init__(self, workspace: Workspace, *flags: str, seconds: int | None = None) -> None:
        super().__init__(workspace, Arguments(workspace.compilation, misalign=True))
        binding = self._arguments.binding(SANITIZE=int(workspace.build.sanitize))
        self._program = workspace.program("run.c", workspace.compile("model.o", "-c", *flags), binding)
        self._seconds = seconds

    def _run(self, reset: bool) -> int:
        return self._call("z" if reset else "r")

    def self_test(self) -> int:
        self.reset()
        return self._call("t")

    def _call(self, function: str) -> int:
        image, file = self._arguments.image, self._workspace.folder / "image.bin"
        self._arguments.soil()
        image[0] = ord(function)
        before = image.copy()
        image.tofile(file)
        run_tool([*self._workspace.toolchain.emulator, self._program], self._workspace.folder, self._seconds)
        image[:] = np.fromfile(file, np.uint8)
        self._arguments.check_untouched(before)
        return int(image[0])


def load(compilation: Compilation, build: Build) -> Runner:
    workspace = Workspace(compilation, build)
    check_runnable(compilation.target, workspace.toolchain)
    return ProcessRunner(workspace) if workspace.toolchain.emulator or build.sanitize else LibraryRunner(workspace)


def load_watched(compilation: Compilation, build: Build) -> ProcessRunner:
    """Always a process of its own, so that a crash is a message."""
    workspace = Workspace(compilation, build)
    check_runnable(compilation.target, workspace.toolchain)
    return ProcessRunner(workspace)
