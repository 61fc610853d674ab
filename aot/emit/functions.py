"""The kernels' C functions."""

from collections.abc import Sequence
from dataclasses import dataclass

from aot.emit.expressions import c_type
from aot.emit.kernels import indent, kernel_body
from aot.emit.names import default_name
from aot.emit.signature import listed
from aot.lowering.program import Call
from aot.memory.steps import CopyStart, CopyWait, Move
from aot.targets import Target


@dataclass(frozen=True)
class Kernel:
    name: str
    """That of its function, after `aot_`."""
    definition: str


def kernels_for(calls: Sequence[Call], target: Target) -> dict[Call, Kernel]:
    """Calls whose kernels come out as the same text share one."""
    distinct: dict[tuple[object, ...], Kernel] = {}
    kernels = {}
    for call in calls:
        if isinstance(call, CopyStart | CopyWait | Move):
            continue
        parameters, body = _parameters(call), kernel_body(call, target)
        key = (*parameters, call.fails, body)
        if key not in distinct:
            name = f"{default_name(call.label or 'kernel')}_k{len(distinct)}"
            heading = listed(f"AOT_KERNEL {'int' if call.fails else 'void'} aot_{name}(", parameters or ["void"], ")")
            distinct[key] = Kernel(name, heading + "\n" + indent(f"{{\n{body.strip()}\n}}"))
        kernels[call] = distinct[key]
    return kernels


def _parameters(call: Call) -> list[str]:
    written = (*call.writes, *call.temporaries)
    pointers = [f"{'const ' * (name not in written)}{c_type(x.dtype)} *{name}" for name, x in call.operands.items()]
    return pointers + ["int first_row", "int last_row"] * call.takes_rows
