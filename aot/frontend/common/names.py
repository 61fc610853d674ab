"""The names by which options refer to tensors."""

from collections.abc import Collection, Iterable

from aot.errors import CompileError


def check_names(option: str, given: Iterable[str], valid: Collection[str], kind: str) -> None:
    for name in given:
        if name not in valid:
            listed = f"its {kind}s are {', '.join(map(repr, valid))}" if valid else "it has none"
            raise CompileError(f"{option}: the model has no {kind} {name!r}; {listed}")


def element_name(sequence: str, position: int) -> str:
    return f"{sequence}[{position}]"
