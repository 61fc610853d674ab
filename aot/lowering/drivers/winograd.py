"""The driver of Winograd's F(2x2, 3x3) on microcontrollers.

The inputs of a chunk of tiles are transformed once. Each block of channels then takes 16 matrix products, whose sums
are transformed to its results.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from aot.ir import Array, DType
from aot.ir.strided import Strided
from aot.ir.types import I32, type_label
from aot.lowering.drivers.costs import CALL_BYTES, CALL_CYCLES, KERNEL_BYTES, TRIP_CYCLES, fetch_stalls, read_stalls
from aot.lowering.drivers.epilogue import EpilogueLoops, finishing, finishing_cost
from aot.lowering.drivers.gemm_costs import TileCost, tile_cost
from aot.lowering.drivers.packing import as_words, channels_of_blocks, joined, stored_weights
from aot.lowering.drivers.panels import Packing, Panel
from aot.lowering.drivers.request import Fused, Request, Weights
from aot.lowering.layers.layer import Layer
from aot.lowering.microkernels.output_stage import OutputStage
from aot.lowering.microkernels.records import Gemm, WinogradInputs, WinogradMicrokernel, WinogradOutputs
from aot.lowering.microkernels.routines import Job
from aot.lowering.program import Call, Candidate, Refusal, Template
from aot.lowering.statements import Element, For, Index, element, offset
from aot.lowering.tensors import constant_tensor, scratch_tensor
from aot.rounding import ceil_div, round_up

_POSITIONS = 16
_FEWEST_CHANNELS = 8
_MOST_TILES = 16
_LOOP_BYTES = 480
"""For the steps of the matrix product, which shares the flash's cache with the transform of its sums."""


@dataclass(frozen=True)
class _TilesKernel(Template):
    file = "winograd_tiles.c.j2"
    plan: _TilesPlan
    chunks: list[For]
    packing: Packing
    row: For
    results: Index
    pixels: list[For]
    finish: EpilogueLoops


