"""The deepest that the model's own functions can take the stack, from the compiler's account of each frame."""

import re
import shlex
from dataclasses import dataclass
from functools import cache

from aot.compiler import Compilation
from aot.errors import CompileError
from aot.harness.build import Build, Workspace

_RED_ZONE = 128
"""What an x86-64 function may use below its frame."""
_FUNCTION = re.compile(r"^\s*\.type\s+([\w.$]+),\s*[@%]function(.*?)^\s*\.size\s+\1,", re.MULTILINE | re.DOTALL)
_CALL = re.compile(r"^\s*(?:callq?|tail|jmpq?|j|jal|blx?|b(?:\.w)?)\s+([A-Za-z_][\w.$]*)", re.MULTILINE)
_INLINE_ASSEMBLY = re.compile(r'(?:@ \d+ "[^\n]*" 1|@APP)\n(.*?)(?:@ 0 "" 2|@NO_APP)', re.DOTALL)


@dataclass(frozen=True)
class StackBound:
    command: str
    """The compiler and flags that it holds for."""
    size: int
    path: list[str]
    """The chain of calls that needs that much."""
    library_calls: list[str]
    """Functions that the code calls but does not define. Their frames are not counted."""


def stack_bound(compilation: Compilation, build: Build) -> StackBound:
    workspace = Workspace(compilation, build)
    assembly = workspace.compile("stack.s", "-S", "-fstack-usage", "-fno-lto").read_text(errors="replace")
    bodies = dict(_FUNCTION.findall(assembly))
    entry, account = f"{compilation.name}_run_in", workspace.folder / "stack.su"
    if entry not in bodies or not account.exists():
        raise CompileError("the stack figure needs gcc or clang, building ELF objects")
    frames: dict[str, int] = {}
    for line in account.read_text(errors="replace").splitlines():
        place, frame, _ = line.rsplit("\t", 2)
        name = _original(place.rsplit(":", 1)[-1])
        frames[name] = max(frames.get(name, 0), int(frame))
    outside: set[str] = set()

    @cache
    def deepest(function: str) -> tuple[int, list[str]]:
        outside.update(set(_CALL.findall(bodies[function])) - bodies.keys())
        # Any mention counts, as a call may go through a register or through OpenMP.
        callees = sorted((set(re.findall(r"[\w.$]+", bodies[function])) & bodies.keys()) - {function})
        size, path = max((deepest(callee) for callee in callees if not function.endswith(".cold")), default=(0, []))
        return frames.get(_original(function), 0) + max(size, _pushed_by_hand(bodies[function])), [function, *path]

    size, path = deepest(entry)
    command = shlex.join([*workspace.compiler, *workspace.flags, *workspace.user_flags])
    return StackBound(command, size + _RED_ZONE * ("%rsp" in assembly), path, sorted(outside))


def _pushed_by_hand(body: str) -> int:
    """The Cortex-M kernels' inline assembly pushes registers, which the compiler's account leaves out."""
    pushes = (re.findall(r"\bpush(?:\.w)?\s+\{(.*?)\}", block) for block in _INLINE_ASSEMBLY.findall(body))
    return max((4 * sum(len(registers.split(",")) for registers in block) for block in pushes), default=0)


def _original(function: str) -> str:
    """gcc numbers the copies that it makes of a function in the assembly, but not always in its account."""
    return re.sub(r"\.\d+", "", function)
