"""Frames on a line that may also carry boot messages and noise."""

import re
import struct
import zlib
from typing import NamedTuple

from aot.emit.remote import ESCAPE, FLAG, HEADER_SIZE, MOST_READ, SPECIAL

_HEADER = struct.Struct("<HBII")
_CRC = struct.Struct("<I")
_SPECIAL = re.compile(b"[%s]" % re.escape(bytes(SPECIAL)))
_ESCAPED = re.compile(re.escape(bytes([ESCAPE])) + b"(.?)", re.DOTALL)
_LONGEST = 2 * (HEADER_SIZE + MOST_READ + _CRC.size)


class Frame(NamedTuple):
    kind: int
    """A command, or the kind of a reply."""
    session: int
    sequence: int
    payload: bytes = b""

    def encoded(self) -> bytes:
        body = _HEADER.pack(len(self.payload), self.kind, self.session, self.sequence) + self.payload
        body += _CRC.pack(zlib.crc32(body))
        return bytes([FLAG]) + _SPECIAL.sub(lambda special: bytes([ESCAPE, special[0][0] ^ 0x20]), body)


class Decoder:
    def __init__(self) -> None:
        self._open: bytes | None = None
        """What has come since a flag, while it may yet be a frame."""
        self.damaged = 0
        """How many frames have had a wrong CRC."""

    def feed(self, data: bytes) -> list[Frame]:
        frames = []
        for number, piece in enumerate(data.split(bytes([FLAG]))):
            if number:
                self._open = b""
            if self._open is not None:
                self._open += piece
                frames += self._complete(self._open)
        return frames

    def _complete(self, escaped: bytes) -> list[Frame]:
        body = _ESCAPED.sub(lambda pair: bytes(byte ^ 0x20 for byte in pair[1]), escaped)
        if len(body) < HEADER_SIZE:
            return []
        size, kind, session, sequence = _HEADER.unpack_from(body)
        end = HEADER_SIZE + size
        if len(body) < end + _CRC.size and len(escaped) <= _LONGEST:
            return []
        self._open = None
        if body[end : end + _CRC.size] != _CRC.pack(zlib.crc32(body[:end])):
            self.damaged += 1
            return []
        return [Frame(kind, session, sequence, body[HEADER_SIZE:end])]
