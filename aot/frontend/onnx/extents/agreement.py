"""Makes the operands of a node agree in their bounds and extents, so that its builder can take them together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

from aot import ops
from aot.frontend.common.packing import counting, with_capacity
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import (
    AnyTensor,
    as_extent,
    backing,
    describe,
    extents_of,
    filled,
    true_extent,
    with_extents,
)
from aot.frontend.onnx.extent_rules import replaced
from aot.ir import Value
from aot.ir.expr import Expr, call, where
from aot.ir.types import I32


def broadcast_together(operands: Sequence[AnyTensor], skipped: int = 0) -> tuple[list[AnyTensor], list[Value | None]]:
    """Operands whose backing tensors broadcast as they do, and the extents of the result.

    The last `skipped` axes take no part.
    """
    aligned = list(operands)
    extents = []
    for back in range(max(x.rank for x in operands), skipped, -1):
        aligned = agreeing(aligned, [x.rank - back for x in aligned], stretch=True)
        extents.append(next(filter(None, (extents_of(x)[-back] for x in aligned if x.rank >= back)), None))
    return aligned, extents


def agreeing(operands: Sequence[AnyTensor], axes: Sequence[int], *, stretch: bool = False) -> list[AnyTensor]:
    """Gives one axis of each operand the same bound and extent. The run fails where their sizes differ.

    With `stretch`, a size of 1 broadcasts, unless a ranged dimension decides it. An operand with a negative axis
    takes no part.
    """
    sides = {
        position: _Axis(x, axis)
        for position, (x, axis) in enumerate(zip(operands, axes, strict=True))
        if axis >= 0 and not (stretch and x.shape[axis] == 1 and not extents_of(x)[axis])
    }
    compared = list(sides.values())
    if len({(side.extent, side.bound) for side in compared}) < 2 or not any(side.extent for side in compared):
        return list(operands)
    sizes = [side.size for side in compared]
    if all(map(symbols().is_given, sizes)):
        problem = f"the sizes of {', '.join(map(describe, operands))} never agree"
        for size in sizes:
            symbols().require(ops.scalar("eq", size, sizes[0]), problem)
        agreed = _with_tightest_bound(compared)
    elif all(symbols().are_equal(size, sizes[0]) for size in sizes):
        agreed = _with_tightest_bound(compared)
    else:
        agreed = _compared_at_run_time(compared, stretch=stretch)
    changed = dict(zip(sides, agreed, strict=True))
    return [changed.get(position, x) for position, x in enumerate(operands)]


@dataclass(frozen=True)
class _Axis:
    """One axis of an operand."""

    x: AnyTensor
    number: int

    @property
    def extent(self) -> Value | None:
        return extents_of(self.x)[self.number]

    @property
    def bound(self) -> int:
        return self.x.shape[self.number]

    @property
    def size(self) -> Value:
        return true_extent(self.x, self.number)

    def replaced(self, tensor: Value, extent: Value | None) -> AnyTensor:
        """The operand with another backing tensor, and another extent on this axis."""
        return with_extents(tensor, replaced(extents_of(self.x), self.number, extent))


def _with_tightest_bound(sides: Sequence[_Axis]) -> list[AnyTensor]:
    """For sizes that are known to be equal. A fixed one is the tightest."""
    tightest = min(sides, key=lambda side: (side.extent is not None, side.bound))
    return [
        side.replaced(with_capacity(backing(side.x), side.number, tightest.bound), tightest.extent) for side in sides
    ]


def _compared_at_run_time(sides: Sequence[_Axis], *, stretch: bool) -> list[AnyTensor]:
    """Each bounded operand goes through a gather, whose indices are out of range unless its size fits."""
    if fixed_sides := [side for side in sides if not side.extent]:
        common = fixed_sides[0].size
        bound = max(side.bound for side in fixed_sides)
        extent = None
    else:
        common = ops.compute(_broadcast_size, *(side.size for side in sides))
        bound = (max if stretch else min)(side.bound for side in sides)
        # Sizes that differ fail the run only where elements are read, so the extent is clamped to the bound.
        extent = as_extent(common, bound)

    def gathered(side: _Axis) -> AnyTensor:
        def source(position: Expr, size: Expr, wanted: Expr) -> Expr:
            out_of_range = position * 0 + side.bound
            otherwise = where(call("eq", size, 1) & stretch, 0, out_of_range)
            return where(call("eq", size, wanted), call("min", position, side.bound - 1), otherwise).cast(I32)

        whole = filled(side.x, 0, [side.number])
        sources = ops.compute(source, counting(bound), side.size, common)
        return side.replaced(ops.gather(whole, sources, side.number), extent)

    return [gathered(side) if side.extent else side.x for side in sides]


def _broadcast_size(*sizes: Expr) -> Expr:
    """The first that is not 1."""
    return reduce(lambda a, b: where(call("eq", a, 1), b, a), sizes)
