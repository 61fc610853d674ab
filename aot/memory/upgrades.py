"""Gives layers faster kernels where a plan leaves RAM unused, and smaller code where speed hardly matters.

Nothing moves: a kernel's temporaries go in a gap, or on top of the scratch if that is worth the RAM.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from aot.lowering.program import Branch, Call, Candidate, Step
from aot.memory import limits
from aot.memory.plan import Plan, Slot
from aot.memory.steps import call_counts, start
from aot.options import Options, PricedOptions
from aot.rounding import round_up

_WEIGHT_OF_RAM = 0.8
"""A further percent of the model's RAM must gain so many percent of its time."""
_WEIGHT_OF_FLASH = 0.75
_MOST_GROWTH = 0.05
"""As a share of the RAM, unless --max-ram says how much there is."""
_OTHER_RAM = 4096
_OTHER_FLASH = 2048


class _Gap(NamedTuple):
    arena: int
    offset: int
    size: int


class _Offer(NamedTuple):
    candidate: Candidate
    cost: float
    """Of all its runs."""
    growth: int
    """How much larger the scratch must be."""


@dataclass(frozen=True)
class _PlacedLayer:
    number: int
    call: Call
    runs: int
    candidates: Sequence[Candidate]
    """Those that suit the places of its input and its result."""
    gaps: Sequence[_Gap]
    """What is free at its step, the smallest first."""
    top: tuple[int, int]
    """The last arena, and where it is free from."""

    @property
    def chosen(self) -> Candidate:
        assert self.call.selection
        return self.call.selection.chosen

    def places(self, sizes: Sequence[int]) -> tuple[list[tuple[int, int]], int]:
        """The arena and offset for temporaries of these sizes, and how far they reach at the top."""
        gaps, (last, top), places = list(self.gaps), self.top, {}
        for position in sorted(range(len(sizes)), key=lambda position: -sizes[position]):
            size = round_up(sizes[position], 4)
            fitting = next((k for k, gap in enumerate(gaps) if gap.size >= size), None)
            if fitting is None:
                places[position] = last, top
                top += size
            else:
                gap = gaps[fitting]
                places[position] = gap.arena, gap.offset
                gaps[fitting] = _Gap(gap.arena, gap.offset + size, gap.size - size)
        return [places[position] for position in range(len(sizes))], top if top > self.top[1] else 0

    def offers(self, cycles_for_a_byte: float, arena_size: int, most_growth: int) -> list[_Offer]:
        reaches = {sizes: self.places(sizes)[1] for sizes in {each.temporaries for each in self.candidates}}
        found = []
        for each in self.candidates:
            growth = 0 if each is self.chosen else max(reaches[each.temporaries] - arena_size, 0)
            if growth <= most_growth:
                found.append(_Offer(each, each.cost(cycles_for_a_byte / self.runs) * self.runs, growth))
        return found


def upgraded(plan: Plan, options: Options) -> Plan:
    """Streamed weights are already laid out for their kernels, and large cores have no choice to make."""
    has_choice = plan.program.target.is_microcontroller and options.stream_weights is None
    if not has_choice or options.debug_memory == "no-reuse":
        return plan
    runs = {call: max(times, 1) for call, times in call_counts(plan.program.steps)}
    layers = [_layer(plan, k, call, runs[call], options) for k, call in enumerate(plan.calls) if call.selection]
    if not layers:
        return plan
    choose = _for_least_flash if options.optimize == "flash" and not options.fit else _for_speed
    choices = choose(layers, plan, options)
    return _with_kernels(plan, {layer.number: (layer, each) for layer, each in zip(layers, choices, strict=True)})


def _for_least_flash(layers: Sequence[_PlacedLayer], plan: Plan, options: Options) -> list[Candidate]:
    """A shared kernel stays only if its layers together save more than its size."""
    most_growth, savings = _most_growth(plan, options), defaultdict[str, float](float)
    own: dict[Candidate, Candidate] = {}
    for layer in (layer for layer in layers if layer.chosen.shared_code):
        shared, offers = layer.chosen, layer.offers(0, plan.arenas[-1].size, most_growth)
        if others := [offer.candidate for offer in offers if not offer.candidate.shared_code]:
            own[shared] = min(others, key=lambda candidate: candidate.flash)
        savings[shared.name] += own[shared].flash - shared.flash if others else math.inf
    chosen = [layer.chosen for layer in layers]
    return [own[each] if each in own and savings[each.name] < each.shared_code else each for each in chosen]


def _for_speed(layers: Sequence[_PlacedLayer], plan: Plan, options: Options) -> list[Candidate]:
    chosen = [(layer.chosen, layer.runs) for layer in layers]
    time = sum(candidate.cost(0) * times for candidate, times in chosen)
    cycles_for_a_byte = _WEIGHT_OF_FLASH * time / (sum(candidate.flash for candidate, _ in chosen) + _OTHER_FLASH)
    weight_of_ram, spare = _WEIGHT_OF_RAM, 0
    if isinstance(options, PricedOptions):  # a budget is there to be spent
        weight_of_ram, spare, cycles_for_a_byte = 0, options.spare, options.price

    ram, most_growth = total_ram(plan, options), _most_growth(plan, options)
    offers = [layer.offers(cycles_for_a_byte, plan.arenas[-1].size, most_growth) for layer in layers]
    cheapest_first = [sorted(own, key=lambda offer: offer.cost) for own in offers]

    def best(growth: int) -> list[_Offer]:
        return [next(offer for offer in own if offer.growth <= growth) for own in cheapest_first]

    def cost(growth: int) -> float:
        return float(sum(offer.cost for offer in best(growth)) * (ram + growth) ** weight_of_ram)

    growths = sorted({offer.growth for own in offers for offer in own})
    choices = [offer.candidate for offer in best(min(growths, key=cost))]
    affordable = [[offer.candidate for offer in own] for own in offers]
    return _with_spare_flash(choices, affordable, [layer.runs for layer in layers], spare)


