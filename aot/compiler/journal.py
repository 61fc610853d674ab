"""What is told and recorded of the stages as they run."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from aot.ir import Graph
from aot.ir.text import to_text
from aot.options import Options

Progress = Callable[[str], None]
"""Takes what is being done now."""


def silent(stage: str) -> None:
    pass


@dataclass(frozen=True)
class Stage:
    name: str
    seconds: float
    operations: Counter[str] | None = None
    """For the import and each pass: how many nodes of each primitive the graph has after it."""


class Journal:
    """Times the stages, announces them and dumps the graphs that were asked for."""

    def __init__(self, options: Options, progress: Progress) -> None:
        self.options, self.progress = options, progress
        self.stages: list[Stage] = []
        self._first_attempt: int | None = None

    def begin_attempt(self) -> None:
        """Earlier attempts took time, but their graphs are no part of the result."""
        if self._first_attempt is None:
            self._first_attempt = len(self.stages)
        abandoned = self.stages[self._first_attempt :]
        self.stages[self._first_attempt :] = [replace(stage, operations=None) for stage in abandoned]

    @contextmanager
    def stage(self, name: str, doing: str) -> Iterator[None]:
        self.progress(doing)
        start = time.perf_counter()
        yield
        self.stages.append(Stage(name, time.perf_counter() - start))

    def graph_after(self, name: str, graph: Graph, seconds: float) -> None:
        self.stages.append(Stage(name, seconds, Counter(node.op for node in graph.all_nodes())))
        self.progress(f"optimising, after {name}")
        if {name, "all"} & set(self.options.dump_after):
            print(f"// after {name}\n{to_text(graph)}\n", file=sys.stderr)
