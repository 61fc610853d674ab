"""Reads each format of file into arrays. The caller adds the file's name to an error."""

import math
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from aot.errors import CompileError
from aot.ir import Array, Port
from aot.ir.types import is_float
from aot.samples.arrays import NamedArray
from aot.text import counted

SUFFIXES = (".npy", ".npz", ".pb", ".bin", ".raw", ".csv")
_NUMPY_ERRORS = (ValueError, TypeError, EOFError, SyntaxError, TokenError, RuntimeError, zlib.error, zipfile.BadZipFile)
_EXACT_IN_DOUBLE = 2**53


def _starts_with(path: Path, magic: bytes) -> bool:
    with path.open("rb") as file:
        return file.read(len(magic)) == magic


def is_archive(path: Path) -> bool:
    """numpy's files are known by their content, under any name."""
    return _starts_with(path, b"PK\x03\x04")


def read_array(path: Path, port: Port) -> Array:
    """All that a file of one array holds. Raw bytes and text take their type and shape from `port`."""
    suffix = path.suffix.lower()
    if not path.stat().st_size:
        raise CompileError("the file is empty")
    if _starts_with(path, np.lib.format.MAGIC_PREFIX):
        with _numpy_errors():
            return np.asarray(np.load(path))
    if suffix == ".pb":
        name, array = read_tensor(path)
        if name not in ("", port.name):
            raise CompileError(f"the tensor is named {name!r}, but the input is {port.name!r}")
        return array
    if suffix in (".bin", ".raw"):
        return _read_raw(path, port)
    if suffix == ".csv":
        return _read_csv(path, port)
    if suffix in (".npy", ".npz"):
        raise CompileError("numpy.save or numpy.savez did not write this; raw bytes go in a .bin, and text in a .csv")
    raise CompileError(f"samples are read from {', '.join(SUFFIXES)} files; convert it to one of those")


def read_words(path: Path) -> Array:
    """What a .npy holds, or a .npz of one array or with one named `labels`, or the cells of a text file."""
    if is_archive(path):
        with open_archive(path) as archive:
            if "labels" not in archive and len(archive) != 1:
                raise CompileError(f"it holds {list(archive)}; name the labels' array `labels`")
            return np.asarray(archive["labels" if "labels" in archive else next(iter(archive))])
    if _starts_with(path, np.lib.format.MAGIC_PREFIX):
        with _numpy_errors():
            return np.asarray(np.load(path))
    cells = re.split(r"[,;\t\n]", path.read_text("utf-8-sig", errors="replace"))
    return np.array([cell.strip(' "') for cell in cells if cell.strip()], str)


@contextmanager
def _numpy_errors() -> Iterator[None]:
    try:
        yield
    except _NUMPY_ERRORS as error:
        if "allow_pickle" in str(error):
            raise CompileError("it holds Python objects, such as a dict; save arrays of numbers") from None
        raise CompileError(f"the file is damaged or cut short ({error}); save or copy it again") from None


@contextmanager
def open_archive(path: Path) -> Iterator[Mapping[str, Any]]:
    """An array is read only when it is looked up, so further ones may hold anything."""
    with path.open("rb") as file, _numpy_errors():
        yield np.load(file)


def read_tensor(path: Path) -> NamedArray:
    try:
        tensor = onnx.TensorProto.FromString(path.read_bytes())
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            raise CompileError("a test tensor must hold its own data")
        return tensor.name, numpy_helper.to_array(tensor)
    except (DecodeError, ValueError, TypeError, KeyError):
        raise CompileError("the file is damaged, or is not an ONNX tensor as onnx.save_tensor writes it") from None


def _read_raw(path: Path, port: Port) -> Array:
    data = np.fromfile(path, np.uint8)
    sample_bytes = math.prod(port.type.shape) * port.type.dtype.itemsize
    if not sample_bytes or data.size % sample_bytes:
        raise CompileError(
            f"it has {counted(data.size, 'byte')}, but each sample of the input {port.name!r} is {port.type}, "
            f"which takes {sample_bytes:,}; write whole samples of that type, with no header"
        )
    if port.type.dtype.kind == "b" and data.max() > 1:
        raise CompileError(f"the input {port.name!r} is bool, so each byte must be 0 or 1")
    return data.view(port.type.dtype).reshape(-1, *port.type.shape)


def _read_csv(path: Path, port: Port) -> Array:
    rows = []
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                # A comment has a space after its #, as numpy.savetxt writes it, and a spreadsheet's #N/A has none.
                if (cells := line.rstrip(", \t\n")) and not line.startswith("# "):
                    rows.append(_read_row(cells, port, f"line {number}"))
    except UnicodeDecodeError:
        raise CompileError("the file is not UTF-8 text; save it as CSV in UTF-8") from None
    if not rows:
        raise CompileError("the file has no row of numbers")
    return np.stack(rows)


@np.errstate(all="ignore")
def _read_row(cells: str, port: Port, where: str) -> Array:
    """Through doubles, as programs write the integer 12 as 12.0 or 1.2e1."""
    dtype = port.type.dtype
    try:
        numbers = np.loadtxt([cells], delimiter=",", quotechar='"', comments=None, ndmin=1)
    except ValueError as error:
        cause = str(error).replace("to float64 at row 0,", "to a number in").rstrip(".")
        advice = "write plain numbers with a decimal point and commas between, and start a header or title with '# '"
        raise CompileError(f"{where}: {cause}; {advice}") from None
    if numbers.size != math.prod(port.type.shape):
        raise CompileError(
            f"{where} has {counted(numbers.size, 'number')}, but the input {port.name!r} is {port.type}; "
            f"write one sample of {math.prod(port.type.shape):,} a row, with no index or label"
        )
    row = numbers.astype(dtype)
    if is_float(dtype):
        lost = np.isfinite(numbers) & ~np.isfinite(row)
    else:
        lost = row.astype(np.float64) != numbers
        if (abs(numbers[~lost]) >= _EXACT_IN_DOUBLE).any():
            raise CompileError(f"{where}: integers of 2**53 or more are not read exactly from text; use a .npy file")
    if lost.any():
        raise CompileError(f"{where}: the input {port.name!r} is {dtype}, which cannot hold {numbers[lost][0]:.15g}")
    return row.reshape(port.type.shape)
