"""The table of rules, and what rules share."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from aot import ops
from aot.errors import CompileError
from aot.frontend.common.packing import counting, with_capacity
from aot.frontend.common.symbols import symbols
from aot.frontend.common.values import (
    AnyTensor,
    Bounded,
    as_extent,
    backing,
    describe,
    extents_of,
    filled,
    true_extent,
    with_extents,
)
from aot.frontend.onnx.registry import OPERATORS, OnnxNode, OperatorBuilder
from aot.ir import Value
from aot.ir.expr import Expr, call, where
from aot.ir.types import I32

RULES: dict[str, Callable[..., Any]] = {}
SIZED_BY_VALUES: set[str] = set()
"""Operators whose rule also takes over when a size is only known at run time."""


def rule(*names: str, sized_by_values: bool = False) -> Callable[[OperatorBuilder], OperatorBuilder]:
    def register(build: OperatorBuilder) -> OperatorBuilder:
        RULES.update(dict.fromkeys(names, build))
        SIZED_BY_VALUES.update(names if sized_by_values else ())
        return build

    return register


def refusal(node: OnnxNode, inputs: Sequence[AnyTensor | None]) -> CompileError:
    x = next(x for x in inputs if isinstance(x, Bounded))
    ranged = [symbols().dimensions_behind(extent) for extent in x.extents if extent]
    if all(ranged):
        names = " and ".join(map(repr, dict.fromkeys(name for each in ranged for name in each or ())))
        return node.error(f"it cannot take {describe(x)}; give {names} one size in place of a range")
    source = f" comes from {x.source} and" if x.source else ""
    problem = f"it cannot take {describe(x)}, whose extent{source} depends on the data"
    return node.error(f"{problem}; cut the graph before it with --outputs, or fix the sizes with --const")


def fixed(node: OnnxNode, *inputs: AnyTensor | None) -> list[Any]:
    """Inputs that may not be bounded."""
    if any(isinstance(x, Bounded) for x in inputs):
        raise refusal(node, inputs)
    return list(inputs)


def on_backing(node: OnnxNode, *inputs: AnyTensor | None) -> list[Value]:
    """What the operator's own builder makes of the backing tensors."""
    results = OPERATORS["", node.op_type].build(node, *(x and backing(x) for x in inputs))
    return [results] if isinstance(results, Value) else list(results)


def replaced(extents: Sequence[Value | None], axis: int, extent: Value | None) -> list[Value | None]:
    return [*extents[:axis], extent, *extents[axis + 1 :]]


def _in_form(x: AnyTensor, axis: int, extent: Value | None, bound: int) -> AnyTensor:
    return with_extents(with_capacity(backing(x), axis, bound), replaced(extents_of(x), axis, extent))


def agreeing(operands: Sequence[AnyTensor], axes: Sequence[int], *, stretch: bool = False) -> list[AnyTensor]:
    """Gives one axis of each operand the same bound and extent. The run fails where their sizes differ.

    With `stretch`, a size of 1 broadcasts, unless a ranged dimension decides it. An operand with a negative axis
    takes no part.
    """
    parts = {
        k: (x, axis)
        for k, (x, axis) in enumerate(zip(operands, axes, strict=True))
        if axis >= 0 and not (stretch and x.shape[axis] == 1 and not extents_of(x)[axis])
    }
    forms = list(dict.fromkeys((extents_of(x)[axis], x.shape[axis]) for x, axis in parts.values()))
    if len(forms) < 2 or not any(extent for extent, _ in forms):
        return list(operands)
    sizes = [true_extent(x, axis) for x, axis in parts.values()]
    if all(map(symbols().is_given, sizes)):
        for size in sizes:
            symbols().require(
                ops.scalar("eq", size, sizes[0]), f"the sizes of {', '.join(map(describe, operands))} never agree"
            )
    if all(map(symbols().is_given, sizes)) or all(symbols().are_equal(size, sizes[0]) for size in sizes):
        extent, bound = min(forms, key=lambda form: (form[0] is not None, form[1]))
        return [_in_form(x, axes[k], extent, bound) if k in parts else x for k, x in enumerate(operands)]
    whole = [size for size, (x, axis) in zip(sizes, parts.values(), strict=True) if not extents_of(x)[axis]]
    if whole:
        common, bound = whole[0], max(size for extent, size in forms if not extent)
    else:
        common = ops.compute(lambda *n: reduce(lambda a, b: where(call("eq", a, 1), b, a), n), *sizes)
        bound = (max if stretch else min)(size for _, size in forms)
    # Sizes that differ fail the run only where elements are read, so the shape must stay within the bound unaided.
    agreed = None if whole else as_extent(common, bound)

    def fitted(x: AnyTensor, axis: int) -> AnyTensor:
        def source(position: Expr, size: Expr, wanted: Expr) -> Expr:
            otherwise = where(call("eq", size, 1) & stretch, 0, position * 0 + x.shape[axis])
            return where(call("eq", size, wanted), call("min", position, x.shape[axis] - 1), otherwise).cast(I32)

        if not extents_of(x)[axis]:
            return x
        moved = ops.gather(
            filled(x, 0, [axis]), ops.compute(source, counting(bound), true_extent(x, axis), common), axis
        )
        return with_extents(moved, replaced(extents_of(x), axis, agreed))

    return [fitted(*parts[k]) if k in parts else x for k, x in enumerate(operands)]
