"""Prices every legal kernel for a layer, and takes the cheapest.

It knows one layer, so it is sparing with RAM. `aot.memory.upgrades` chooses again once all layers have their places.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from aot.lowering.drivers.register_tiles import sliding_candidates
from aot.lowering.drivers.request import Request
from aot.lowering.layers.layer import layer_label
from aot.lowering.libraries import LIBRARIES
from aot.lowering.program import Call, Candidate, Refusal, Selection
from aot.lowering.tensors import Operands, overwritable
from aot.options import LeanestOptions, PricedOptions

_WEIGHT_OF_RAM = {"speed": 1.5, "flash": 1.0, "ram": 8.0}
"""A further percent of a layer's RAM must gain so many percent of its time."""
_WEIGHT_OF_FLASH = 0.5
_OTHER_FLASH = 8192
_OTHER_RAM = {"speed": 8192, "flash": 8192, "ram": 256}
"""Is counted with it, as a few bytes matter little beside what any firmware needs."""


def select(request: Request) -> Call:
    call = _call(request, _cost_for(request))
    scratch = call.selection.chosen.scratch if call.selection else 0

    def by_rows(operands: Operands) -> Call:
        """The planner counts on it to need no more scratch."""
        rolled = replace(request, given=replace(request.given, operands=operands), threads=1, takes_rows=True)
        cost = _cost_for(rolled)
        return _call(rolled, lambda candidate: (max(candidate.scratch - scratch, 0), *cost(candidate)))

    extras = [name for name in request.given.extras if name in call.operands]
    call.row_wise = request.given.row_wise(extras, by_rows)
    return call


def _call(request: Request, cost: Callable[[Candidate], tuple[float, ...]]) -> Call:
    offers = _offers(request)
    tuned = [offer for offer in offers if isinstance(offer, Candidate)]
    candidates = [_described(request, each) for each in (*sliding_candidates(request), *_undominated(tuned))]
    refusals = [offer for offer in offers if isinstance(offer, Refusal)]
    is_tuned = bool(tuned) or not request.target.is_microcontroller
    if not is_tuned and not refusals and "w" in request.given.operands:
        refusals = [Refusal("a microkernel", request.lack(), 0)]
    chosen = min(candidates, key=cost)
    return replace(chosen.call, selection=Selection(chosen, candidates, refusals, is_tuned))


def _offers(request: Request) -> list[Candidate | Refusal]:
    """Those of the target's libraries."""
    if "w" not in request.given.operands or not request.target.libraries:
        return []
    if request.given.varies:
        return [Refusal("a microkernel", "its size is known only at run time", 0)]
    return [offer for name in request.target.libraries for driver in LIBRARIES[name] for offer in driver(request)]


def _cost_for(request: Request) -> Callable[[Candidate], tuple[float, ...]]:
    layer, options, goal = request.layer, request.options, request.options.optimize
    x, y = (request.given.operands[name].buffer.size for name in "xy")
    y = min(y, layer.y.layout.size * layer.y.dtype.itemsize)

    def cost(candidate: Candidate) -> tuple[float, ...]:
        if not request.target.is_microcontroller:
            return (candidate.cycles,)
        overlap = y if candidate.overlap_distance is None else min(candidate.overlap_distance, y)
        ram = max(x + overlap, y) + candidate.scratch + _OTHER_RAM[goal]
        if isinstance(options, PricedOptions):
            time = candidate.cost(options.price)
        else:
            time = candidate.cost(0) * (candidate.flash + _OTHER_FLASH) ** _WEIGHT_OF_FLASH
        time *= ram ** _WEIGHT_OF_RAM[goal]
        if isinstance(options, LeanestOptions):
            return (candidate.scratch, ram, time)
        return (candidate.flash, time) if goal == "flash" else (time,)

    return cost


def _undominated(candidates: Sequence[Candidate]) -> list[Candidate]:
    """Those for which no other is as good in every way."""
    kept: dict[Candidate, tuple[int, int, float]] = {}
    for each in sorted(candidates, key=lambda candidate: (candidate.cost(0), candidate.flash, candidate.scratch)):
        distance = float("inf") if each.overlap_distance is None else each.overlap_distance
        flash, scratch = each.flash, each.scratch
        for other_flash, other_scratch, other_distance in kept.values():
            if other_flash <= flash and other_scratch <= scratch and other_distance <= distance:
                break
        else:
            kept[each] = flash, scratch, distance
    return list(kept)


def _described(request: Request, candidate: Candidate) -> Candidate:
    """Its call also says what is the same whichever driver makes it."""
    given = request.given

    def build() -> Call:
        call, distance = candidate.build(), candidate.overlap_distance
        return replace(
            call,
            operands=call.operands | given.tables,
            in_place=overwritable(given.operands, [name for name in given.extras if name in call.operands]),
            overlap_distances={} if distance is None else {"x": distance},
            takes_rows=request.takes_rows,
            label=call.label or layer_label(given, request.node),
            macs=given.macs if "w" in given.operands else 0,
        )

    return replace(candidate, build=build)
