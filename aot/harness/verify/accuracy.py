"""How often a classifier is right."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aot.errors import CompileError
from aot.ir import Array, Port
from aot.ir.types import is_float


@dataclass(frozen=True)
class LabelAccuracy:
    compiled: float
    float_model: float | None
    """The shares of the samples that the C, and the float model, put in the right class."""
    classes: list[str]
    """Those that occur."""
    confusion: list[list[int]]
    """A row for each true class, with how many of its samples the C put in each."""


def check_labels(labels: Array, port: Port) -> None:
    classes = max(int(np.prod(port.type.shape)), 2)
    if not _is_class_number(port) and labels.max() >= classes:
        problem = f"there is a label {labels.max()}, but the output {port.name!r} has {classes} classes"
        raise CompileError(f"--labels: {problem}; count them from 0, or name the scores with --outputs")


def accuracy_of(
    labels: Array, port: Port, compiled: Sequence[Array], original: Sequence[Array] | None
) -> LabelAccuracy:
    """From each sample's first output, as real numbers."""
    chosen = _classes(compiled, port)
    occurring = np.union1d(labels, chosen)
    confusion = np.zeros((occurring.size, occurring.size), int)
    np.add.at(confusion, (np.searchsorted(occurring, labels), np.searchsorted(occurring, chosen)), 1)
    return LabelAccuracy(
        float(np.mean(chosen == labels)),
        None if original is None else float(np.mean(_classes(original, port) == labels)),
        [port.classes[k] if 0 <= k < len(port.classes) else str(k) for k in occurring],
        confusion.tolist(),
    )


def _is_class_number(port: Port) -> bool:
    return np.prod(port.type.shape) == 1 and not is_float(port.type.dtype) and port.scale is None


def _classes(outputs: Sequence[Array], port: Port) -> Array:
    """A lone score is a probability if it always lies from 0 to 1, and else a logit."""
    scores = np.stack([output.reshape(-1) for output in outputs])
    if scores.shape[1] > 1:
        return np.asarray(scores.argmax(axis=1))
    if _is_class_number(port):
        return scores[:, 0].astype(np.int64)
    threshold = 0.5 if ((scores >= 0) & (scores <= 1)).all() else 0
    return (scores[:, 0] > threshold).astype(np.int64)
