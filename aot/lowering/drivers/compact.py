"""Drivers that read a layer's sizes from a table, so that many layers share one kernel."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from aot.ir import Array
from aot.ir.expr import Expr, arg, call
from aot.ir.types import I32, type_label
from aot.ir.window import Window
from aot.lowering.drivers.costs import CALL_CYCLES, read_stalls
from aot.lowering.drivers.depthwise import depthwise_blocks
from aot.lowering.drivers.epilogue import finishing_cost
from aot.lowering.drivers.gemm_costs import tile_cost
from aot.lowering.drivers.packing import as_words, channels_of_blocks, joined, stored_weights
from aot.lowering.drivers.request import Request, Weights
from aot.lowering.layers.layer import Layer
from aot.lowering.microkernels.output_stage import OutputStage
from aot.lowering.microkernels.records import (
    Copy,
    Depthwise,
    DepthwiseMicrokernel,
    Gemm,
    GemmMicrokernel,
    Strips,
)
from aot.lowering.microkernels.routines import Job
from aot.lowering.program import Call, Candidate, Template
from aot.lowering.statements import Assign, Block, Element, Index, Place, Variable
from aot.lowering.tensors import Operands, constant_tensor, scratch_tensor
from aot.ops.requantize import expanded
from aot.rounding import ceil_div, round_up

_CompactMicrokernel = GemmMicrokernel | DepthwiseMicrokernel

_MOST_DEPTHWISE_TAPS = 64
"""Each is written out, and has two words on the stack."""
_INPUTS_A_TRIP = 8
_CHANNELS_FOR_ONE_TILE = 32
_OWN_BYTES = 180
"""Of a layer's table and its call."""
_SHARED_BYTES = 800
_CYCLES_FOR_A_TAP = 30
"""To find its inputs."""
_CYCLES_FOR_A_ROW = 9
"""Of a depthwise microkernel."""


@dataclass(frozen=True)
class _CompactKernel(Template):
    file = "compact.c.j2"
    names: list[str]
    """Of the sizes, in the order of their table."""
    outputs: Operands
    microkernel: _CompactMicrokernel
    routines: dict[str, Job]
    span: int
    taps: int
    """Of a depthwise layer, and else 0."""
    takes_rows: bool
    finish: Block


def compact_candidates(microkernels: Sequence[_CompactMicrokernel], request: Request) -> Iterator[Candidate]:
    """Not for floats, groups, or more than two axes of pixels. It takes the first microkernel that will do."""
    layer = request.layer
    if layer.sums != I32 or layer.groups > 1 or len(layer.windows) > 2 + request.takes_rows:
        return
    if (weights := request.judged_weights) is None or request.weights is Weights.NIBBLES:
        return
    is_small_depthwise = layer.kind == "depthwise" and layer.reduction <= _MOST_DEPTHWISE_TAPS
    for kernel in microkernels:
        if not kernel.is_shared or request.objection(kernel.inputs, kernel.weights):
            continue
        if isinstance(kernel, GemmMicrokernel) and layer.kind == "dense" and (kernel.pixels > 1) == (layer.pixels > 1):
            if not kernel.encoding or not kernel.encoding.objection(weights.reshape(1, -1, layer.channels)):
                yield _dense_candidate(request, kernel)
                return
        elif isinstance(kernel, DepthwiseMicrokernel) and is_small_depthwise and layer.channels % kernel.channels == 0:
            yield _depthwise_candidate(request, kernel)
            return


def _candidate(request: Request, kernel: _CompactMicrokernel, cycles: float, weights: int, *scratch: int) -> Candidate:
    layer = request.layer
    windows = layer.pixels * layer.reduction / layer.depth
    if isinstance(kernel, GemmMicrokernel):
        build = partial(_dense_call, request, kernel)
    else:
        build = partial(_depthwise_call, request, kernel)
    return Candidate(
        name=f"{kernel.name}, in a kernel that layers share",
        cycles=cycles + windows * _CYCLES_FOR_A_TAP + 1.5 * finishing_cost(layer, request.target, lanes=1)[0],
        stalls=read_stalls(request.target.flash, weights * ceil_div(layer.pixels, kernel.pixels)),
        code=_OWN_BYTES,
        shared_code=_SHARED_BYTES,
        weights=weights + 4 * layer.channels * len(layer.extras),
        temporaries=scratch,
        overlap_distance=request.overlap_distance(0),
        build=build,
    )


