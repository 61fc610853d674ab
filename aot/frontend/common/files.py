"""Reads a model's file."""

from pathlib import Path

from aot.errors import CompileError
from aot.frontend.common import limits


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            limits.check(path.stat().st_size, limits.FILE_BYTES, f"{path}: without external data, the size in bytes")
            return file.read()
    except OSError as error:
        raise CompileError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise CompileError(f"cannot read {str(path)!r}: {error}") from None
