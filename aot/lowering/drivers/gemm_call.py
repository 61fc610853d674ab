"""Makes a plan for a matrix product a call."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from aot.ir import Array
from aot.ir.types import I32, U8
from aot.lowering.drivers.epilogue import EpilogueLoops, finishing
from aot.lowering.drivers.gemm_plan import GemmPlan, MatrixProduct, Staging
from aot.lowering.drivers.packing import (
    as_nibbles,
    as_words,
    channels_of_blocks,
    joined,
    positions_in_steps,
    stored_weights,
)
from aot.lowering.drivers.panels import Packing
from aot.lowering.drivers.request import Weights
from aot.lowering.layers.windows import sources
from aot.lowering.microkernels.records import Copy, Gemm
from aot.lowering.microkernels.routines import Job
from aot.lowering.program import Call, Template
from aot.lowering.statements import Element, For, Index, element, offset
from aot.lowering.tensors import Operands, constant_tensor, scratch_tensor


@dataclass(frozen=True)
class _VariableWeights:
    """C copies them a block at a time. `places` says where each input's go, and `offsets` where each channel's goes."""

    start: Index
    depth_step: int
    channel_step: int
    offsets: list[int]
    has_gaps: bool


@dataclass(frozen=True)
class _GemmKernel(Template):
    file = "gemm.c.j2"
    plan: GemmPlan
    product: MatrixProduct
    groups: list[For]
    chunks: list[For]
    """The last goes along a row."""
    row_count: str
    """For a last chunk with fewer rows."""
    weights: Index
    packing: Packing | None
    stage: Job | _VariableWeights | None
    multiply: Job
    inputs: Index
    results: Index
    pixels: list[For]
    finish: EpilogueLoops


def gemm_call(plan: GemmPlan, unroll: int) -> Call:
    product, request, layer = plan.product, plan.product.request, plan.product.layer
    loops = request.loops(layer)
    loops[-1] = replace(loops[-1], step=plan.columns)
    row_count = ""
    if plan.rows > 1:
        loops[-2] = replace(loops[-2], step=plan.rows)
        left = f"{loops[-2].stop} - {loops[-2].variable}"
        row_count = f"{left} < {plan.rows} ? {left} : {plan.rows}" if layer.y.shape[-3] % plan.rows else ""
    groups = [loop for axis, loop in enumerate(loops) if layer.has_own_weights(axis)]
    group = Index()
    for loop in groups:
        group = group * int(loop.stop) + loop.index

    # `first` is the chunk's first column, which may be before the first new one.
    is_ragged = len(plan.column_counts) > 1
    corner = [*(loop.index for loop in loops[:-1]), Index.of("first") if is_ragged else loops[-1].index]
    row = For("r", "rows" if row_count else plan.rows)
    at = [*corner[:-2], corner[-2] + row.index, corner[-1]] if plan.rows > 1 else corner
    column = For("p", "pixels", f"{loops[-1].variable} - first") if is_ragged else For("p", plan.columns)
    pixels = Index.of("pixels") if is_ragged else Index(plan.columns)

    temporaries = {name: scratch_tensor(I32, [size // 4], request.target) for name, size in plan.scratch.items()}
    for name, dtype in (("panel", product.dtype), ("tile", product.fused.stage.dtype)):
        if name in temporaries:
            temporaries[name] = scratch_tensor(dtype, [plan.scratch[name] // dtype.itemsize], request.target)
    template = _GemmKernel(
        plan=plan,
        product=product,
        groups=groups,
        chunks=[loop for loop in loops if loop not in groups],
        row_count=row_count,
        weights=group * (product.blocks * product.stored_bytes // 4),
        packing=product.panel.packing(at, pixels, row.index * product.panel.row(plan.columns))
        if product.has_panel
        else None,
        stage=_stage(plan, corner),
        multiply=Job(product.microkernel.write, _gemm(plan, unroll), request.target.tuning),
        inputs=offset(layer.x, sources(layer, corner, [Index()] * len(corner))),
        results=offset(layer.y, corner),
        pixels=[row, column],
        finish=_finish(plan, at, row, column) if product.has_tile else [],
    )
    operands = request.operands(layer) | _constants(product) | temporaries
    return Call(template, operands, temporaries=tuple(temporaries))


def _gemm(plan: GemmPlan, unroll: int) -> Gemm:
    product, layer = plan.product, plan.product.layer
    x_size, y_size = product.dtype.itemsize, product.fused.stage.dtype.itemsize
    y_pitch = product.channels if product.has_tile else layer.y.strides[-2]
    gemm = Gemm(
        microkernel=product.microkernel,
        stage=product.fused.stage,
        depth=product.depth,
        unroll=unroll,
        channels=product.microkernel.channels if plan.staging is Staging.BLOCK else product.channels,
        pixels=plan.column_counts,
        x_pitch=product.pixel_pitch * x_size * (plan.columns > 1),
        y_pitch=y_pitch * y_size * (plan.columns > 1),
    )
    if plan.rows == 1:
        return gemm
    x_row = product.panel.row(plan.columns) if product.has_panel else layer.windows[-2].stride * layer.x.strides[-3]
    y_row = plan.columns * y_pitch if product.has_tile else layer.y.strides[-3]
    rows = (plan.rows, layer.y.shape[-3] % plan.rows or plan.rows)
    return replace(gemm, rows=rows, x_row_pitch=x_row * x_size, y_row_pitch=y_row * y_size)


def _stage(plan: GemmPlan, corner: list[Index]) -> Job | _VariableWeights | None:
    product, kernel = plan.product, plan.product.microkernel
    if plan.staging is Staging.NONE:
        return None
    if product.weights is Weights.VARIABLE:
        w = product.layer.operands["w"]
        offsets = [kernel.order.index((0, channel)) for channel in range(kernel.channels)]
        has_gaps = product.steps * kernel.depth > product.layer.depth
        return _VariableWeights(offset(w, corner), product.layer.depth_step, w.strides[-1], offsets, has_gaps)
    count = product.blocks if plan.staging is Staging.ALL else 1
    if product.nibbles:
        copy = Copy(U8, product.constant_bytes, count, product.block_bytes, product.stored_bytes, product.nibbles)
    else:
        copy = Copy(U8, count * product.block_bytes)
    return Job(kernel.stager.write, copy, product.request.target.tuning)


def _finish(plan: GemmPlan, at: list[Index], row: For, column: For) -> EpilogueLoops:
    product, layer = plan.product, plan.product.layer
    results = Element("tile", product.fused.stage.dtype, (row.index * plan.columns + column.index) * product.channels)
    here = [*at[:-1], at[-1] + column.index]
    places = {name: element(name, layer.operands[name], here) for name in (*layer.extras, "y")}
    return finishing(layer, results, places, product.request)


def _constants(product: MatrixProduct) -> Operands:
    layer, kernel, target = product.layer, product.microkernel, product.request.target
    given = product.request.given.operands["w"]
    blocks = channels_of_blocks(layer.channels, kernel.channels, padded=product.pads_channels)
    packed = as_words(np.concatenate([_blocks(product, group, blocks) for group in range(layer.groups)]))
    operands = {"blocks": constant_tensor(packed, target.align, given.buffer.name)}
    if product.weights is Weights.VARIABLE:
        steps, within = np.divmod(positions_in_steps(product.depth, kernel.depth)[_positions(product)], kernel.depth)
        places = steps * len(kernel.order) + np.array([kernel.order.index((k, 0)) for k in range(kernel.depth)])[within]
        operands |= {"w": given, "places": constant_tensor(places.astype(np.min_scalar_type(places.max())))}
    return operands | product.panel.padding


def _positions(product: MatrixProduct) -> Array:
    """Where the microkernel finds each input of a window, taken in the order of the layer's weights."""
    layer = product.layer
    order = product.microkernel.packer.order(layer.depth) if product.has_panel else range(layer.depth)
    rows, columns = (
        np.arange(product.panel.rows_of_taps) * layer.depth,
        np.arange(layer.windows[-1].size) * product.panel.column,
    )
    return np.asarray(np.add.outer(np.add.outer(rows, columns), np.argsort(order)).reshape(-1))


def _blocks(product: MatrixProduct, group: int, blocks: Array) -> Array:
    layer, kernel = product.layer, product.microkernel
    weights, bias = layer.constant("w"), layer.constant("bias")
    assert bias is not None
    biases = bias.reshape(layer.groups, -1)[group][blocks]
    rows = [row[group][blocks] for row in product.fused.constants.rows]
    if weights is None:
        return joined([biases, *rows])
    matrix = np.zeros((product.depth, layer.channels), weights.dtype)
    matrix[_positions(product)] = weights.reshape(layer.groups, -1, layer.channels)[group]
    plain = stored = stored_weights(matrix, blocks, kernel)
    if kernel.encoding:
        stored, biases = kernel.encoding.encode(plain, biases)
    constants = [biases, *rows] if product.fused.stage.rows else []
    return joined([*constants, as_nibbles(plain, kernel.stager.nibble_group) if product.nibbles else stored])
