"""Estimates what a plan for a matrix product takes, from routines that are written out small."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial

from aot.ir.types import U8
from aot.lowering.drivers.costs import CALL_BYTES, CALL_CYCLES, KERNEL_BYTES, TRIP_CYCLES, fetch_stalls, read_stalls
from aot.lowering.drivers.epilogue import finishing_cost
from aot.lowering.drivers.gemm_call import gemm_call
from aot.lowering.drivers.gemm_plan import GemmPlan, MatrixProduct, Staging
from aot.lowering.drivers.request import Weights
from aot.lowering.microkernels.gemm_loops import DepthLoop
from aot.lowering.microkernels.output_stage import OutputStage
from aot.lowering.microkernels.records import Copy, Gemm, GemmMicrokernel
from aot.lowering.microkernels.routines import Job, Routine
from aot.lowering.program import Candidate
from aot.rounding import ceil_div
from aot.targets.timings import Timings

_LOOP_BYTES = 24
_BLOCK_CYCLES = 14
_CYCLES_TO_REORDER = 3
"""For each weight that is made at run time."""
_PROBED_BYTES = 128
_BYTE_PROBE = Copy(U8, _PROBED_BYTES)
_NIBBLE_PROBE = Copy(U8, 0, nibbles=_PROBED_BYTES)


@dataclass(frozen=True)
class TileCost:
    """Cycles and bytes of code for each step of depth, and for the rest of a tile."""

    step_cycles: float
    step_bytes: float
    cycles: float
    bytes: float
    parts: int

    def time(self, steps: int, unroll: int) -> float:
        loop = DepthLoop.of(steps - 1, unroll)
        return self.cycles + steps * self.step_cycles + self.parts * (loop.trips + bool(loop.skipped)) * TRIP_CYCLES

    def size(self, steps: int, unroll: int) -> int:
        loop = DepthLoop.of(steps - 1, unroll)
        written = 1 + loop.before + loop.unrolled
        return int(self.bytes + written * self.step_bytes) + _LOOP_BYTES * (1 + bool(loop.trips))


@cache
def tile_cost(microkernel: GemmMicrokernel, stage: OutputStage, timings: Timings) -> TileCost:
    """From a trip of the loop over tiles, in routines of two steps and of eight."""

    def routine(steps: int) -> Routine:
        gemm = Gemm(
            microkernel=microkernel,
            stage=stage,
            depth=steps * microkernel.depth,
            unroll=steps,
            channels=microkernel.channels,
            pixels=(2 * microkernel.pixels,),
            x_pitch=64,
            y_pitch=4 * microkernel.channels,
        )
        return microkernel.write(gemm, timings)

    short, long = routine(2), routine(8)
    cycles, size = (long.trip_cycles - short.trip_cycles) / 6, (long.size - short.size) / 6
    rest = short.trip_cycles - 2 * cycles, short.size - 2 * size - _LOOP_BYTES
    return TileCost(cycles, size, *rest, microkernel.parts)


@dataclass
class _Bill:
    cycles: float = 0
    stalls: float = 0
    code: int = KERNEL_BYTES

    def add(self, cycles: float, code: int) -> None:
        self.cycles += cycles
        self.code += code


def cost_of_tile(product: MatrixProduct) -> TileCost:
    return tile_cost(product.microkernel, product.fused.stage.typical, product.request.target.tuning)


def tile_count(product: MatrixProduct) -> int:
    columns = product.layer.y.shape[-2]
    return product.layer.pixels // columns * ceil_div(columns, product.microkernel.pixels) * product.blocks


def candidates(plan: GemmPlan, unrolls: Iterable[int]) -> Iterator[Candidate]:
    """One for each number of steps that a tile may have written out."""
    product, layer = plan.product, plan.product.layer
    chunks = layer.pixels / layer.y.shape[-2] / plan.rows * ceil_div(layer.y.shape[-2], plan.columns)
    tile, tiles, flash = cost_of_tile(product), tile_count(product), product.request.target.flash
    name, temporaries, overlap_distance = _description(plan), tuple(plan.scratch.values()), plan.overlap_distance
    rest = _besides_tiles(plan, chunks)
    for unroll in unrolls:
        size = tile.size(product.steps, unroll)
        code = rest.code + size
        stalls = rest.stalls + tiles * fetch_stalls(flash, size) + chunks * fetch_stalls(flash, code)
        if plan.staging is Staging.BLOCK:
            stalls += chunks * product.blocks * fetch_stalls(flash, size + 4 * CALL_BYTES + _PROBED_BYTES)
        yield Candidate(
            name=name,
            cycles=rest.cycles + tiles * tile.time(product.steps, unroll),
            stalls=stalls,
            code=code,
            weights=layer.groups * product.blocks * product.stored_bytes,
            temporaries=temporaries,
            overlap_distance=overlap_distance,
            build=partial(gemm_call, plan, unroll),
        )


def _besides_tiles(plan: GemmPlan, chunks: float) -> _Bill:
    product, bill = plan.product, _Bill()
    for_each_block = CALL_CYCLES if plan.staging is Staging.BLOCK else _BLOCK_CYCLES * (plan.columns > 1)
    loops = (plan.rows > 1) + (plan.columns > product.microkernel.pixels)
    bill.add(chunks * (CALL_CYCLES + product.blocks * for_each_block), CALL_BYTES + _LOOP_BYTES * loops)
    _add_weights(bill, plan, chunks)
    if product.has_panel:
        bill.add(*product.panel.cost(plan.columns))
    if product.has_tile:
        bill.add(*finishing_cost(product.layer, product.request.target))
    return bill


def _add_weights(bill: _Bill, plan: GemmPlan, chunks: float) -> None:
    product, target = plan.product, plan.product.request.target
    cache_bytes = target.flash.data_cache_bytes - 2 * target.flash.line_bytes if target.flash else 0
    calls = product.layer.y.shape[1] if product.request.takes_rows else product.layer.groups
    if plan.staging is Staging.ALL or product.blocks * product.stored_bytes <= cache_bytes:
        reads: float = calls * product.blocks
    elif plan.staging is Staging.BLOCK or product.stored_bytes <= cache_bytes:
        reads = chunks * product.blocks
    else:
        reads = tile_count(product)
    bill.stalls += read_stalls(target.flash, reads * product.stored_bytes)
    if plan.staging is Staging.NONE:
        return
    staged = (calls if plan.staging is Staging.ALL else chunks) * product.blocks
    if product.weights is Weights.VARIABLE:
        bill.cycles += staged * (CALL_CYCLES + product.depth * (product.microkernel.channels + 2) * _CYCLES_TO_REORDER)
        bill.code += 4 * _LOOP_BYTES + 8 * product.microkernel.channels
        return
    probe = _NIBBLE_PROBE if product.nibbles else _BYTE_PROBE
    routine = Job(product.microkernel.stager.write, probe, target.tuning).routine
    bill.cycles += staged * (CALL_CYCLES + routine.cycles * product.block_bytes / _PROBED_BYTES)
    bill.code += routine.size + 2 * CALL_BYTES


def _description(plan: GemmPlan) -> str:
    product = plan.product
    parts = [product.microkernel.name]
    if plan.rows * plan.columns > 1:
        parts.append(f"{plan.rows * plan.columns} pixels at a time")
    if product.has_panel:
        parts.append("inputs in a panel")
    if plan.staging is not Staging.NONE:
        parts.append(plan.staging.value)
    return ", ".join(parts)
