"""Brings an output stage's constants into registers."""

from aot.lowering.assembly import CORE, SCALAR_REACH, VECTOR, WORD_REACH, Address, Assembler, Pointer, Register
from aot.lowering.microkernels.output_stage import OutputStage

_IN_REGISTERS = ("multiplier", "factor", "addend", "ceiling")
"""These are arguments, so that layers can share a routine. The other literals choose instructions, or fit in them."""


class ConstantLoader:
    def __init__(self, asm: Assembler, stage: OutputStage, channels: int) -> None:
        self.asm = asm
        self.stage = stage
        self.size = 4 * len(stage.rows) * channels
        self._channels = channels
        self.arguments = {name: value for name, value in stage.literals if name in _IN_REGISTERS}
        self._literals = {name: asm.argument(name) for name in self.arguments}
        self.table = asm.argument("table", "(table + 128)") if stage.has("looks_up") else None
        self._vectors: dict[str, Register] = {}

    def hold_vector(self, name: str) -> None:
        """If it is a literal, it is from now on in every lane of a vector."""
        if name in self._literals:
            self._vectors[name] = self.asm.new(name, "vdup.32", self._literals[name], kind=VECTOR)

    def address(self, block: Pointer, name: str, channel: int, reach: range = WORD_REACH) -> Address:
        return block.at(4 * (self.stage.rows.index(name) * self._channels + channel), reach)

    def literal(self, name: str) -> Register:
        return self._literals[name]

    def scalar(self, block: Pointer, name: str, channel: int) -> Register:
        if name in self._literals:
            return self._literals[name]
        return self.asm.new(name, "ldr", self.address(block, name, channel, SCALAR_REACH), kind=CORE)

    def vector(self, block: Pointer, name: str, channel: int) -> Register:
        """Four words, from that one on."""
        if name in self._vectors:
            return self._vectors[name]
        if name in self._literals:
            return self.asm.new(name, "vdup.32", self._literals[name], kind=VECTOR)
        return self.asm.new(name, "vldrw.32", self.address(block, name, channel), kind=VECTOR)
