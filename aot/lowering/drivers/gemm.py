"""The driver of matrix products: which plans are legal for a layer, and which of them are worth pricing."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from aot.lowering.drivers.epilogue import finishing_cost
from aot.lowering.drivers.gemm_costs import candidates, cost_of_tile, tile_count
from aot.lowering.drivers.gemm_plan import GemmPlan, MatrixProduct, Staging
from aot.lowering.drivers.request import Fused, Request, Weights
from aot.lowering.layers.layer import Layer
from aot.lowering.microkernels.output_stage import StageConstants
from aot.lowering.microkernels.records import Encoding, GemmMicrokernel
from aot.lowering.program import Candidate, Refusal
from aot.rounding import ceil_div, round_up

_MOST_SCRATCH = 48 << 10
_TILE_BYTES = (1010, 660, 440, 0)
"""About how much code a tile may take. The most fits the cache of a typical flash."""
_WORTH_MORE_SCRATCH = 1.005
_WORTH_PRICING = 1.25
"""How much slower than the best a microkernel's tiles may be."""


def gemm_candidates(microkernels: Sequence[GemmMicrokernel], request: Request) -> Iterator[Candidate | Refusal]:
    layer = request.layer
    if layer.kind != "dense":
        return
    matrices = request.judged_weights
    if matrices is not None:
        matrices = matrices.reshape(layer.groups, -1, layer.channels)

    @cache
    def objection(encoding: Encoding | None) -> str | None:
        if matrices is not None:
            return encoding.objection(matrices) if encoding else None
        if layer.reduction != layer.depth:
            return "the weights of a window come at run time"
        return "the weights come at run time" if encoding else None

    products: list[MatrixProduct] = []
    for microkernel in microkernels:
        if request.objection(microkernel.inputs, microkernel.weights):
            continue
        if microkernel.reads_nibbles and request.weights is not Weights.NIBBLES:
            continue
        legal = list(_products(request, microkernel))
        if legal and (reason := objection(microkernel.encoding)):
            yield Refusal(microkernel.name, reason, min(map(_tile_cycles, legal)))
        else:
            products += legal
    if products and (reason := products[0].fused.objection):
        yield Refusal("requantising in registers", reason, 0)
    for product in _promising(products):
        yield from _worthwhile(product)


def large_core_gemm_candidates(microkernels: Sequence[GemmMicrokernel], request: Request) -> Iterator[Candidate]:
    """There the selector goes by time alone, against tiles that use all threads and do not count their epilogue."""
    if request.options.optimize != "speed":
        return
    epilogue, _ = finishing_cost(request.layer, request.target)
    for offer in gemm_candidates(microkernels, request):
        if isinstance(offer, Candidate) and offer.scratch <= _MOST_SCRATCH:
            yield replace(offer, cycles=max(offer.cycles - epilogue, 1) * request.threads)


def _products(request: Request, microkernel: GemmMicrokernel) -> Iterator[MatrixProduct]:
    fused = request.fused(microkernel.output_stages)
    if microkernel.may_lack_bias and _has_no_constants(request, fused):
        fused = replace(fused, constants=StageConstants(replace(fused.stage, rows=())))
    layer = fused.layer
    if layer.y.shape[-2] >= microkernel.pixels and not layer.has_own_weights(len(layer.windows) - 1):
        yield MatrixProduct(request, fused, microkernel, has_panel=True)
        if _lies_as_a_matrix(layer) and not microkernel.packer.widens_to and layer.reduction >= microkernel.depth:
            yield MatrixProduct(request, fused, microkernel, has_panel=False)
    # Short rows waste much of a tile, and of each copy.
    if _has_rows(request, layer) and layer.y.shape[-3] > max(layer.y.shape[-2], microkernel.pixels - 1):
        yield MatrixProduct(request, fused.transposed(), microkernel, has_panel=True, is_transposed=True)


def _has_no_constants(request: Request, fused: Fused) -> bool:
    """Whether its blocks would hold only a bias of zero beside their weights, and always will."""
    may_change = request.options.updatable or request.options.weights_blob
    if may_change or request.weights is not Weights.CONSTANT or fused.constants.rows:
        return False
    return request.layer.is_unbiased


