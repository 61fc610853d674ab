"""What a driver is asked for."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property

import numpy as np

from aot import ops
from aot.ir import Array, DType
from aot.ir.types import I8
from aot.lowering.drivers.packing import NIBBLES
from aot.lowering.layers.activations import split_activation
from aot.lowering.layers.layer import Layer
from aot.lowering.microkernels.output_stage import OutputStage, StageConstants, StagePlanner
from aot.lowering.program import Candidate, Refusal
from aot.lowering.statements import ROWS, For, loop_over
from aot.lowering.tensors import Operands
from aot.options import Options
from aot.targets import Target

_FEWEST_NIBBLES = 256
"""Weights that repay the code to unpack them."""


class Weights(Enum):
    CONSTANT = "constant"
    NIBBLES = "two to a byte"
    VARIABLE = "made at run time"


@dataclass(frozen=True, eq=False)
class Fused:
    """A layer with the start of its epilogue moved into a microkernel's output stage."""

    layer: Layer
    constants: StageConstants
    objection: str = ""
    """Why an activation that the layer has is not in the stage."""

    @property
    def stage(self) -> OutputStage:
        return self.constants.stage

    def transposed(self) -> Fused:
        return replace(self, layer=self.layer.transposed())


@dataclass(frozen=True, eq=False)
class Request:
    node: ops.Product | ops.Pool
    given: Layer
    """With the axes of the node, which are those that the call's operands must have."""
    options: Options
    target: Target
    threads: int = 1
    takes_rows: bool = False
    least_weight: int = -128
    """Of the model's int8 weights: -127 unless its quantiser uses the whole range."""
    price: float = math.inf
    """The cycles that a byte of its epilogue's code must save."""
    _fused: dict[StagePlanner | None, Fused] = field(default_factory=dict, init=False)

    @cached_property
    def layer(self) -> Layer:
        return self.given.simplified(by_rows=self.takes_rows)

    @cached_property
    def weights(self) -> Weights:
        """How a dense layer's are kept."""
        weights = self.layer.constant("w")
        if weights is None:
            return Weights.VARIABLE
        packs = self.layer.kind == "dense" and weights.dtype.kind == "i" and weights.size >= _FEWEST_NIBBLES
        return (
            Weights.NIBBLES
            if packs and int(weights.min()) in NIBBLES and int(weights.max()) in NIBBLES
            else Weights.CONSTANT
        )

    @cached_property
    def judged_weights(self) -> Array | None:
        """Those that decide which kernels are legal. For --updatable, the worst that retraining could bring."""
        weights = self.layer.constant("w")
        if weights is None or not self.options.updatable or weights.dtype != I8:
            return weights
        return np.full(weights.shape, self.least_weight, I8)

    @property
    def may_stage(self) -> bool:
        """Whether a copy of the weights in RAM could be faster. Streamed ones are there already."""
        return self.target.flash is not None and self.options.stream_weights is None

    def fused(self, planner: StagePlanner | None) -> Fused:
        if planner not in self._fused:
            self._fused[planner] = _fused(self.layer, planner)
        return self._fused[planner]

    def loops(self, layer: Layer) -> list[For]:
        """One for each axis of pixels."""
        axes = range(len(layer.y.shape) - 1)
        return [ROWS if self.takes_rows and axis == 1 else loop_over(f"i{axis}", layer.y, axis) for axis in axes]

    def operands(self, layer: Layer) -> Operands:
        """The inputs, the result and what is left of the epilogue reads."""
        return {name: self.given.operands[name] for name in ("x", *layer.extras, "y")}

    @cached_property
    def least_overlap_distance(self) -> int | None:
        """For a kernel that goes through the pixels in order, and is done with their inputs before it stores any."""
        if self.takes_rows or self.layer.groups > 1:
            return None
        distance = self.layer.overlap_distances(0).get("x")
        return None if distance is None else max(distance, 0)

    def overlap_distance(self, pixels_ahead: int) -> int | None:
        """For one that stores so many pixels while it still needs their inputs."""
        least, y = self.least_overlap_distance, self.layer.y
        return None if least is None else least + pixels_ahead * y.shape[-1] * y.dtype.itemsize

    def objection(self, inputs: DType, weights: DType) -> str:
        """Why no microkernel for these types can take the layer, if so."""
        is_of_types = (self.layer.x.dtype, self.layer.operands["w"].dtype) == (inputs, weights)
        return self._flaw if is_of_types else self.lack()

    def lack(self) -> str:
        """Why there is no microkernel."""
        return self._flaw or f"none multiplies {self.layer.x.dtype.name} by {self.layer.operands['w'].dtype.name}"

    @cached_property
    def _flaw(self) -> str:
        layer = self.layer
        if not layer.macs or not layer.x.layout.size:
            return "the layer is empty"
        if min(layer.x.strides) < 0 or min(layer.y.strides) < 0:
            return "an operand is flipped"
        if not layer.x.has_dense_rows:
            return "the input's channels do not follow each other"
        if (bias := layer.constant("bias")) is None:
            return "the bias comes at run time"
        return "" if np.isfinite(bias).all() and self._has_finite_weights else "a constant is infinite or NaN"

    @cached_property
    def _has_finite_weights(self) -> bool:
        """Other weights make NaN of padding and of the zeros that fill a tile."""
        weights = self.layer.constant("w")
        return weights is None or weights.dtype.kind != "f" or bool(np.isfinite(weights).all())


Driver = Callable[[Request], Iterable[Candidate | Refusal]]


def _fused(layer: Layer, planner: StagePlanner | None) -> Fused:
    plain = StageConstants(OutputStage("store", layer.sums))
    activation, rest = split_activation(layer)
    whole = layer.with_epilogue(layer.epilogue)
    if not activation or not planner:
        return Fused(whole, plain)
    constants = planner(activation)
    return Fused(whole, plain, constants) if isinstance(constants, str) else Fused(rest, constants)