@dataclass(frozen=True, eq=False)
class _TilesPlan:
    """A chunk has `rows` by `columns` tiles."""

    request: Request
    fused: Fused
    microkernel: WinogradMicrokernel
    rows: int
    columns: int
    transforms_weights: bool
    """At run time, for each chunk. Otherwise they are stored transformed, which takes more flash."""

    @property
    def layer(self) -> Layer:
        return self.fused.layer

    @property
    def tiles(self) -> int:
        return self.rows * self.columns

    @property
    def block(self) -> int:
        """Channels."""
        return self.microkernel.gemm.channels

    @property
    def blocks(self) -> int:
        return ceil_div(self.layer.channels, self.block)

    @property
    def dtype(self) -> DType:
        """Of what is transformed."""
        return self.microkernel.gemm.inputs

    @property
    def constant_bytes(self) -> int:
        return 4 * len(self.fused.stage.rows) * self.block

    @property
    def stored_bytes(self) -> int:
        """Of a block."""
        each = 9 if self.transforms_weights else _POSITIONS * self.dtype.itemsize
        return self.constant_bytes + each * self.layer.depth * self.block

    @cached_property
    def panel(self) -> Panel:
        """A tile's inputs are a window of 4 by 4 that moves by 2."""
        layer = self.layer
        tiles = layer.y.seen_as(Strided.dense((*(size // 2 for size in layer.y.shape[:-1]), layer.channels)))
        windows = tuple(replace(window, size=4, stride=2) for window in layer.windows)
        of_tiles = replace(layer, operands={"x": layer.x, "y": tiles}, windows=windows)
        return Panel(of_tiles, self.microkernel.packer, self.request.target.tuning)

    @cached_property
    def scratch(self) -> dict[str, int]:
        """Bytes for each temporary."""
        layer = self.layer
        transformed = _POSITIONS * layer.depth * self.dtype.itemsize
        sizes = {"spectra": transformed * self.tiles, "sums": 4 * _POSITIONS * self.tiles * self.block}
        if self.transforms_weights:
            sizes["staged"] = transformed * self.block
        if not layer.is_finished:
            sizes["tile"] = 4 * self.tiles * layer.channels * self.fused.stage.dtype.itemsize
        sizes[self.panel_place] = max(sizes[self.panel_place], self.panel.row(self.columns) * self.dtype.itemsize)
        return {name: round_up(size, 4) for name, size in sizes.items()}

    @property
    def panel_place(self) -> str:
        """The panel is done with before a block's work begins, so it shares a temporary of that."""
        return "staged" if self.transforms_weights else "sums"

    @cached_property
    def jobs(self) -> dict[str, Job]:
        kernel, layer, timings = self.microkernel, self.layer, self.request.target.tuning
        size, sums, results = layer.depth * self.dtype.itemsize, 4 * self.block, self.fused.stage.dtype.itemsize
        gemm = Gemm(
            microkernel=kernel.gemm,
            stage=OutputStage("store", layer.sums, rows=()),
            depth=layer.depth,
            unroll=self.unroll,
            channels=self.block,
            pixels=(self.tiles,),
            rows=(_POSITIONS,),
            x_pitch=size,
            y_pitch=sums,
            x_row_pitch=self.tiles * size,
            y_row_pitch=self.tiles * sums,
            w_row_pitch=self.block * size,
        )
        row, pixel = (
            layer.y.strides[-3:-1] if layer.is_finished else (2 * self.columns * layer.channels, layer.channels)
        )
        outputs = WinogradOutputs(
            self.fused.stage, self.block, self.columns, self.tiles * sums, pixel * results, row * results
        )
        jobs = {
            "inputs": Job(kernel.write_inputs, WinogradInputs(size, self.columns, self.tiles * size), timings),
            "multiply": Job(kernel.gemm.write, gemm, timings),
            "outputs": Job(kernel.write_outputs, outputs, timings),
        }
        if kernel.write_weights and self.transforms_weights:
            jobs["weights"] = Job(kernel.write_weights, layer.depth, timings)
        return jobs

    @property
    def tile_cost(self) -> TileCost:
        return tile_cost(
            self.microkernel.gemm, OutputStage("store", self.layer.sums, rows=()), self.request.target.tuning
        )

    @property
    def unroll(self) -> int:
        return max(int(_LOOP_BYTES / self.tile_cost.step_bytes), 1)


def winograd_tile_candidates(
    microkernels: Sequence[WinogradMicrokernel], request: Request
) -> Iterator[Candidate | Refusal]:
    layer = request.layer
    is_3x3 = layer.kind == "dense" and [window.size for window in layer.windows] == [3, 3]
    if not is_3x3 or layer.groups > 1 or request.takes_rows:
        return
    for kernel in microkernels:
        if request.objection(kernel.inputs, kernel.weights):
            continue
        if reason := _objection(request, kernel):
            yield Refusal(kernel.name, reason, 0)
            continue
        for rows, columns in _chunks(layer, kernel):
            for transforms_weights in (False, True) if kernel.write_weights else (False,):
                yield _candidate(
                    _TilesPlan(request, request.fused(kernel.output_stages), kernel, rows, columns, transforms_weights)
                )


def _objection(request: Request, kernel: WinogradMicrokernel) -> str:
    layer = request.layer
    if any((window.stride, window.dilation) != (1, 1) for window in layer.windows):
        return "the window has a stride or a dilation"
    if min(layer.depth, layer.channels) < _FEWEST_CHANNELS:
        return f"it needs at least {_FEWEST_CHANNELS} channels in and out"
    if layer.depth % kernel.gemm.depth or layer.depth > kernel.most_inputs:
        return f"it needs an even number of input channels, and at most {kernel.most_inputs}"
    if any(size % 2 for size in layer.y.shape[:-1]):
        return "the result has an odd height or width"
    return "" if request.weights is Weights.CONSTANT else f"the weights are {request.weights.value}"


def _chunks(layer: Layer, kernel: WinogradMicrokernel) -> list[tuple[int, int]]:
    """Those that divide the layer evenly."""
    height, width = (size // 2 for size in layer.y.shape[:-1])
    parts = [(1, columns) for columns in range(1, width) if width % columns == 0]
    whole = [(rows, width) for rows in range(1, height + 1) if height % rows == 0]
    return [
        (rows, columns) for rows, columns in (*parts, *whole) if kernel.gemm.pixels <= rows * columns <= _MOST_TILES
    ]


def _candidate(plan: _TilesPlan) -> Candidate:
    layer, kernel, target = plan.layer, plan.microkernel, plan.request.target
    depth, size = layer.depth, plan.dtype.itemsize
    inputs = Job(kernel.write_inputs, WinogradInputs(4, 1, 4), target.tuning).routine
    outputs = Job(kernel.write_outputs, WinogradOutputs(plan.fused.stage.typical, 1, 1, 4, 4, 8), target.tuning).routine
    tile, steps = plan.tile_cost, depth // kernel.gemm.depth

    block = _POSITIONS * (ceil_div(plan.tiles, kernel.gemm.pixels) * tile.time(steps, plan.unroll) + TRIP_CYCLES)
    block += plan.block * plan.tiles * (outputs.cycles + TRIP_CYCLES) + (1 + plan.rows) * CALL_CYCLES
    block_code = tile.size(steps, plan.unroll) + outputs.size + 4 * CALL_BYTES
    if kernel.write_weights and plan.transforms_weights:
        weights = Job(kernel.write_weights, 2, target.tuning).routine
        block += weights.cycles * depth * plan.block / 4 + CALL_CYCLES
        block_code += weights.size + CALL_BYTES
    chunk = (
        plan.blocks * block + plan.tiles * depth * size / 4 * (inputs.cycles + TRIP_CYCLES) + plan.rows * CALL_CYCLES
    )
    packing, packing_code = plan.panel.cost(plan.columns)
    rest, rest_code = (0.0, 0) if layer.is_finished else finishing_cost(layer, target)
    code = KERNEL_BYTES + block_code + inputs.size + 3 * CALL_BYTES + packing_code + rest_code
    stalls = plan.blocks * (read_stalls(target.flash, plan.stored_bytes) + fetch_stalls(target.flash, block_code))
    chunks = layer.pixels / 4 / plan.tiles
    is_part_of_a_row = 2 * plan.columns < layer.y.shape[-2]
    return Candidate(
        name=f"{kernel.name}, {plan.tiles} tiles at a time" + ", weights transformed in RAM" * plan.transforms_weights,
        cycles=chunks * chunk + packing + rest,
        stalls=chunks * (stalls + fetch_stalls(target.flash, code)),
        code=code,
        weights=plan.blocks * plan.stored_bytes,
        temporaries=tuple(plan.scratch.values()),
        overlap_distance=plan.request.overlap_distance(layer.y.shape[-2] * is_part_of_a_row),
        build=partial(_call, plan),
    )


def _call(plan: _TilesPlan) -> Call:
    layer, request = plan.layer, plan.request
    height, width = (size // 2 for size in layer.y.shape[:-1])
    chunks, row = [For("i0", height, step=plan.rows), For("i1", width, step=plan.columns)], For("r", plan.rows)
    top, left = (loop.index for loop in chunks)
    pixels = [For("r", 2 * plan.rows), For("p", 2 * plan.columns)]
    temporaries = {name: scratch_tensor(I32, [size // 4], request.target) for name, size in plan.scratch.items()}
    finish: EpilogueLoops = []
    if layer.is_finished:
        results = offset(layer.y, [(top + row.index) * 2, left * 2])
    else:
        dtype, results = plan.fused.stage.dtype, row.index * (4 * plan.columns * layer.channels)
        temporaries["tile"] = scratch_tensor(dtype, [plan.scratch["tile"] // dtype.itemsize], request.target)
        here = [top * 2 + pixels[0].index, left * 2 + pixels[1].index]
        places = {name: element(name, layer.operands[name], here) for name in (*layer.extras, "y")}
        result = Element("tile", dtype, (pixels[0].index * (2 * plan.columns) + pixels[1].index) * layer.channels)
        finish = finishing(layer, result, places, request)
    packing = plan.panel.packing([top + row.index, left], Index(plan.columns), Index())
    blocks = constant_tensor(as_words(_blocks(plan)), request.target.align, request.given.operands["w"].buffer.name)
    operands = request.operands(layer) | {"blocks": blocks} | plan.panel.padding | temporaries
    template = _TilesKernel(plan, chunks, packing, row, results, pixels, finish)
    return Call(template, operands, temporaries=tuple(temporaries), label=f"winograd2x2_{type_label(layer.x.dtype)}")


def _blocks(plan: _TilesPlan) -> Array:
    layer, kernel = plan.layer, plan.microkernel
    weights, bias = layer.constant("w"), layer.constant("bias")
    assert weights is not None and bias is not None
    blocks = channels_of_blocks(layer.channels, plan.block, padded=False)
    constants = [row.reshape(-1)[blocks] for row in (bias, *plan.fused.constants.rows)]
    taps = weights.reshape(3, 3, layer.depth, layer.channels)[:, :, kernel.packer.order(layer.depth)]
    if plan.transforms_weights:
        pairs = taps[..., blocks].reshape(9, layer.depth // 2, 2, len(blocks), plan.block // 2, 2)
        return joined([*constants, pairs.transpose(3, 1, 4, 0, 2, 5)])
    spectra = np.einsum("ai,bj,ijkn->abkn", kernel.filter, kernel.filter, taps, optimize=True).astype(plan.dtype)
    matrices = spectra.reshape(_POSITIONS, layer.depth, layer.channels)
    return joined([*constants, *(stored_weights(matrix, blocks, kernel.gemm) for matrix in matrices)])
