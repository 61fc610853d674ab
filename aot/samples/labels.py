"""Reads the class of each sample."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from aot.errors import CompileError
from aot.ir import Array
from aot.samples import formats
from aot.samples.sources import reading
from aot.text import counted


def read_labels(source: Any, count: int, names: Sequence[str]) -> Array:
    """From a file or an array of numbers, of one-hot rows, or of the model's `names` for its classes."""
    if not isinstance(source, str | PathLike):
        return _numbers(np.asarray(source), count, names)
    with reading(Path(source)):
        return _numbers(formats.read_words(Path(source)), count, names)


def _numbers(labels: Array, count: int, names: Sequence[str]) -> Array:
    if labels.dtype.kind == "U":
        labels = np.array([_number(word, names) for word in labels.flat]).reshape(labels.shape)
    if labels.size > count and labels.shape[0] == count and np.isin(labels, (0, 1)).all():
        labels = labels.reshape(count, -1).argmax(axis=1)
    if labels.size != count:
        problem = f"there are {counted(labels.size, 'label')} for {counted(count, 'sample')}"
        raise CompileError(f"{problem}; give --labels one for each sample of --inputs, in their order")
    if labels.dtype.kind not in "biuf" or not ((labels % 1 == 0) & (labels >= 0)).all():
        raise CompileError("labels must be whole numbers, counting the classes from 0")
    return labels.reshape(-1).astype(np.int64)


def _number(word: str, names: Sequence[str]) -> float:
    if word in names:
        return names.index(word)
    try:
        return float(word)
    except ValueError:
        raise CompileError(f"the label {str(word)!r} is no class of the model; number the classes from 0") from None
