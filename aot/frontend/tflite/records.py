"""What a file declares, as plain records whose indices have been checked."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aot.ir import Array, Shape


@dataclass(frozen=True, eq=False)
class QuantizationRecord:
    scales: Array
    zero_points: Array
    axis: int
    """Along which they run, if there are several."""


@dataclass(frozen=True, eq=False)
class SparseDimension:
    """One dimension of a sparse tensor, in the order of its traversal."""

    size: int
    segments: Array | None
    """Where the `indices` of each position in the levels above start. None if this one is dense."""
    indices: Array | None


@dataclass(frozen=True, eq=False)
class Sparsity:
    order: Shape
    """The tensor's axes, then those of its blocks."""
    blocked: Shape
    """The axes that are cut into blocks."""
    levels: tuple[SparseDimension, ...]


@dataclass(frozen=True, eq=False)
class TensorRecord:
    name: str
    """Not empty, and unique in its subgraph."""
    type_name: str
    shape: Shape
    open_axes: tuple[int, ...]
    """Those that may be resized."""
    quantization: QuantizationRecord | None
    data: Array | None
    """The bytes of a constant."""
    sparsity: Sparsity | None
    is_variable: bool


@dataclass(frozen=True, eq=False)
class OperatorRecord:
    name: str
    """Of the builtin, or the custom code."""
    is_custom: bool
    label: str
    inputs: tuple[TensorRecord | None, ...]
    outputs: tuple[TensorRecord, ...]
    options: Mapping[str, Any]
    """By the names in TensorFlow Lite's schema."""
    custom_options: bytes


@dataclass(frozen=True, eq=False)
class Subgraph:
    tensors: tuple[TensorRecord, ...]
    inputs: tuple[TensorRecord, ...]
    outputs: tuple[TensorRecord, ...]
    operators: tuple[OperatorRecord, ...]
    """In the order in which they run."""
