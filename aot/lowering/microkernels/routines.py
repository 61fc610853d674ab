"""A routine is a C function that kernels call. Those that come out as the same text are one."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

from aot.lowering.assembly import Assembly
from aot.lowering.program import Template
from aot.targets.timings import Timings


@dataclass(frozen=True, eq=False)
class AssemblyBody(Template):
    file = "routines/assembly.c.j2"
    assembly: Assembly


@dataclass(frozen=True, eq=False)
class Routine:
    label: str
    parameters: Mapping[str, str]
    """The C type of each."""
    body: Template
    cycles: float
    """Of a run with one trip of each loop over tiles, less the call."""
    trip_cycles: float
    """Of each further trip, if it has one such loop."""
    size: int
    """Bytes of code, about."""
    arguments: Mapping[str, int] = field(default_factory=dict)
    """Those that are the same in every call for its job."""

    @cached_property
    def loop_size(self) -> int:
        """The bytes that must stay in the flash's cache."""
        return self.body.assembly.loop_size if isinstance(self.body, AssemblyBody) else self.size

    @staticmethod
    def of(label: str, parameters: Mapping[str, str], assembly: Assembly, **arguments: int) -> "Routine":
        """Leaves out the parameters that the assembly does not take."""
        words = {word.strip("()") for value in assembly.arguments.values() for word in value.split()}
        offered = {**parameters, "table": "const int8_t *"}
        used = {name: kind for name, kind in offered.items() if name in words} | dict.fromkeys(arguments, "int32_t")
        return Routine(
            label,
            used,
            AssemblyBody(assembly),
            assembly.cycles(1),
            assembly.cycles(2) - assembly.cycles(1),
            assembly.size,
            arguments,
        )


@dataclass(frozen=True)
class Job:
    """A routine that is yet to be written. Most calls are dropped before their C is needed."""

    write: Callable[[Any, Timings], Routine]
    task: Hashable
    timings: Timings

    @property
    def routine(self) -> Routine:
        return _written(self)


@lru_cache(maxsize=256)
def _written(job: Job) -> Routine:
    return job.write(job.task, job.timings)
