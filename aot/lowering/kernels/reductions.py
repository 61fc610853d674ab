"""`reduce`, `softmax`, `normalize` and `reduce_map`."""

import math
from collections.abc import Sequence
from dataclasses import replace

from aot import ops
from aot.ir import Node
from aot.ir.expr import Expr, arg, call, where
from aot.ir.types import type_label
from aot.lowering.builder import Builder, kernel
from aot.lowering.labels import reduce_map_label
from aot.lowering.reductions import Reduction, reduction_call
from aot.lowering.tables import Tables, looked_up, with_numbers_in_a_table
from aot.lowering.tensors import overwritable
from aot.lowering.unrolling import cost
from aot.ops.reductions import accumulator_type

_CHEAPEST_TO_SAVE = 12
"""Instructions. A term that two passes need is computed again if it takes fewer."""
_TOTALS = {"add": "sum", "mul": "product", "min": "smallest", "max": "largest"}


class _Formulas:
    """Collects a node's statistics."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.x = arg(0, node.inputs[0].dtype)
        self.statistics: list[ops.Statistic] = []
        self.names: list[str] = []

    def statistic(self, name: str, term: Expr, kind: str | None = None) -> Expr:
        self.names.append(name)
        self.statistics.append(ops.Statistic(term, kind))
        return arg(len(self.node.inputs) + len(self.statistics) - 1, term.dtype)

    def reduction(self, plain: Expr) -> Reduction:
        """With the node's epilogue after this result."""
        extras = [arg(position, value.dtype) for position, value in enumerate(self.node.inputs)][1:]
        epilogue = ops.formula_of(self.node)
        result = plain if epilogue is None else epilogue.substitute([plain, *extras])
        reduces = isinstance(self.node, ops.Reduce)
        return Reduction(_input_names(self.node, 0), self.statistics, self.names, result, reduces)


def _input_names(node: Node, main: int) -> list[str]:
    """The loops follow the input at position `main`."""
    return ["x" if position == main else f"e{position}" for position in range(len(node.inputs))]


def _lower(builder: Builder, node: Node, axes: Sequence[int], reduction: Reduction, label: str) -> None:
    tables = Tables()
    statistics = [replace(each, term=tables.bound(each.term)) for each in reduction.statistics]
    reduction = replace(reduction, statistics=statistics, result=tables.bound(reduction.result))
    operands = {name: builder.read(value) for name, value in zip(reduction.inputs, node.inputs, strict=True)}
    shape = ops.broadcast_shape(*(value.shape for value in node.inputs))
    y = builder.result(node.output, lambda tensor: tensor.has_dense_rows)
    threads = builder.threads(math.prod(shape) * 8 * len(reduction.passes))

    if (term := _shared_term(reduction)) is not None:
        in_y = reduction.saving(term, "y")
        if term.dtype == y.dtype and not reduction.reduces and not _rereads_inputs(in_y, term):
            reduction = in_y
        elif threads == 1:
            row = [size if axis in axes else 1 for axis, size in enumerate(shape)]
            operands["row"], reduction = builder.temporary(term.dtype, row), reduction.saving(term, "row")
    operands["y"] = y
    broadcast = {name: tensor.broadcast(shape) for name, tensor in operands.items()}
    wanted = {axis: prefix for axis, prefix in builder.demands.of(node.output).items() if axis not in axes}
    broadcast["x"] = builder.limited(broadcast["x"], {**wanted, **builder.demands.stops.get(node, {})})
    step = reduction_call(broadcast, axes, reduction, builder.target, threads, price=builder.price)
    step.operands = tables.operands | operands
    step.label = f"{label}_{type_label(operands['x'].dtype)}"
    step.temporaries = ("row",) if "row" in operands else ()
    step.in_place = () if reduction.reduces else overwritable(broadcast, reduction.inputs)
    builder.add(step, *broadcast["x"].limits.values())


def _shared_term(reduction: Reduction) -> Expr | None:
    """The costliest term that a total and the results have in common, if it is better stored."""
    totalled = {term for each in reduction.statistics if each.kind for term in each.term.terms()}
    best = max((term for term in reduction.result.terms() if term in totalled), key=cost, default=None)
    return best if best is not None and not reduction.reduces and cost(best) >= _CHEAPEST_TO_SAVE else None


