"""Pad, along a bounded axis or by amounts that are known only at run time."""

from collections.abc import Callable

from aot import ops
from aot.frontend.common.packing import counting, required
from aot.frontend.common.sizes import entries, size_from, varying, with_bound
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import AnyTensor, as_extent, extents_of, filled, true_extent, with_extents
from aot.frontend.onnx.extent_rules import fixed, replaced, rule
from aot.frontend.onnx.registry import OnnxNode
from aot.intervals import span
from aot.ir import Value, constant
from aot.ir.expr import Expr, call, clamp, where
from aot.ir.types import I32, I64


def _reflected(position: Expr, size: Expr) -> Expr:
    period = call("max", 2 * size - 2, 1)
    phase = call("mod", position, period)
    return call("min", phase, period - phase)


_SOURCES: dict[str, Callable[[Expr, Expr], Expr]] = {
    "constant": lambda position, size: position,
    "reflect": _reflected,
    "edge": lambda position, size: clamp(position, 0, size - 1),
    "wrap": lambda position, size: call("mod", position, size),
}
"""What a position reads of an axis of some size."""


@rule("Pad", sized_by_values=True)
def _pad(
    node: OnnxNode, x: AnyTensor, pads: Value | None = None, fill: Value | None = None, axes: Value | None = None
) -> AnyTensor:
    fixed(node, pads, fill, axes)
    mode = node.choice("mode", list(_SOURCES))
    chosen = node.axes(node.integers(axes, "axes"), x.rank) if axes else range(x.rank)
    amounts = entries(pads or constant(node["pads"], I64))
    ops.require(len(amounts) == 2 * len(chosen), f"pads must have {2 * len(chosen)} entries")
    filler = ops.reshape(fill, ()) if fill and fill.size else constant(node.get("value", 0), x.dtype)
    only_shifts = mode == "constant" and any(extents_of(x)) and not any(map(varying, amounts[: len(chosen)]))
    symbols().trusts_declared_shapes |= not only_shifts
    for axis, before, after in zip(chosen, amounts, amounts[len(chosen) :], strict=False):
        if span(before) == span(after) == (0, 0):
            continue
        size = size_from(lambda a, b, c: a + b + c, before, true_extent(x, axis), after)
        size = size if only_shifts else symbols().canonical(size)
        size, bound = with_bound(node, size, "pads", node.options.max_extent)
        if mode == "constant" and not varying(before):
            y = _shifted(filled(x, filler, [axis]), axis, span(before)[0], bound, filler)
        else:
            y = _gathered(x, axis, before, after, bound, mode, filler)
        x = with_extents(y, replaced(extents_of(x), axis, as_extent(size, bound)))
    return x


def _shifted(x: Value, axis: int, before: int, bound: int, filler: Value) -> Value:
    """`x` has the filler past its extent, so that is the padding after it."""
    kept = ops.slice_axis(x, axis, max(-before, 0), None)
    amounts = (max(before, 0), max(bound - max(before, 0) - kept.shape[axis], 0))
    padded = ops.pad(kept, [amounts if k == axis else (0, 0) for k in range(x.rank)], filler)
    return ops.slice_axis(padded, axis, 0, bound)


def _gathered(x: AnyTensor, axis: int, before: Value, after: Value, bound: int, mode: str, filler: Value) -> Value:
    """Negative amounts cut the axis first."""
    ops.require(x.shape[axis], f"axis {axis} is empty")
    last = x.shape[axis] - 1
    size = true_extent(x, axis)
    kept = size_from(lambda a, n, b: call("min", a, 0) + n + call("min", b, 0), before, size, after)
    if mode == "constant":  # a cut may go on into the padding of the other side
        enough = ops.compute(lambda a, n, b: a + n + b >= 0, before, size, after)
    else:
        enough = ops.compute(lambda n: n >= 1, kept)
    kept = required(kept, enough, f"the pads leave nothing of axis {axis}")
    places = ops.compute(lambda k, a: k.cast(I64) - call("max", a, 0), counting(bound), before)

    def source(place: Expr, a: Expr, n: Expr) -> Expr:
        return clamp(_SOURCES[mode](place, n) - call("min", a, 0), 0, last).cast(I32)

    y = ops.gather(filled(x, 0, [axis]), ops.compute(source, places, before, kept), axis)
    if mode != "constant":
        return y
    places = ops.reshape(places, (bound, *[1] * (x.rank - 1 - axis)))
    return ops.compute(
        lambda place, n, own, other: where((place >= 0) & (place < n), own, other), places, kept, y, filler
    )