def _with_spare_flash(
    choices: list[Candidate], offers: Sequence[Sequence[Candidate]], runs: Sequence[int], spare: int
) -> list[Candidate]:
    """Takes the faster kernels that fit, those that gain the most for a byte first."""
    while spare > 0:
        swaps = [
            ((now.cost(0) - other.cost(0)) * runs[k] / (other.flash - now.flash), k, other)
            for k, now in enumerate(choices)
            for other in offers[k]
            if 0 < other.flash - now.flash <= spare and other.cost(0) < now.cost(0)
        ]
        if not swaps:
            break
        _, k, other = max(swaps, key=lambda swap: swap[0])
        spare -= other.flash - choices[k].flash
        choices = [*choices[:k], other, *choices[k + 1 :]]
    return choices


def layer_cycles(plan: Plan) -> float:
    """An estimate for one run."""
    return sum(
        call.selection.chosen.cost(0) * times for call, times in call_counts(plan.program.steps) if call.selection
    )


def total_ram(plan: Plan, options: Options) -> int:
    ports = [] if options.io_in_scratch else [*plan.program.inputs, *plan.program.outputs]
    return limits.ram(plan) + sum(buffer.size for buffer in ports) + _OTHER_RAM


def _most_growth(plan: Plan, options: Options) -> int:
    if options.optimize == "ram" or options.memories:
        return 0
    if options.max_ram is not None:
        return max(options.max_ram - limits.ram(plan), 0)
    return int(_MOST_GROWTH * (total_ram(plan, options) - _OTHER_RAM))


def _layer(plan: Plan, number: int, call: Call, runs: int, options: Options) -> _PlacedLayer:
    assert call.selection
    own, chosen = {call.operands[name].buffer for name in call.temporaries}, call.selection.chosen
    free = [
        _Gap(arena, round_up(offset, 4), offset + size - round_up(offset, 4))
        for arena, offset, size in plan.gaps([buffer for buffer in plan.live[number] if buffer not in own])
    ]
    last, top = len(plan.arenas) - 1, round_up(plan.arenas[-1].size, 4)
    if free and free[-1].arena == last and free[-1].offset + free[-1].size >= plan.arenas[last].size:
        top = free.pop().offset
    slack = _overlap_distance(plan, call)

    def suits(candidate: Candidate) -> bool:
        if options.max_flash is not None and candidate.weights > chosen.weights:
            return False
        return slack is None or (candidate.overlap_distance is not None and candidate.overlap_distance <= slack)

    candidates = [each for each in call.selection.candidates if each is chosen or suits(each)]
    return _PlacedLayer(number, call, runs, candidates, sorted(free, key=lambda gap: gap.size), (last, top))


def _overlap_distance(plan: Plan, call: Call) -> int | None:
    """How far below its input a call's result starts, if the two share bytes at that step."""
    x, y = call.operands["x"], call.operands["y"]
    if call.takes_rows or x.buffer not in plan.slots or y.buffer not in plan.slots or x.buffer is y.buffer:
        return None
    source, result = plan.slots[x.buffer], plan.slots[y.buffer]
    distance = source.offset - result.offset
    is_apart = source.arena != result.arena or distance >= y.buffer.size or -distance >= x.buffer.size
    return None if is_apart else distance + start(x) - start(y)


def _with_kernels(plan: Plan, choices: Mapping[int, tuple[_PlacedLayer, Candidate]]) -> Plan:
    slots, arenas, changes = dict(plan.slots), list(plan.arenas), {}
    for number, (layer, candidate) in choices.items():
        if candidate is layer.chosen:
            continue
        call = changes[layer.call] = layer.call.with_kernel(candidate)
        for name in layer.call.temporaries:
            del slots[layer.call.operands[name].buffer]
        buffers = [call.operands[name].buffer for name in call.temporaries]
        for buffer, (arena, offset) in zip(buffers, layer.places([each.size for each in buffers])[0], strict=True):
            slots[buffer] = Slot(arena, offset, number, number)
            arenas[arena] = replace(arenas[arena], size=max(arenas[arena].size, offset + buffer.size))
    program = replace(plan.program, steps=_replaced(plan.program.steps, changes))
    return replace(plan, program=program, arenas=arenas, slots=slots)


def _replaced(steps: Sequence[Step], changes: Mapping[Call, Call]) -> list[Step]:
    def changed(step: Step) -> Step:
        if isinstance(step, Call):
            return changes.get(step, step)
        if isinstance(step, Branch):
            return replace(step, then=_replaced(step.then, changes), otherwise=_replaced(step.otherwise, changes))
        return replace(step, body=_replaced(step.body, changes))

    return list(map(changed, steps))
