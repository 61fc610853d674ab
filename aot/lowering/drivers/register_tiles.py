"""The drivers that write their own tiles in C, over the vector operations of any target."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from aot import ops
from aot.ir import Value
from aot.ir.expr import Expr
from aot.ir.types import F32, I8
from aot.lowering.drivers.request import Request
from aot.lowering.layers.layer import Layer
from aot.lowering.program import Candidate, Refusal
from aot.lowering.sliding.nest import sliding_call
from aot.lowering.sliding.tiling import LEVEL_1_BYTES, Tiling, choose_tiling, with_first_read
from aot.lowering.winograd.kernel import winograd_call
from aot.lowering.winograd.plan import best_plan, objection
from aot.targets.timings import TimingClass

GENERAL = "general tiles in C"

_CYCLES_AN_INSTRUCTION = 2.5
"""On a microcontroller, for each that the tiling counts. The compiler adds more, and loads take longer."""
_BYTES_OF_A_SMALL_TILE = 1200
_BYTES_A_SUM = 60
_WINOGRAD_DOUBT = 1 / 0.9
"""Its estimate is the less sure, so it must win clearly."""
_SHARE_OF_ZEROS = 0.5
"""After a ReLU."""


def sliding_candidates(request: Request) -> Iterator[Candidate]:
    """Takes any layer."""
    yield _sliding(request, request.layer, GENERAL)


def _sliding(request: Request, layer: Layer, name: str) -> Candidate:
    options, target = request.options, request.target
    in_order = request.takes_rows or options.optimize == "ram"
    tiling = choose_tiling(layer, target, compact=options.optimize == "flash", in_order=in_order)
    weights = layer.groups * layer.reduction * layer.channels * layer.x.dtype.itemsize if "w" in layer.operands else 0
    if target.is_microcontroller:
        waits = target.tuning.rule_for[TimingClass.FLOAT_MULTIPLY_ADD].cycles - 1 if layer.sums == F32 else 0
        cycles = tiling.cost * _CYCLES_AN_INSTRUCTION + layer.macs * waits
    else:
        cycles = with_first_read(tiling.cost, weights, target)
    overlaps = request.threads == 1 and not tiling.channels_first and not request.takes_rows
    return Candidate(
        name=name,
        cycles=cycles,
        code=_code(layer, tiling),
        weights=weights + 4 * layer.channels * (1 + len(layer.extras)),
        overlap_distance=layer.overlap_distances(tiling.pixels).get("x") if overlaps else None,
        build=partial(sliding_call, request, layer, tiling),
    )


def _code(layer: Layer, tiling: Tiling) -> int:
    """With padding, the tiles at either end of a row have code of their own."""
    copies = 3 if layer.windows[-1].is_padded else 1
    return _BYTES_OF_A_SMALL_TILE + copies * tiling.pixels * tiling.vectors * _BYTES_A_SUM


def zero_skipping_candidates(request: Request) -> Iterator[Candidate]:
    """A matrix-vector product waits for its weights, and after a ReLU about half of them would multiply zero."""
    layer, last = request.layer, _last_operation(request.node.inputs[0])
    rectified = last is not None and last.op == "max" and last.args[1].op == "literal" and last.args[1].value == 0
    large = layer.pixels == 1 and layer.channels >= 64 and layer.macs * 4 > LEVEL_1_BYTES
    if not isinstance(request.node, ops.MatMul) or not rectified or not large or request.options.optimize != "speed":
        return
    weights = layer.constant("w")
    if weights is not None and weights.dtype == F32 and np.isfinite(weights).all():
        sparse = _sliding(request, replace(layer, sparse=True), "tiles that skip zero inputs")
        yield replace(sparse, cycles=_sliding(request, layer, GENERAL).cycles * _SHARE_OF_ZEROS)


def winograd_candidates(request: Request) -> Iterator[Candidate | Refusal]:
    layer, target = request.given, request.target
    is_3x3 = layer.kind == "dense" and [window.size for window in layer.windows] == [1, 3, 3]
    if not is_3x3 or request.takes_rows or request.options.optimize != "speed":
        return
    # Whether integers can overflow in its sums depends on the weights.
    widened = _is_widened(request.node.inputs[0]) and not request.options.updatable
    if reason := objection(layer, widened=widened):
        yield Refusal("winograd", reason, 0)
    elif plan := best_plan(layer, target):
        name = f"winograd F({plan.scheme.outputs}x{plan.scheme.outputs}, 3x3)"
        build = partial(winograd_call, plan, target, request.threads)
        yield Candidate(name=name, cycles=plan.cost(target) * _WINOGRAD_DOUBT, build=build)
    else:
        yield Refusal("winograd", "its sums would need more than 32 bits", 0)


def _last_operation(x: Value) -> Expr | None:
    while x.node and isinstance(x.node, ops.View):
        x = x.node.inputs[0]
    return ops.formula_of(x.node) if x.node else None


def _is_widened(x: Value) -> bool:
    """Whether it is an int8, perhaps less a zero point, in a wider type."""
    last = _last_operation(x)
    if last is not None and last.op == "sub" and last.args[1].op == "literal" and -128 <= last.args[1].value < 128:
        last = last.args[0]
    return last is not None and last.op == "cast" and last.args[0].dtype == I8
