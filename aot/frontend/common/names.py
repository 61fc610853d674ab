"""The names by which options refer to tensors."""

import re
from collections.abc import Collection, Iterable, Mapping

from aot.errors import CompileError


def check_names(option: str, given: Iterable[str], valid: Collection[str], kind: str) -> None:
    for name in given:
        if name not in valid:
            listed = f"its {kind}s are {', '.join(map(repr, valid))}" if valid else "it has none"
            raise CompileError(f"{option}: the model has no {kind} {name!r}; {listed}")


def element_name(sequence: str, position: int) -> str:
    return f"{sequence}[{position}]"


def paired_states(states: Mapping[str, str], outputs: Collection[str], inputs: Collection[str]) -> dict[str, str]:
    """With a pair for each output that matches a name with a `*`. That stands for the same text in the input's."""
    pairs = {}
    for output, state in states.items():
        if "*" not in output or output in outputs or state in inputs:
            pairs[output] = state
            continue
        if output.count("*") != state.count("*"):
            raise CompileError(f"--state: {output!r} and {state!r} must have as many * as each other")
        pattern, parts = "(.*)".join(map(re.escape, output.split("*"))), state.split("*")
        matches = [match for name in outputs if (match := re.fullmatch(pattern, name, re.DOTALL))]
        if not matches:
            raise CompileError(
                f"--state: no output matches {output!r}; the outputs are {', '.join(map(repr, outputs))}"
            )
        for match in matches:
            pairs[match[0]] = "".join(part + text for part, text in zip(parts, (*match.groups(), ""), strict=True))
    return pairs
