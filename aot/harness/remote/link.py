"""Requests and replies over a serial port. A request is sent again until its reply comes or time runs out."""

from __future__ import annotations

import secrets
import struct
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from aot.emit.remote import MOST_READ, MOST_WRITTEN, Command, Reply
from aot.errors import CompileError
from aot.harness.remote.frames import Decoder, Frame

if TYPE_CHECKING:
    from serial import Serial

PATIENCE = 10
"""The seconds without progress after which a line is given up. It is enough for a board to boot."""
_FIRST_WAIT, _LONGEST_WAIT = 0.1, 2.0
_POLL = 0.02
_BITS_A_BYTE = 10
_FRAMING_BYTES = 64
_LEAST_CHUNK = 16
_MOST_QUOTED = 60
_TRANSFER = struct.Struct("<III")


class LinkError(CompileError):
    """The board cannot be used. That says nothing about the model's code, so it is never a verdict."""


class SessionLostError(Exception):
    """The board was reset, or the port was opened again."""


class Link:
    def __init__(self, url: str, baud: int, patience: float) -> None:
        self._url, self._baud, self._patience = url, baud, patience
        self._decoder = Decoder()
        self._session = self._sequence = 0
        self._heard = b""
        """The end of what has come since the last reply."""
        self._chunk = float(MOST_READ)
        """The bytes to move at once. It shrinks on a noisy line, where a long frame seldom gets through."""
        self._latency = _FIRST_WAIT
        """What a reply may take beyond the time of its bytes. It grows when one comes late, as over a network."""
        self.retries = 0
        try:
            self._port = self._opened()
        except ImportError:
            raise LinkError("--port needs the package pyserial: pip install pyserial") from None
        except (OSError, ValueError) as error:
            way_out = "`python -m serial.tools.list_ports` lists the ports"
            raise LinkError(f"cannot open {url}: {error}; {way_out}") from None

    def _opened(self) -> Serial:
        import serial

        return serial.serial_for_url(self._url, self._baud, timeout=_POLL, write_timeout=self._patience)

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    def hello(self) -> bytes:
        """Starts a session, and gives the board's identity."""
        self._session = 1 + secrets.randbelow(2**32 - 1)
        advice = "check --baud, and that the firmware is built with --remote and calls model_serve"
        return self.request(Command.HELLO, advice=advice)

    def request(self, command: Command, payload: bytes = b"", *, seconds: float = 0, advice: str = "") -> bytes:
        """`seconds` is the time that the board may need to carry it out."""
        seconds = seconds or self._patience
        reply = self._exchange(command, payload, time.monotonic() + seconds, 0)
        if reply is None:
            raise self._silence(seconds, advice)
        return reply

    def write(self, region: int, data: bytes) -> None:
        self._transfer(Command.WRITE, region, 0, len(data), data)

    def read(self, region: int, start: int, end: int) -> bytes:
        return self._transfer(Command.READ, region, start, end, b"")

    def _transfer(self, command: Command, region: int, offset: int, end: int, data: bytes) -> bytes:
        pieces, deadline = [], time.monotonic() + self._patience
        while offset < end:
            size = min(int(self._chunk), MOST_WRITTEN if data else MOST_READ, end - offset)
            payload = _TRANSFER.pack(region, offset, size) + data[offset : offset + size]
            # A frame that is short already is repeated as it is, so that a late reply still counts.
            reply = self._exchange(command, payload, deadline, size, once=size > _LEAST_CHUNK)
            if reply is not None:
                pieces.append(reply)
                offset, deadline = offset + size, time.monotonic() + self._patience
                self._chunk = min(self._chunk * 1.2, MOST_READ)
            elif time.monotonic() < deadline:
                self._chunk = max(size / 2, _LEAST_CHUNK)
            else:
                raise self._silence(self._patience, "")
        return b"".join(pieces)

    def _exchange(
        self, command: Command, payload: bytes, deadline: float, size: int, *, once: bool = False
    ) -> bytes | None:
        """The reply's payload, if it comes in time. About `size` bytes of data go one way or the other."""
        self._sequence += 1
        request = Frame(command, self._session, self._sequence, payload)
        on_the_wire = 2 * (size + _FRAMING_BYTES) * _BITS_A_BYTE / self._baud
        start, quiet = time.monotonic(), 0.0
        while time.monotonic() < deadline:
            wait = max(self._latency, quiet) + on_the_wire
            try:
                self._port.write(request.encoded())
                reply = self._reply_to(request, min(time.monotonic() + wait, deadline))
            except OSError as error:
                self._reopen(error)
                raise SessionLostError from None
            if reply and reply.kind == Reply.LOST:
                raise SessionLostError
            if reply and reply.kind != Reply.DONE:
                raise LinkError(f"the board on {self._url} refused a {command.name}; its memory may be damaged")
            if reply:
                enough = min(max(2 * (time.monotonic() - start), _FIRST_WAIT), self._latency)
                self._latency += (enough - self._latency) / 8
                return reply.payload
            if command in (Command.READ, Command.WRITE, Command.BEGIN):  # the others may just take long
                self.retries += 1
            if once:
                break
            if not self._heard:  # a board that is busy is asked less and less often
                quiet = min(1.5 * wait, _LONGEST_WAIT)
        return None

    def _reply_to(self, request: Frame, deadline: float) -> Frame | None:
        damaged = self._decoder.damaged
        while time.monotonic() < deadline and self._decoder.damaged == damaged:
            data = self._port.read(self._port.in_waiting or 1)
            self._heard = (self._heard + data)[-_MOST_QUOTED:]
            for frame in self._decoder.feed(data):
                if frame.kind < Reply.DONE or frame.session != request.session:
                    continue
                if frame.sequence == request.sequence:
                    self._heard = b""
                    return frame
                self._latency = min(2 * self._latency, _LONGEST_WAIT)
        return None

    def _reopen(self, error: OSError) -> None:
        """A board's own USB port goes away for a moment when it is reset."""
        self.close()
        deadline = time.monotonic() + self._patience
        while time.monotonic() < deadline:
            time.sleep(_FIRST_WAIT)
            with suppress(OSError):
                self._port = self._opened()
                return
        raise LinkError(f"lost {self._url} ({error}), and it did not come back; check the cable")

    def _silence(self, seconds: float, advice: str) -> LinkError:
        heard = f". The last that it sent is {self._heard!r}" if self._heard else ""
        way_out = advice or "check the cable and the board"
        return LinkError(f"the board on {self._url} gave no answer within {seconds:g} s; {way_out}{heard}")