def _lies_as_a_matrix(layer: Layer) -> bool:
    """Whether all the inputs of a pixel follow each other."""
    *outer, window = layer.windows
    if any(each.size > 1 for each in outer) or any(each.is_padded for each in layer.windows):
        return False
    return window.size == 1 or window.dilation * layer.x.strides[-2] == layer.depth


def _has_rows(request: Request, layer: Layer) -> bool:
    """Whether there is an axis before the columns that can be taken in any order."""
    axis = len(layer.windows) - 2
    return axis >= 0 and not layer.has_own_weights(axis) and not (request.takes_rows and axis <= 1)


def _tile_cycles(product: MatrixProduct) -> float:
    return tile_count(product) * cost_of_tile(product).time(product.steps, product.steps)


def _promising(products: Sequence[MatrixProduct]) -> list[MatrixProduct]:
    """The fastest, and those that need the least scratch and the least code."""
    if not products:
        return []
    fastest = min(map(_tile_cycles, products))
    leanest = min(products, key=lambda p: (p.has_panel * p.dtype.itemsize, p.microkernel.pixels, _tile_cycles(p)))
    shortest = min(
        products, key=lambda p: p.blocks * p.stored_bytes + cost_of_tile(p).size(p.steps, 1) + 200 * p.has_panel
    )
    return [each for each in products if _tile_cycles(each) <= fastest * _WORTH_PRICING or each in (leanest, shortest)]


def _worthwhile(product: MatrixProduct) -> Iterator[Candidate]:
    """A larger chunk needs more scratch, so it must be faster than the smaller ones."""
    tile = cost_of_tile(product)
    fitting = {int((size - tile.size(1, 1)) / max(tile.step_bytes, 1)) for size in _TILE_BYTES}
    unrolls = sorted({min(max(steps, 1), product.steps) for steps in fitting}, reverse=True)
    best: dict[Staging, float] = {}
    for position, (rows, columns) in enumerate(_chunks(product)):
        for staging in _stagings(product, rows * columns):
            offers = candidates(GemmPlan(product, rows, columns, staging), unrolls)
            offer = next(offers)
            to_beat = min(best.get(staging, math.inf), best.get(Staging.NONE, math.inf))
            if not position or (offer.scratch <= _MOST_SCRATCH and offer.cost(0) * _WORTH_MORE_SCRATCH < to_beat):
                best[staging] = offer.cost(0)
                yield offer
                yield from offers


def _chunks(product: MatrixProduct) -> Iterator[tuple[int, int]]:
    """Rows and columns, each about twice as many pixels as the last, and dividing the layer evenly."""
    layer, tile = product.layer, product.microkernel.pixels
    columns = layer.y.shape[-2]
    yield 1, tile
    if not product.microkernel.walks or columns == tile == layer.pixels:
        return
    most = 2 * tile
    while most < columns:
        yield 1, round_up(ceil_div(columns, ceil_div(columns, most)), tile)
        most = most * 3 // 2 // tile * tile
    if columns > tile:
        yield 1, columns
    most = 2
    while _has_rows(product.request, layer) and most < 2 * layer.y.shape[-3]:
        yield ceil_div(layer.y.shape[-3], ceil_div(layer.y.shape[-3], most)), columns
        most *= 2


def _stagings(product: MatrixProduct, pixels: int) -> list[Staging]:
    kernel = product.microkernel
    is_one_chunk = pixels * product.layer.groups >= product.layer.pixels
    if product.weights is not Weights.CONSTANT:
        return [Staging.BLOCK] if is_one_chunk else [Staging.BLOCK, Staging.ALL]
    if not product.request.may_stage:
        return [Staging.NONE]
    stagings = [Staging.NONE]
    if pixels >= 3 * kernel.pixels:
        stagings.append(Staging.BLOCK)
    if not is_one_chunk:
        stagings.append(Staging.ALL)
    return stagings