@dataclass(frozen=True)
class _Depth:
    """Zero weights make the depth one step, and then whole trips of the routine's loop."""

    positions: Array
    """Of the inputs, once a widening has put them in its order."""
    unroll: int
    trips: int
    size: int

    @staticmethod
    def of(layer: Layer, kernel: GemmMicrokernel) -> "_Depth":
        positions = np.argsort(kernel.packer.order(round_up(layer.reduction, 4)))[: layer.reduction]
        unroll = max(_INPUTS_A_TRIP // kernel.depth, 1)
        trips = ceil_div(max(int(positions.max()) + 1 - kernel.depth, 0), unroll * kernel.depth)
        return _Depth(positions, unroll, trips, (1 + trips * unroll) * kernel.depth)


def _span(kernel: GemmMicrokernel) -> int:
    """The most channels for one call. A routine that takes one tile of pixels prepares it, so it gets many."""
    return kernel.channels if kernel.walks else round_up(_CHANNELS_FOR_ONE_TILE, kernel.channels)


def _dense_temporaries(request: Request, kernel: GemmMicrokernel, depth: int) -> Operands:
    pitch, widened = round_up(depth, 4), kernel.packer.widens_to
    shapes = {
        "tile": (I32, kernel.pixels * _span(kernel)),
        "panel": (widened or kernel.inputs, kernel.pixels * pitch),
        "patch": (kernel.inputs, pitch if widened else 0),
        "workspace": (I32, kernel.workspace * pitch // 4),
    }
    return {name: scratch_tensor(dtype, [size], request.target) for name, (dtype, size) in shapes.items() if size}


def _dense_candidate(request: Request, kernel: GemmMicrokernel) -> Candidate:
    layer = request.layer
    depth, blocks = _Depth.of(layer, kernel), ceil_div(layer.channels, kernel.channels)
    tile = tile_cost(kernel, OutputStage("store", I32), request.target.tuning)
    cycles = (
        ceil_div(layer.pixels, kernel.pixels)
        * blocks
        * (tile.time(depth.size // kernel.depth, depth.unroll) + 2 * CALL_CYCLES)
    )
    scratch = (tensor.buffer.size for tensor in _dense_temporaries(request, kernel, depth.size).values())
    weights = blocks * round_up(kernel.channels * (4 + depth.size), 4)
    return _candidate(request, kernel, cycles + 4 * layer.pixels * layer.reduction, weights, *scratch)


def _dense_call(request: Request, kernel: GemmMicrokernel) -> Call:
    layer, timings = request.layer, request.target.tuning
    weights, bias, depth = layer.constant("w"), layer.constant("bias"), _Depth.of(layer, kernel)
    assert weights is not None and bias is not None
    matrix = np.zeros((depth.size, layer.channels), weights.dtype)
    matrix[depth.positions] = weights.reshape(-1, layer.channels)
    blocks = channels_of_blocks(layer.channels, kernel.channels, padded=True)
    stored, biases = stored_weights(matrix, blocks, kernel), bias.reshape(-1)[blocks]
    if kernel.encoding:
        stored, biases = kernel.encoding.encode(stored, biases)
    packed = joined([biases, stored])

    gemm = Gemm(
        microkernel=kernel,
        stage=OutputStage("store", I32),
        depth=None,
        unroll=depth.unroll,
        channels=_span(kernel),
        pixels=(kernel.pixels,),
        y_pitch=4 * _span(kernel),
    )
    routines = {"multiply": Job(kernel.write, gemm, timings)}
    if kernel.packer.widens_to:
        routines["widen"] = Job(kernel.packer.write, Copy(kernel.inputs, 4, None, 8, 4), timings)
    sizes = {
        "inputs": layer.depth,
        "pitch": round_up(depth.size, 4),
        "trips": depth.trips,
        "block": packed.shape[1] // 4 * _span(kernel) // kernel.channels,
    }
    return _call(request, kernel, routines, as_words(packed), sizes, _dense_temporaries(request, kernel, depth.size))


def _depthwise_candidate(request: Request, kernel: DepthwiseMicrokernel) -> Candidate:
    layer = request.layer
    block = 4 * kernel.channels + kernel.pack(np.ones((1, layer.reduction, 1, kernel.channels), kernel.weights)).nbytes
    cycles = layer.macs / kernel.channels * _CYCLES_FOR_A_ROW + layer.pixels * CALL_CYCLES
    return _candidate(request, kernel, cycles, layer.channels // kernel.channels * block, 4 * layer.channels)


def _depthwise_call(request: Request, kernel: DepthwiseMicrokernel) -> Call:
    """Each tap is a row of its own."""
    layer, fused = request.layer, request.fused(None)
    job = Depthwise(
        microkernel=kernel, stage=fused.stage, rows=layer.reduction, strips=(Strips(1, 0, 0, ((0,),)),), channels=None
    )
    routines = {"multiply": Job(kernel.write, job, request.target.tuning)}
    temporaries = {"tile": scratch_tensor(I32, [layer.channels], request.target)}
    return _call(request, kernel, routines, depthwise_blocks(fused, kernel, layer.reduction), {}, temporaries)


def _call(
    request: Request,
    kernel: _CompactMicrokernel,
    routines: dict[str, Job],
    weights: Array,
    sizes: dict[str, int],
    temporaries: Operands,
) -> Call:
    layer = request.fused(None).layer
    outputs = {name: layer.operands[name] for name in (*layer.extras, "y")}
    finish, literals = _finish(layer, outputs)
    sizes = _geometry(request, outputs) | sizes | literals
    is_dense, is_padded = isinstance(kernel, GemmMicrokernel), any(window.is_padded for window in layer.windows)
    padding = np.full(layer.x.shape[-1] if is_padded else 1, layer.fill, layer.x.dtype)
    operands = request.operands(layer) | {
        "w": constant_tensor(weights, request.target.align, request.given.operands["w"].buffer.name),
        "padding": constant_tensor(padding, 4),
        "sizes": constant_tensor(np.array(list(sizes.values()), I32)),
    }
    span = _span(kernel) if isinstance(kernel, GemmMicrokernel) else 0
    taps = 0 if is_dense else layer.reduction
    template = _CompactKernel(list(sizes), outputs, kernel, routines, span, taps, request.takes_rows, finish)
    label = f"any_{layer.kind}_{type_label(layer.x.dtype)}"
    return Call(template, operands | temporaries, temporaries=tuple(temporaries), label=label)


def _finish(layer: Layer, outputs: Operands) -> tuple[Block, dict[str, int]]:
    """The epilogue of one result, with variables for its int32 literals, and their values."""
    *extras, y = (Element(f"{name}_here", t.dtype, Index.of("i") * t.strides[-1]) for name, t in outputs.items())
    literals: dict[str, int] = {}

    def variable(operand: Expr) -> Expr:
        if operand.op != "literal" or operand.dtype != I32:
            return operand
        literals[f"c{len(literals)}"] = int(operand.value)
        return arg(len(extras) + len(literals), I32)

    def change(term: Expr) -> Expr | None:
        """Bounds stay literals, as they saturate in one instruction and seldom differ."""
        stays = term.op in ("arg", "literal", "min", "max", "lookup")
        return None if stays else call(term.op, *map(variable, term.args), dtype=term.dtype)

    epilogue = expanded(layer.epilogue).transform(change)
    places: list[Place] = [Variable("sum", I32), *extras, *(Variable(name, I32) for name in literals)]
    return Block([Assign(y, epilogue, places)]), literals


def _geometry(request: Request, outputs: Operands) -> dict[str, int]:
    layer = request.layer
    tensors, sizes = {"x": layer.x, **outputs}, {"channels": layer.channels}
    for name, axis in (("row", -3), ("column", -2)):
        exists = len(layer.x.shape) >= -axis
        window = layer.windows[axis + 1] if exists else Window()
        sizes |= {f"{name}s": layer.y.shape[axis] if exists else 1, f"x_{name}s": layer.x.shape[axis] if exists else 1}
        sizes |= {f"{name}_{field}": getattr(window, field) for field in ("size", "stride", "dilation", "before")}
        sizes |= {f"{operand}_{name}": tensor.strides[axis] if exists else 0 for operand, tensor in tensors.items()}
    if request.takes_rows:
        del sizes["rows"]
        sizes |= {f"{operand}_ring": tensor.ring or tensor.shape[1] for operand, tensor in tensors.items()}
    return sizes
