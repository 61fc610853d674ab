"""What `aotc verify` is asked, and what it finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from aot.compiler import ModelSource
from aot.harness.build import Build
from aot.harness.samples import Source
from aot.harness.verify.accuracy import LabelAccuracy
from aot.harness.verify.diagnosis import Fault
from aot.harness.verify.metrics import Comparison, Tolerance
from aot.harness.verify.quantized import LayerDifference
from aot.options.keywords import from_keywords


@dataclass(frozen=True, kw_only=True)
class VerifyRequest:
    inputs: Sequence[Source] = ()
    seed: int = 0
    samples: int = 3
    against: Literal["reference", "onnxruntime", "tflite", "stored"] = "reference"
    tolerance: Tolerance = field(default_factory=Tolerance)
    per_layer: bool = False
    float_model: ModelSource | None = None
    labels: Any = None
    """A file, or an array."""
    build: Build = field(default_factory=Build)

    @staticmethod
    def of(keywords: Mapping[str, Any]) -> "VerifyRequest":
        parts = {"tolerance": from_keywords(Tolerance, keywords), "build": from_keywords(Build, keywords)}
        return from_keywords(VerifyRequest, {**keywords, **parts})


@dataclass(kw_only=True)
class Verification:
    """True in a condition exactly when it passed."""

    target: str
    machine: str
    against: str
    samples: int
    sizes: list[dict[str, int]] = field(default_factory=list)
    """The distinct sizes that the ranged dimensions had."""
    steps: int = 0
    checked_steps: int = 0
    """Those whose results were seen, and are all right."""
    idle_steps: list[int] = field(default_factory=list)
    """Those that no sample ran, or made to give more than one number."""
    excuse: str = ""
    """Why outputs that are outside the tolerance are right all the same."""
    outputs: list[Comparison] = field(default_factory=list)
    layers: list[Comparison] = field(default_factory=list)
    """With `per_layer`: every tensor of a float model, for information."""
    quantized_layers: list[LayerDifference] = field(default_factory=list)
    """Each one's worst distance from the oracle over all samples, given the same inputs."""
    bit_exact: bool | None = None
    """For a quantised model: whether the C equals the numpy reference of the optimised graph."""
    float_outputs: list[Comparison] = field(default_factory=list)
    float_layers: list[Comparison] = field(default_factory=list)
    """These two compare a quantised model with `float_model`, or with what --quantize started from."""
    accuracy: LabelAccuracy | None = None
    fault: Fault | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return self.fault is None

    def __bool__(self) -> bool:
        return self.passed
