"""Thumb-2 assembly over named registers.

A microkernel writes instructions in their plainest order. They are then spilled, scheduled and given registers, and the
same records give the routine's cycles, its clobbers and its commented text.
"""

from aot.lowering.assembly.assembler import Assembler
from aot.lowering.assembly.instructions import (
    ACCUMULATOR,
    CORE,
    EVEN,
    FLOAT,
    VECTOR,
    Address,
    Lane,
    Register,
    RegisterClass,
)
from aot.lowering.assembly.pointers import (
    BYTE_VECTOR_REACH,
    SCALAR_REACH,
    WORD_REACH,
    Cursor,
    Pointer,
    advancing,
    tiles,
)
from aot.lowering.assembly.routine import Assembly

__all__ = [
    "ACCUMULATOR",
    "BYTE_VECTOR_REACH",
    "CORE",
    "EVEN",
    "FLOAT",
    "SCALAR_REACH",
    "VECTOR",
    "WORD_REACH",
    "Address",
    "Assembler",
    "Assembly",
    "Cursor",
    "Lane",
    "Pointer",
    "Register",
    "RegisterClass",
    "advancing",
    "tiles",
]
