"""What a routine does to its sums before it stores them, and the constants that it does that with."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from aot.ir import Array, DType
from aot.lowering.layers.activations import Activation, Rectifier

StageKind = Literal["store", "once", "twice", "rectify"]


@dataclass(frozen=True)
class OutputStage:
    kind: StageKind
    dtype: DType
    """Of its results."""
    literals: tuple[tuple[str, int], ...] = ()
    """The constants that all channels share, which go in the code."""
    rows: tuple[str, ...] = ("bias",)
    """The others, in the order in which they precede the weights. Each is a word for each channel."""

    def literal(self, name: str) -> int | None:
        return dict(self.literals).get(name)

    def has(self, name: str) -> bool:
        """Whether a constant is other than zero for some channel."""
        return name in self.rows or bool(self.literal(name))

    @cached_property
    def typical(self) -> OutputStage:
        """One of the same cost, which most layers of a model have in common."""
        return replace(self, literals=tuple((name, 8 * bool(value)) for name, value in self.literals))


@dataclass(frozen=True, eq=False)
class StageConstants:
    stage: OutputStage
    rows: tuple[Array, ...] = ()
    """[groups, channels] for each of the stage's rows but the bias."""

    @staticmethod
    def of(
        kind: StageKind, dtype: DType, constants: Mapping[str, Array | int], *, shares: bool = True
    ) -> StageConstants:
        """With `shares`, an array whose channels agree is a literal, as a plain number always is."""
        arrays = {name: np.asarray(values) for name, values in constants.items()}
        shared = [
            name
            for name, values in arrays.items()
            if (shares or not values.ndim) and np.ptp(values.astype(np.int64)) == 0
        ]
        literals = {name: int(arrays[name].flat[0]) for name in shared}
        rows = {name: values.astype(np.int32) for name, values in arrays.items() if name not in literals}
        return StageConstants(OutputStage(kind, dtype, tuple(literals.items()), ("bias", *rows)), tuple(rows.values()))


StagePlanner = Callable[[Activation], StageConstants | str]
"""Turns an activation into the constants that an instruction set's code needs, or says why it cannot be done there."""


def rectifier_stages(activation: Activation) -> StageConstants | str:
    if not isinstance(activation, Rectifier):
        return "it takes only floats"
    constants = {"ceiling": int(np.float32(activation.ceiling).view(np.int32))} if activation.ceiling else {}
    return StageConstants.of("rectify", activation.dtype, constants)
