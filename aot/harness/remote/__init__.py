"""Runs a model on a real board, whose firmware serves it over a serial line. docs/boards.md has the protocol."""

from aot.harness.remote.bench import measure_on_board
from aot.harness.remote.board import Board
from aot.harness.remote.link import LinkError

__all__ = ["Board", "LinkError", "measure_on_board"]
