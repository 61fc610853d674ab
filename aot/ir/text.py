"""The IR as text, for `--dump-after` and for tests."""

import itertools
from collections.abc import Iterator

import numpy as np

from aot.ir.graph import Graph, Value

_LARGEST_SHOWN_CONSTANT = 4


def to_text(graph: Graph) -> str:
    return "\n".join(_lines(graph, itertools.count()))


def _lines(graph: Graph, numbers: Iterator[int]) -> Iterator[str]:
    names: dict[Value, str] = {}

    def define(value: Value) -> str:
        names[value] = f"%{next(numbers)}"
        return f"{names[value]}: {value.type}"

    def use(value: Value) -> str:
        if value.data is None:
            return names[value]
        shown = value.size <= _LARGEST_SHOWN_CONSTANT
        return f"{value.type}{{{' '.join(map(str, value.data.flat)) if shown else '...'}}}"

    yield f"graph({', '.join(map(define, graph.inputs))})"
    for node in graph.nodes:
        attrs = [f"{key}={_attribute(value)}" for key, value in node.attributes() if value is not None]
        operands = ", ".join([*map(use, node.inputs), *attrs])
        yield f"  {', '.join(map(define, node.outputs))} = {node.op}({operands})"
        for region in node.regions:
            yield from (f"    {line}" for line in _lines(region, numbers))
    yield f"  return {', '.join(map(use, graph.outputs))}"


def _attribute(value: object) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    return str(value).replace(" ", "") if isinstance(value, tuple) else str(value)
