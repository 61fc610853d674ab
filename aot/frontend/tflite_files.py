"""Finds the TensorFlow Lite model in a file: the file itself, or a C array such as `xxd -i` writes.

It stands apart from `tflite/`, so that an ONNX model does not wait for that to load.
"""

import codecs
import re
from pathlib import Path

from aot.errors import CompileError
from aot.frontend.common.files import read_file

_IDENTIFIER = b"TFL3"
_HEAD_BYTES = 1 << 20
"""A C array has to start within this much of its file."""

_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
"""PowerShell redirects in UTF-16."""
_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|//[^\n]*", re.DOTALL)
_NUMBER = r"-?(?:0[xX][0-9a-fA-F]{1,2}|[0-9]{1,3})[uU]?"
_IDENTIFIER_IN_C = r"\s*,\s*".join(rf"(?:0[xX](?i:{byte:x})|{byte})[uU]?" for byte in _IDENTIFIER)
_ARRAY = re.compile(rf"(?:\A|\{{)\s*+(?=(?:{_NUMBER}\s*+,\s*+){{4}}{_IDENTIFIER_IN_C})([^}}]*)(\}}?)")
"""Without a name to give it, xxd writes the numbers alone."""


def is_tflite(path: Path) -> bool:
    """The content decides, as a file may have any name."""
    try:
        if not path.is_file():  # a pipe can only be read once
            return False
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
    except (OSError, ValueError):
        return False
    is_text = b"\0" not in head or head.startswith(_WIDE_MARKS)
    return head[4:8] == _IDENTIFIER or (is_text and bool(_ARRAY.search(_source_text(head))))


def read_flatbuffer(path: Path) -> bytes:
    content = read_file(path)
    if content[4:8] == _IDENTIFIER:
        return content
    array, *others = _ARRAY.finditer(_source_text(content))
    if others:
        raise CompileError(f"{path} holds {len(others) + 1} models; give each a file of its own")
    if array[0].startswith("{") and not array[2]:
        raise CompileError(f"{path} is cut off before the end of its array; write or download it again")
    words = array[1].replace(",", " ").split()
    values = {word: _byte(word, path) for word in dict.fromkeys(words)}
    return bytes(map(values.__getitem__, words))


def _source_text(content: bytes) -> str:
    """Without its comments."""
    return _COMMENT.sub(" ", content.decode("utf-16" if content.startswith(_WIDE_MARKS) else "utf-8-sig", "replace"))


def _byte(word: str, path: Path) -> int:
    digits = word.rstrip("uU")
    base = 16 if "x" in digits.lower() else 8 if re.fullmatch("-?0[0-7]+", digits) else 10
    if not re.fullmatch(_NUMBER, word) or not -128 <= int(digits, base) < 256:
        raise CompileError(f"{path} has {word[:40]!r} in its array, which is not a byte; write it again with xxd -i")
    return int(digits, base) % 256
