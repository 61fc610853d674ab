"""Compiles ONNX and TensorFlow Lite neural networks to standalone C."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aot.api import Compiled, compile, verify
    from aot.errors import CompileError
    from aot.options import CustomOp, Memory, Pixels, Stream
    from aot.reference import RunError

__all__ = ["CompileError", "Compiled", "CustomOp", "Memory", "Pixels", "RunError", "Stream", "compile", "verify"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `aotc --help` does not wait for numpy and onnx.
    if name not in __all__:
        raise AttributeError(f"module 'aot' has no attribute {name!r}")
    return getattr(import_module("aot.api"), name)
