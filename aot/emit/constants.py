"""Constant data: stored once, aligned, and in the form that a C compiler gets through soonest."""

import hashlib
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aot.emit.blob import Blob, raw
from aot.emit.expressions import c_literal, c_type
from aot.ir import Array, DType
from aot.ir.types import is_narrow
from aot.lowering.program import Buffer
from aot.rounding import ceil_div

LISTED_TOTAL = 32 << 10
"""Up to this many bytes in all, every constant is a list of numbers. Past it, only the short ones are."""
LISTED_COUNT = 128
EMBEDDED_TOTAL = 16 << 20
"""Past this many bytes, the assembler embeds the constants from a file."""

_ROW = 64
_BATCH_ROWS = 4096
_ESCAPES = np.array([f"\\{byte:o}".encode() for byte in range(256)], "S4")


@dataclass(frozen=True)
class StaticArray:
    """A static array: either a list of numbers, or rows of bytes in a union with it."""

    name: str
    type: str
    count: int
    align: int
    origin: str
    lines: Sequence[str]
    """The initialiser, some lines at a time."""
    rows: tuple[int, int] | None

    @property
    def expression(self) -> str:
        return f"{self.name}.values" if self.rows else self.name


class Constants:
    def __init__(self, buffers: Sequence[Buffer], *, as_blob: bool) -> None:
        digests = {buffer: hashlib.sha256(raw(buffer)).digest() for buffer in buffers}
        self.digest = hashlib.sha256(b"".join(digests.values())).digest()

        # A blob's layout must not depend on its values, or retrained weights would not fit the code.
        firsts: dict[object, Buffer] = {}
        self._kept = {b: firsts.setdefault(b if as_blob else (_elements(b).dtype, digests[b]), b) for b in buffers}
        alignments = dict.fromkeys(firsts.values(), 1)
        for buffer, kept in self._kept.items():
            alignments[kept] = max(alignments[kept], buffer.align, _elements(buffer).itemsize)

        self.size = sum(len(raw(buffer)) for buffer in alignments)
        self.blob: Blob | None = None
        self.definitions: dict[Buffer, StaticArray] = {}
        if as_blob or self.size > EMBEDDED_TOTAL:
            self.blob = Blob(list(alignments), list(alignments.values()))
            self.size = self.blob.size
            return
        for number, (buffer, align) in enumerate(alignments.items()):
            self.definitions[buffer] = _define(f"aot_weights_{number}", buffer, align, self.size <= LISTED_TOTAL)

    def address(self, buffer: Buffer) -> tuple[str, str]:
        """A C expression for a constant's address, and the type that it points to."""
        if self.blob:
            return f"AOT_CONST_AT(weights, {self.blob.offsets[self._kept[buffer]]})", "void"
        definition = self.definitions[self._kept[buffer]]
        return definition.expression, definition.type


def stored(dtype: DType) -> DType:
    """The type of the C variable that holds such an element."""
    return np.dtype(c_type(dtype).removesuffix("_t")) if is_narrow(dtype) else dtype


def numbers(elements: Array) -> str:
    """The inside of an initialiser list."""
    text = ", ".join(c_literal(element, elements.dtype) for element in elements)
    return textwrap.fill(text or "0", 116, break_on_hyphens=False)


def _elements(buffer: Buffer) -> Array:
    assert buffer.data is not None
    return np.frombuffer(raw(buffer), stored(buffer.data.dtype))


def _define(name: str, buffer: Buffer, align: int, small_model: bool) -> StaticArray:
    elements = _elements(buffer)
    # No literal spells a NaN's sign and payload, or an infinity to a compiler that assumes finite numbers.
    if (small_model or elements.size <= LISTED_COUNT) and np.isfinite(elements).all():
        lines, rows = [numbers(elements)], None
    else:
        count = ceil_div(elements.nbytes, _ROW)
        rows = count, ceil_div(elements.nbytes, count)
        lines = _byte_rows(elements.view(np.uint8), *rows)
    return StaticArray(name, c_type(elements.dtype), max(1, elements.size), align, buffer.name, lines, rows)


def _byte_rows(data: Array, count: int, width: int) -> list[str]:
    """In batches, as the table of a batch takes twelve times the memory of its bytes."""
    starts = range(0, count, _BATCH_ROWS)
    return [_row_batch(data[start * width :], min(_BATCH_ROWS, count - start), width) for start in starts]


def _row_batch(data: Array, count: int, width: int) -> str:
    cells = np.zeros(count * width, "S4")
    cells[: data.size] = _ESCAPES[data[: cells.size]]
    ends = [np.full((count, 1), text, "S4") for text in (b'"', b'",\n')]
    table = np.hstack([ends[0], cells.reshape(count, width), ends[1]])
    return table.tobytes().replace(b"\0", b"").decode().rstrip()
