"""If and Scan."""

from collections.abc import Callable, Sequence

from aot import ops
from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.layouts import cut_or_padded, flipped
from aot.frontend.common.node import NotConstantError, how_to_fix
from aot.frontend.common.packing import varying_axes, with_backing_shape
from aot.frontend.common.regions import Captures, like, scan, stack
from aot.frontend.common.values import (
    Absent,
    AnyTensor,
    Item,
    TensorList,
    describe,
    flatten,
    plain_tensors,
    unflatten,
)
from aot.frontend.onnx.library import UnsupportedError
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Graph, Value


@operator("If", limits="both branches must give the same types and ranks, unless the condition is constant")
def _if(node: OnnxNode, condition: Value) -> Sequence[Item]:
    flag, branches = ops.reshape(condition, ()), [node["then_branch"], node["else_branch"]]
    fixed = node.known(flag)
    if fixed is not None:
        return node.scope.run_subgraph(branches[0 if fixed else 1], [], lambda value: value)
    captures = [Captures(), Captures()]
    try:
        then, otherwise = (node.scope.run_subgraph(branches[k], [], captures[k]) for k in range(2))
        results = _unified(node, then, otherwise), _unified(node, otherwise, then)
    except (UnsupportedError, limits.LimitError):
        raise
    except CompileError as error:
        if "--const" not in str(error):
            advice = f"\n{node.label} needs both branches, as its condition is not constant{how_to_fix(flag)}"
            raise NotConstantError(f"{error}{advice}", flag) from None
        raise
    captured = list({**captures[0].inputs, **captures[1].inputs})
    graphs = [
        Graph(tuple(capture.inputs.get(value) or like(value) for value in captured), tuple(flatten(items)))
        for capture, items in zip(captures, results, strict=True)
    ]
    return unflatten(results[0], ops.branch(flag, captured, *graphs))


def _unified(node: OnnxNode, items: Sequence[Item], others: Sequence[Item]) -> list[Item]:
    """One branch's results, in a form that also holds the other's. Sizes that differ become extents."""
    given, wanted = (", ".join(map(describe, group)) for group in (items, others))
    mismatch = node.error(f"one branch gives {given} and the other {wanted}")

    def tensor(x: AnyTensor, other: Item) -> AnyTensor:
        if not isinstance(other, AnyTensor) or (x.dtype, x.rank) != (other.dtype, other.rank):
            raise mismatch
        return with_backing_shape(x, list(map(max, x.shape, other.shape)), varying_axes(x, other))

    def item(x: Item, other: Item) -> Item:
        if isinstance(x, TensorList) and isinstance(other, TensorList) and len(x.items) == len(other.items):
            return TensorList(tuple(map(tensor, x.items, other.items)))
        if isinstance(x, Absent) and isinstance(other, Absent):
            return x
        if not isinstance(x, AnyTensor):
            raise mismatch
        return tensor(x, other)

    if len(items) != len(others):
        raise mismatch
    return list(map(item, items, others))


def _per_tensor(node: OnnxNode, attribute: str, count: int) -> list[int]:
    entries: list[int] = node.get(attribute) or [0] * count
    if len(entries) != count:
        raise node.error(f"{attribute} is {entries}, and must have {count} entries")
    return entries


@operator("Scan", limits="sequence_lens (opset 8) must be constant")
def _scan(node: OnnxNode, *inputs: Value) -> list[Value]:
    operands = inputs[1:] if node.opset < 9 else inputs
    states = len(operands) - node["num_scan_inputs"]
    if not 0 <= states < len(operands):
        raise node.error(f"num_scan_inputs is {node['num_scan_inputs']}, and there are {len(operands)} inputs")
    carried, scanned = operands[:states], operands[states:]
    if node.opset < 9:
        return _scan_batches(node, inputs[0], carried, scanned)
    axes = _per_tensor(node, "scan_input_axes", len(scanned))
    moved = [ops.move_axis(x, node.axis(axis, x.rank), 0) for x, axis in zip(scanned, axes, strict=True)]
    results = _scan_rows(node, carried, moved, "scan_input_directions")
    stacked = results[states:]
    axes, directions = (_per_tensor(node, f"scan_output_{name}", len(stacked)) for name in ("axes", "directions"))
    placed = zip(_in_directions(stacked, directions), axes, strict=True)
    return [*results[:states], *(ops.move_axis(rows, 0, node.axis(axis, rows.rank)) for rows, axis in placed)]


def _in_directions(tensors: Sequence[Value], directions: Sequence[int]) -> list[Value]:
    return [flipped(rows, 0, bool(direction)) for rows, direction in zip(tensors, directions, strict=True)]


def _scan_rows(node: OnnxNode, carried: Sequence[Value], scanned: Sequence[Value], directions: str) -> list[Value]:
    def step(states: Sequence[Value], rows: Sequence[Value], capture: Callable[[Value], Value]) -> list[Value]:
        results = node.scope.run_subgraph(node["body"], [*states, *rows], capture)
        return plain_tensors(results, "the results of its body")

    ops.require(len({rows.shape[0] for rows in scanned}) == 1, "the scanned inputs differ in length")
    return scan(step, carried, _in_directions(scanned, _per_tensor(node, directions, len(scanned))))


def _scan_batches(
    node: OnnxNode, lengths: Value | None, carried: Sequence[Value], scanned: Sequence[Value]
) -> list[Value]:
    """In opset 8, every tensor starts with an axis of independent sequences."""
    batch, steps = scanned[0].shape[:2]
    limits.check(batch, limits.UNROLLED_TRIPS, f"{node.label}: the batch size")
    counts = node.integers(lengths, "sequence_lens") if lengths else [steps] * batch
    ops.require(len(counts) == batch and all(0 <= n <= steps for n in counts), f"the lengths {counts} do not fit")
    runs = []
    for k, count in enumerate(counts):
        entries = [ops.reshape(ops.slice_axis(x, 0, k, k + 1), x.shape[1:]) for x in (*carried, *scanned)]
        rows = [ops.slice_axis(x, 0, 0, count) for x in entries[len(carried) :]]
        results = _scan_rows(node, entries[: len(carried)], rows, "directions")
        padded = [cut_or_padded(y, 0, steps) for y in results[len(carried) :]]
        runs.append([*results[: len(carried)], *padded])
    return [stack(results) for results in zip(*runs, strict=True)]
