"""The deepest that the model's own functions can take the stack, from the compiler's account of each frame."""

import re
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from aot.compiler import Compilation
from aot.errors import CompileError
from aot.harness import elf
from aot.harness.build import Build, Workspace
from aot.targets.timings import DecodedInstruction

_RED_ZONE = 128
"""What an x86-64 function may use below its frame."""
_GCC_FRAME = re.compile(r'^node: \{ title: "(?:[^"]*:)?([^":]*)" label: .*\\n(\d+) bytes', re.MULTILINE)
_GCC_CALL = re.compile(r'^edge: \{ sourcename: "(?:[^"]*:)?([^":]*)" targetname: "(?:[^"]*:)?([^":]*)"', re.MULTILINE)
_FUNCTION = re.compile(r"^\s*\.type\s+([\w.$]+),\s*[@%]function(.*?)^\s*\.size\s+\1,", re.MULTILINE | re.DOTALL)
_INLINE_ASSEMBLY = re.compile(r'[@#](?: \d+ "[^\n]*" 1|APP)\n(.*?)[@#](?: 0 "" 2|NO_APP)', re.DOTALL)
_LISTED_FUNCTION = re.compile(r"^[0-9a-f]+ <(.*)>:\n((?:.+\n?)*)", re.MULTILINE)
_JUMP = re.compile(r"\t(?:b|cb|j|call|tail)[\w.]*[\t ][^<\n]*<([^>+]*)")
_READS_VECTOR_LENGTH = re.compile(r"\bcsrr\s+\w+,\s*vlenb\b")
_PUSH = re.compile(r"\bv?(?:push(?:\.w)?\s|stmdb(?:\.w)?\s+sp!,)\s*\{.*?\}")
_RESERVE = re.compile(
    r"(?:\bsub(?:\.?w)?\s+sp,\s*(?:sp,\s*)?#|\baddi?\s+sp,\s*sp,\s*-|\bentry\s+a1,\s*|\[sp,\s*#-(?=\w+\]!))(\w+)"
)


@dataclass(frozen=True)
class StackBound:
    command: str
    """The compiler and flags that it holds for."""
    size: int
    path: list[str]
    """The chain of calls that needs that much."""
    library_calls: list[str]
    """Functions that the code calls but does not define. Their frames are not counted."""


@dataclass(frozen=True)
class _CallGraph:
    frames: dict[str, int]
    """The bytes of each function that the model defines."""
    callees: dict[str, set[str]]
    assembly: str


def stack_bound(compilation: Compilation, build: Build) -> StackBound:
    return deepest_stack(Workspace(compilation, build), [f"{compilation.name}_run_in"])


def deepest_stack(
    workspace: Workspace, entries: Sequence[str], library: Callable[[str], int] = lambda function: 0
) -> StackBound:
    """`library` gives the stack of a function that the model calls but does not define."""
    check_compiler(workspace)
    gcc = re.search(r"__GNUC__ (\d+)", workspace.macros)
    writes_call_graph = gcc and int(gcc[1]) >= 10 and "__clang__" not in workspace.macros
    graph = _from_call_graph_info(workspace) if writes_call_graph else _from_relocations(workspace)
    if _READS_VECTOR_LENGTH.search(graph.assembly):
        raise CompileError(
            "this code's stack has no bound, as it grows with the vector length; `aotc bench` measures it"
        )
    bodies = dict(_FUNCTION.findall(graph.assembly))
    outside: set[str] = set()

    @cache
    def deepest(function: str) -> tuple[int, list[str]]:
        callees = graph.callees[function] - {function}
        outside.update(callees - graph.frames.keys())
        size, path = max(map(deepest, callees & graph.frames.keys()), default=(0, []))
        below = [size, inline_stack(bodies.get(function, "")), *map(library, callees - graph.frames.keys())]
        return graph.frames[function] + max(below), [function, *path]

    size, path = max(map(deepest, entries))
    if "%rsp" in graph.assembly:
        size += _RED_ZONE
    command = shlex.join([*workspace.compiler, *workspace.flags, *workspace.user_flags])
    return StackBound(command, size, path, sorted(outside))


def check_compiler(workspace: Workspace) -> None:
    if "__GNUC__ " not in workspace.macros or "__ELF__" not in workspace.macros:
        raise CompileError("the stack figure needs gcc or clang, building ELF objects; `aotc bench` measures it")


def inline_stack(assembly: str) -> int:
    """The most bytes that a block of inline assembly takes, which the compiler's account leaves out."""
    return max(map(_taken, _INLINE_ASSEMBLY.findall(assembly)), default=0)


def library_stack(listing: str) -> Callable[[str], int]:
    """From the disassembly of a linked image, a bound on the stack of each function with all that it calls.

    Every push counts, on whichever path. Soft-float routines jump into each other, and have several names.
    """
    bodies = dict(_LISTED_FUNCTION.findall(listing))
    unnamed = [name for name in bodies if name.startswith("__")]

    def deepest(function: str, callers: tuple[str, ...]) -> int:
        callees = (set(_JUMP.findall(bodies[function])) & bodies.keys()) - {function, *callers}
        return _taken(bodies[function]) + max((deepest(name, (*callers, function)) for name in callees), default=0)

    @cache
    def stack_of(function: str) -> int:
        # The listing gives one name for each address, so another name could be any of the compiler's routines.
        names = [function] if function in bodies else unnamed if function.startswith("__") else []
        return max((deepest(name, ()) for name in names), default=0)

    return stack_of


def _taken(code: str) -> int:
    pushed = sum(4 * DecodedInstruction.parse(push).transfers for push in _PUSH.findall(code))
    return pushed + sum(int(size, 0) for size in _RESERVE.findall(code))


def _from_call_graph_info(workspace: Workspace) -> _CallGraph:
    assembly = workspace.compile("stack.s", "-S", "-fcallgraph-info=su", "-fno-lto").read_text(errors="replace")
    account = (workspace.folder / "stack.ci").read_text(errors="replace")
    frames = {name: int(size) for name, size in _GCC_FRAME.findall(account)}
    callees: dict[str, set[str]] = {name: set() for name in frames}
    for caller, callee in _GCC_CALL.findall(account):
        callees[caller].add(callee)
    # OpenMP's library calls the body of a parallel region, so the graph has no edge to it.
    regions = {name for name in frames if "._omp_fn." in name}
    for called in callees.values():
        if "GOMP_parallel" in called:
            called |= regions
    return _CallGraph(frames, callees, assembly)


def _from_relocations(workspace: Workspace) -> _CallGraph:
    """For clang and older versions of gcc, which write no call graph."""
    assembly = workspace.compile("stack.s", "-S", "-fstack-usage", "-fno-lto").read_text(errors="replace")
    callees = elf.references(workspace.compile("stack.o", "-c", "-ffunction-sections", "-fno-lto"))
    account: dict[str, int] = {}
    for line in (workspace.folder / "stack.su").read_text(errors="replace").splitlines():
        place, size, _ = line.rsplit("\t", 2)
        name = _original(place.rsplit(":", 1)[-1])
        account[name] = max(account.get(name, 0), int(size))
    return _CallGraph({name: account.get(_original(name), 0) for name in callees}, callees, assembly)


def _original(function: str) -> str:
    """gcc numbers the copies that it makes of a function in the object, but not always in its account."""
    return re.sub(r"\.\d+", "", function)
