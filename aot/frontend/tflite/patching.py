"""Changes a flatbuffer without writing it again."""

import struct
from collections.abc import Sequence

import tflite

from aot.errors import CompileError
from aot.rounding import round_up

_OUTPUTS_FIELD = 8
"""Its place in the vtable of a subgraph."""


def with_outputs(flatbuffer: bytes, tensors: Sequence[int]) -> bytes:
    """The same model with other outputs, for an interpreter to run. Their list goes at the end."""
    table = tflite.Model.GetRootAs(flatbuffer).Subgraphs(0)._tab
    if not table.Offset(_OUTPUTS_FIELD):
        raise CompileError("the graph has no list of outputs, so no interpreter can run it")
    field, start = table.Pos + table.Offset(_OUTPUTS_FIELD), round_up(len(flatbuffer), 4)
    patched = bytearray(flatbuffer.ljust(start, b"\0") + struct.pack(f"<{len(tensors) + 1}i", len(tensors), *tensors))
    struct.pack_into("<I", patched, field, start - field)
    return bytes(patched)
