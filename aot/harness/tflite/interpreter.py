"""Starts the worker, and passes it models and inputs."""

import pickle
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import IO, Any

from aot.ir import Array, Shape


@dataclass(frozen=True)
class Kernels:
    title: str
    package: str

    @property
    def is_installed(self) -> bool:
        return find_spec(self.package.replace("-", "_")) is not None


MICRO = Kernels("TensorFlow Lite Micro", "tflite-micro")
LITERT = Kernels("LiteRT's reference kernels", "ai-edge-litert")


class RefusalError(Exception):
    """What an interpreter said, as it declined a model or stopped."""


class Interpreter:
    """Holds one model at a time, with its variables."""

    def __init__(self) -> None:
        self._log = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115  (it lives as long as the worker)
        command = [sys.executable, "-P", str(Path(__file__).with_name("worker.py"))]
        self._worker = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log)
        weakref.finalize(self, _stop, self._worker, self._log)

    @property
    def is_alive(self) -> bool:
        return self._worker.poll() is None

    def load_micro(self, flatbuffer: bytes, outputs: int, arena_size: int) -> None:
        self._ask("micro", flatbuffer, outputs, arena_size)

    def load_litert(self, flatbuffer: bytes, shapes: Sequence[Shape]) -> None:
        self._ask("litert", flatbuffer, shapes)

    def run(self, inputs: Sequence[Array]) -> list[Array]:
        return list(self._ask("run", inputs))

    def _ask(self, *request: Any) -> Any:
        assert self._worker.stdin
        assert self._worker.stdout
        start = self._log.tell()
        try:
            self._worker.stdin.write(pickle.dumps(request))
            self._worker.stdin.flush()
            error, result = pickle.load(self._worker.stdout)
        except (EOFError, BrokenPipeError):
            error, result = f"it crashed with status {self._worker.wait()}", None
        if error is None:
            return result
        self._log.seek(start)
        printed = self._log.read().decode(errors="replace")
        raise RefusalError((printed.strip() or error.strip() or "it failed").splitlines()[0])


def _stop(worker: "subprocess.Popen[bytes]", log: IO[bytes]) -> None:
    worker.kill()
    worker.communicate()
    log.close()
