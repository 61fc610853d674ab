"""The kernels' C functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from aot.emit.expressions import c_literal, c_type
from aot.emit.kernels import indent, kernel_body, routine_body
from aot.emit.names import default_name
from aot.emit.signature import listed
from aot.ir.types import I32
from aot.lowering.microkernels.routines import Job
from aot.lowering.program import Call
from aot.memory.steps import CopyStart, CopyWait, Move
from aot.targets import Target


@dataclass(frozen=True)
class KernelFunction:
    name: str
    """That of its function, after `aot_`."""
    definition: str
    routines: tuple["KernelFunction", ...] = ()
    """That it calls."""


class _Routines:
    """Those that come out as the same text share a name."""

    def __init__(self) -> None:
        self._distinct: dict[tuple[object, ...], KernelFunction] = {}
        self._of_job: dict[Job, KernelFunction] = {}
        self.called: dict[KernelFunction, None] = {}

    def invoke(self, job: Job, arguments: Mapping[str, object]) -> str:
        """The statement that calls a routine, with those of the arguments that it takes."""
        routine = job.routine
        if job not in self._of_job:
            parameters = [
                f"{kind}{name}" if kind.endswith("*") else f"{kind} {name}" for name, kind in routine.parameters.items()
            ]
            body, name = routine_body(routine.body), f"{routine.label}_r{len(self._distinct)}"
            self._of_job[job] = self._distinct.setdefault(
                (*parameters, body), _function("void", name, parameters, body)
            )
        self.called[self._of_job[job]] = None
        values = {**arguments, **{name: c_literal(value, I32) for name, value in routine.arguments.items()}}
        return f"aot_{self._of_job[job].name}({', '.join(str(values[name]) for name in routine.parameters)});"


def kernels_for(calls: Sequence[Call], target: Target) -> dict[Call, KernelFunction]:
    """Calls whose kernels come out as the same text share one."""
    distinct: dict[tuple[object, ...], KernelFunction] = {}
    kernels, routines = {}, _Routines()
    for call in calls:
        if isinstance(call, CopyStart | CopyWait | Move):
            continue
        routines.called.clear()
        parameters, body = _parameters(call), kernel_body(call, target, routines.invoke)
        key = (*parameters, call.fails, body)
        if key not in distinct:
            name = f"{default_name(call.label or 'kernel')}_k{len(distinct)}"
            function = _function("int" if call.fails else "void", name, parameters, body)
            distinct[key] = replace(function, routines=tuple(routines.called))
        kernels[call] = distinct[key]
    return kernels


def _function(result: str, name: str, parameters: Sequence[str], body: str) -> KernelFunction:
    heading = listed(f"AOT_KERNEL {result} aot_{name}(", parameters or ["void"], ")")
    return KernelFunction(name, heading + "\n" + indent(f"{{\n{body.strip()}\n}}"))


def _parameters(call: Call) -> list[str]:
    written = (*call.writes, *call.temporaries)
    operands = [
        f"ptrdiff_t {name}" if name in call.limits else f"{'const ' * (name not in written)}{c_type(x.dtype)} *{name}"
        for name, x in call.operands.items()
    ]
    return operands + ["int first_row", "int last_row"] * call.takes_rows
