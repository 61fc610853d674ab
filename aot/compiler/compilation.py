from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from aot.compiler.journal import Stage
from aot.emit import Sources, default_name, emit
from aot.ir import Model
from aot.memory import Plan
from aot.memory.totals import Totals
from aot.options import Options
from aot.quantizer import Quantization
from aot.streams import Clock
from aot.targets import Target
from aot.usage import check_output

without_numpy_warnings = np.errstate(all="ignore")
"""Decorates each way in. Infinity and NaN are ordinary values in a model, and code that minds them tests for them."""


@dataclass(frozen=True)
class Compilation:
    """What the stages made of one model."""

    options: Options
    name: str
    stem: str
    imported: Model
    """Before the passes. With --quantize, it is the model that the quantiser wrote."""
    optimized: Model
    """Whole, and with its state as it was imported."""
    clock: Clock | None
    quantization: Quantization | None
    plan: Plan
    sources: Sources
    stages: tuple[Stage, ...]
    optimizing_stages: int
    """How many of them made the optimised graph."""
    totals: Totals | None = None
    """As --fit measured them."""

    @property
    def io_size(self) -> int:
        """The bytes of the inputs and outputs that the caller has to find room for."""
        ports = [*self.plan.program.inputs, *self.plan.program.outputs]
        return 0 if self.options.io_in_scratch else sum(buffer.size for buffer in ports)

    @property
    def target(self) -> Target:
        return self.plan.program.target

    @property
    def model(self) -> Model:
        """That of one call, as it was before it was prepared for the target's kernels."""
        return self.plan.program.model

    @property
    def is_restated(self) -> bool:
        """Whether a call differs from the imported model in its ports, its state or the work that it skips."""
        return self.model is not self.optimized

    @without_numpy_warnings
    def files(self, path: Path) -> dict[Path, Iterable[bytes | memoryview]]:
        """The C file at `path`, and those that go beside it."""
        check_output(path)
        name = self.options.name or default_name(path.stem)
        sources = self.sources if path.stem == self.stem else emit(self.plan, self.options, name, path.stem)
        return {path.with_name(file): chunks for file, chunks in sources.files.items()}