def _rereads_inputs(reduction: Reduction, saved: Expr) -> bool:
    """Whether an input is read after the term is saved, when `y` may have taken its place."""
    first = reduction.first_total_with(saved)
    later = [*(each.term for each in reduction.statistics[first + 1 :]), reduction.result]
    return any(term.op == "arg" and term.value < len(reduction.inputs) for expr in later for term in expr.terms())


@kernel(ops.Reduce)
def _reduce(builder: Builder, node: ops.Reduce) -> None:
    row = _Formulas(node)
    total = row.statistic(_TOTALS[node.kind], row.x.cast(accumulator_type(node.kind, row.x.dtype)), node.kind)
    _lower(builder, node, node.axes, row.reduction(total), f"reduce_{node.kind}")


@kernel(ops.Softmax)
def _softmax(builder: Builder, node: ops.Softmax) -> None:
    row = _Formulas(node)
    shifted = row.x - row.statistic("largest", row.x, "max")
    power = call("exp", shifted)
    if node.log:
        # The largest term, which is one, is kept out of the sum, where it would swamp small ones.
        is_largest = call("eq", shifted, 0)
        ties = row.statistic("ties", is_largest.cast(shifted.dtype), "add")
        others = row.statistic("others", where(is_largest, 0, power), "add")
        result = shifted - row.statistic("log_sum", call("log1p", others + (ties - 1)))
    else:
        total = row.statistic("sum", power, "add")
        result = power * row.statistic("scale", 1 / total)
    _lower(builder, node, [node.axis], row.reduction(result), "log_softmax" if node.log else "softmax")


@kernel(ops.Normalize)
def _normalize(builder: Builder, node: ops.Normalize) -> None:
    row, count = _Formulas(node), math.prod(node.inputs[0].shape[axis] for axis in node.axes)

    def mean(name: str, term: Expr) -> Expr:
        total = row.statistic(name, term, "add")
        is_power_of_two = count & (count - 1) == 0  # then the product is exact
        return total * (1 / count) if is_power_of_two else total / count

    deviation = row.x - row.statistic("mean", mean("sum", row.x)) if node.center else row.x
    variance = mean("squares", deviation * deviation)
    scale = row.statistic("scale", 1 / call("sqrt", variance + node.epsilon))
    _lower(builder, node, node.axes, row.reduction(deviation * scale), "normalize")


@kernel(ops.ReduceMap)
def _reduce_map(builder: Builder, node: ops.ReduceMap) -> None:
    statistics, result = _without_unread_statistics(node)
    # The largest input, and a constant only if no other is as large.
    main = max(range(len(node.inputs)), key=lambda k: (node.inputs[k].size, not node.inputs[k].static))
    row = _Formulas(node)
    for position, each in enumerate(statistics):
        if each.kind:
            row.statistic(f"{_TOTALS[each.kind]}{position}", each.term, each.kind)
        else:
            row.statistic(f"statistic{position}", with_numbers_in_a_table(each.term))

    # The last addend holds the output's zero point, which would keep kernels that are otherwise equal apart.
    if sums := [term for term in result.terms() if _adds_to_a_high_product(term)]:
        shared = sums[-1].args[0] + row.statistic("addend", looked_up(sums[-1].args[1]))
        result = result.transform(lambda term: shared if term is sums[-1] else None)
    reduction = Reduction(_input_names(node, main), row.statistics, row.names, result, node.reduces)
    _lower(builder, node, node.axes, reduction, reduce_map_label(node))


def _without_unread_statistics(node: ops.ReduceMap) -> tuple[list[ops.Statistic], Expr]:
    """Those that the result depends on, and the result. A compiler would warn of the others' variables."""
    numbered, exprs = list(enumerate(node.statistics, len(node.inputs))), [node.result]
    kept: list[tuple[int, ops.Statistic]] = []
    for position, each in reversed(numbered):
        if any(arg(position, each.term.dtype) in expr.terms() for expr in exprs):
            kept.insert(0, (position, each))
            exprs.append(each.term)
    moved = {old: new for new, (old, _) in enumerate(kept, len(node.inputs))}

    def renumbered(term: Expr) -> Expr | None:
        return arg(moved.get(term.value, term.value), term.dtype) if term.op == "arg" else None

    statistics = [replace(each, term=each.term.transform(renumbered)) for _, each in kept]
    return statistics, node.result.transform(renumbered)


def _adds_to_a_high_product(term: Expr) -> bool:
    return term.op == "add" and term.args[0].op == "mulhi" and term.args[1].op == "literal"
