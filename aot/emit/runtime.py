"""Pastes into a model the parts of runtime_c that its kernels use."""

from aot.targets import Target
from aot.targets.definitions import Definition, definitions, names_in

_ALWAYS_INCLUDED = ("<math.h>", "<stddef.h>", "<stdint.h>", "<string.h>")


def runtime_for(code: str, target: Target) -> str:
    """The definitions that `code` needs, each after those that it uses, and the intrinsics headers that they need."""
    offered = definitions(target)
    seen: set[str] = set()
    needed: list[Definition] = []

    def collect(text: str) -> None:
        for name in names_in(text):
            if name in offered and name not in seen:
                seen.add(name)
                collect(offered[name].text)
                needed.append(offered[name])

    collect(code)
    headers = sorted({header for found in needed for header in found.includes}.difference(_ALWAYS_INCLUDED))
    includes = "\n".join(f"#include {header}" for header in headers)
    return "\n\n".join(filter(None, [includes, *(found.text for found in needed)]))
