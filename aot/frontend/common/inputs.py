"""Checks what options say about an input against what its file declares."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from aot.errors import CompileError
from aot.ir import Value, constant
from aot.ir.types import is_float
from aot.options.values import Size

DeclaredShape = Sequence[int | str | None]
"""For each axis its size, the name of its size, or nothing."""


def shown(declared: DeclaredShape) -> str:
    return f"[{', '.join('?' if size is None else repr(size) for size in declared)}]"


def checked_size(given: Any) -> Size | None:
    """None unless it is a size or a range of sizes. A range of one size is that size."""
    ends = list(given) if isinstance(given, tuple | list) and len(given) == 2 else [given, given]
    if not all(isinstance(end, int | np.integer) for end in ends) or not 0 <= ends[0] <= ends[1]:
        return None
    return int(ends[0]) if ends[0] == ends[1] else (int(ends[0]), int(ends[1]))


def fits_declared(shape: Sequence[Size], declared: DeclaredShape) -> bool:
    """Some exporters write 0 for a dimension that is open."""
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(axis in (size, 0) for size, axis in pairs if isinstance(axis, int))


def fixed_input(name: str, given: Any, dtype: np.dtype[Any], declared: DeclaredShape | None) -> Value:
    problem = CompileError(f"--const: input {name!r} holds {dtype}, and cannot be {given!r:.60}")
    try:
        exact = np.asarray(given)
        data = exact.astype(dtype)
    except (ValueError, TypeError, OverflowError):
        raise problem from None
    if exact.dtype.kind in "OSU":
        raise problem
    if not (np.array_equal(np.isfinite(data), np.isfinite(exact)) if is_float(dtype) else np.array_equal(data, exact)):
        raise problem
    if declared is not None and data.size == 1 and data.ndim < len(declared):
        data = data.reshape((1,) * len(declared))
    if declared is not None and not fits_declared(data.shape, declared):
        raise CompileError(f"--const: input {name!r} has the shape {shown(declared)}, not {list(data.shape)}")
    return constant(data, name=name)
