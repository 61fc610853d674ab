"""The transforms of Winograd's F(2x2, 3x3) in assembly, for any scalar arithmetic.

A tile of 4 by 4 inputs becomes 16 values for each channel, which give 2 by 2 results with 16 products in place of 36.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from aot.lowering.assembly import Assembler, Pointer, Register, RegisterClass, tiles
from aot.lowering.microkernels.constants import ConstantLoader
from aot.lowering.microkernels.records import WinogradInputs, WinogradOutputs
from aot.lowering.microkernels.routines import Routine
from aot.targets.timings import Timings

PARAMETERS = {"x": "const void *", "w": "const void *", "y": "void *"}


@dataclass(frozen=True, kw_only=True)
class WordArithmetic:
    """The instructions for one type of value, a word each."""

    load: str
    store: str
    add: str
    subtract: str
    kind: RegisterClass
    reach: range

    def loaded(self, name: str, pointer: Pointer, offset: int) -> Register:
        return pointer.asm.new(name, self.load, pointer.at(offset, self.reach), kind=self.kind)

    def plus(self, asm: Assembler, a: Register, b: Register) -> Register:
        return asm.new("sum", self.add, a, b, kind=self.kind)

    def minus(self, asm: Assembler, a: Register, b: Register) -> Register:
        return asm.new("difference", self.subtract, a, b, kind=self.kind)


def write_inputs(label: str, arithmetic: WordArithmetic, job: WinogradInputs, timings: Timings) -> Routine:
    asm = Assembler(timings)
    x, y = (Pointer(asm, asm.argument(name)) for name in "xy")
    with tiles(asm, "each tile", [job.tiles], 1, {y: job.size, x: 8 * job.size}, {}) as tile:
        x, y = tile[x], tile[y]
        with tiles(asm, "each word of channels", [job.size // 4], 1, {y: 4, x: 4}, {}) as word:
            _input_tile(arithmetic, job, word[x], word[y])
    return Routine.of(label, PARAMETERS, asm.finish())


def _input_tile(arithmetic: WordArithmetic, job: WinogradInputs, x: Pointer, y: Pointer) -> None:
    """The middle rows go into all four results, so they stay in registers."""
    asm = x.asm

    def row(number: int) -> list[Register]:
        return [arithmetic.loaded(f"input{number}_{c}", x, (4 * c + number) * job.size) for c in range(4)]

    def store_row(number: int, combine: Callable[..., Register], first: list[Register], second: list[Register]) -> None:
        a, b, c, d = (combine(asm, *pair) for pair in zip(first, second, strict=True))
        terms = {
            0: (arithmetic.minus, a, c),
            3: (arithmetic.minus, b, d),
            1: (arithmetic.plus, b, c),
            2: (arithmetic.minus, c, b),
        }
        for column, (operation, left, right) in terms.items():
            asm(
                arithmetic.store, operation(asm, left, right), y.at((4 * number + column) * job.pitch, arithmetic.reach)
            )

    below = row(2)
    store_row(0, arithmetic.minus, row(0), below)
    above = row(1)
    store_row(1, arithmetic.plus, above, below)
    store_row(2, arithmetic.minus, below, above)
    store_row(3, arithmetic.minus, above, row(3))


OutputTransform = Callable[[Assembler, Sequence[Register]], tuple[Register, Register]]
"""Makes two results of four values."""
Store = Callable[[ConstantLoader, Pointer, dict[int, Register], Pointer], None]
"""Takes one channel's sums through the output stage. Each goes to its key's offset from the last pointer."""


def write_outputs(
    label: str,
    arithmetic: WordArithmetic,
    reduce: OutputTransform,
    store: Store,
    job: WinogradOutputs,
    timings: Timings,
) -> Routine:
    asm = Assembler(timings)
    x, w, y = (Pointer(asm, asm.argument(name)) for name in "xwy")
    constants = ConstantLoader(asm, job.stage, job.channels)
    with tiles(asm, "each channel", [job.channels], 1, {y: job.stage.dtype.itemsize, x: 4, w: 4}, {}) as channel:
        x, w, y = channel[x], channel[w], channel[y]
        with tiles(asm, "each tile", [job.tiles], 1, {y: 2 * job.y_pitch, x: 4 * job.channels}, {w: 0}) as tile:
            rows = []
            for row in range(4):
                sums = [arithmetic.loaded(f"product{row}_{c}", tile[x], (4 * row + c) * job.pitch) for c in range(4)]
                rows.append(reduce(asm, sums))
            columns = [reduce(asm, column) for column in zip(*rows, strict=True)]
            bias = arithmetic.loaded("bias", w, 0)
            results = {
                r * job.y_row_pitch + c * job.y_pitch: arithmetic.plus(asm, columns[c][r], bias)
                for r in range(2)
                for c in range(2)
            }
            store(constants, w, results, tile[y])
    return Routine.of(label, PARAMETERS, asm.finish(), **constants.arguments)
