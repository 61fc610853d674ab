"""Sequences and optionals. Their structure is known at compile time, so they leave nothing behind."""

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.regions import stack
from aot.frontend.common.values import Absent, AnyTensor, Item, TensorList, plain_tensors
from aot.frontend.onnx.extent_rules import fixed
from aot.frontend.onnx.operators.shapes import without_axes
from aot.frontend.onnx.operators.slicing import split
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value, constant
from aot.ir.types import I64

_FIXED_POSITION = "the position must be constant"


def _listed(node: OnnxNode, *items: AnyTensor) -> TensorList:
    limits.check(len(items), limits.SEQUENCE_LENGTH, f"{node.label}: the length of the sequence")
    return TensorList(items)


def _position(node: OnnxNode, position: AnyTensor, length: int, last: int) -> int:
    (index,) = node.integers(fixed(node, position)[0], "the position")
    ops.require(-length <= index <= last, f"position {index} is out of range for a sequence of {length}")
    return index + length if index < 0 else index


@operator("SequenceConstruct", "SequenceEmpty", structured=True)
def _construct(node: OnnxNode, *items: AnyTensor) -> TensorList:
    return _listed(node, *items)


@operator("SequenceLength", structured=True)
def _length(node: OnnxNode, sequence: TensorList) -> Value:
    return constant(len(sequence.items), I64)


@operator("SequenceAt", structured=True, limits=f"{_FIXED_POSITION}, unless the tensors have one shape")
def _at(node: OnnxNode, sequence: TensorList, position: AnyTensor) -> AnyTensor:
    items, (index,) = sequence.items, fixed(node, position)
    tensors = [item for item in items if isinstance(item, Value)]
    if node.known(index) is None and len(tensors) == len(items) and len({x.type for x in tensors}) == 1:
        return ops.gather(stack(tensors), ops.reshape(index, ()))
    return items[_position(node, position, len(items), len(items) - 1)]


@operator("SequenceInsert", structured=True, limits=_FIXED_POSITION)
def _insert(node: OnnxNode, sequence: TensorList, x: AnyTensor, position: AnyTensor | None = None) -> TensorList:
    items = sequence.items
    index = _position(node, position, len(items), len(items)) if position else len(items)
    return _listed(node, *items[:index], x, *items[index:])


@operator("SequenceErase", structured=True, limits=_FIXED_POSITION)
def _erase(node: OnnxNode, sequence: TensorList, position: AnyTensor | None = None) -> TensorList:
    items = sequence.items
    index = _position(node, position or constant(-1, I64), len(items), len(items) - 1)
    return _listed(node, *items[:index], *items[index + 1 :])


@operator("SequenceMap", structured=True)
def _map(node: OnnxNode, first: TensorList, *others: Item) -> list[TensorList]:
    inputs = (first, *others)
    lengths = {len(item.items) for item in inputs if isinstance(item, TensorList)}
    ops.require(len(lengths) == 1, "the sequences differ in length")
    results: list[list[AnyTensor]] = [[] for _ in node["body"].output]
    for k in range(len(first.items)):
        operands = [item.items[k] if isinstance(item, TensorList) else item for item in inputs]
        for items, y in zip(results, node.scope.run_subgraph(node["body"], operands, lambda x: x), strict=True):
            if not isinstance(y, AnyTensor):
                raise node.error("its body must give tensors")
            items.append(y)
    return [_listed(node, *items) for items in results]


@operator("SplitToSequence")
def _split_to_sequence(node: OnnxNode, x: Value, sizes: Value | None = None) -> TensorList:
    axis = node.axis(node["axis"], x.rank)
    listed, total = node.integers(sizes, "split") if sizes else [1], x.shape[axis]
    if not sizes or not sizes.rank:
        (each,) = listed
        ops.require(each > 0, f"cannot split into parts of {each}")
        limits.check(total // each, limits.SEQUENCE_LENGTH, f"{node.label}: the length of the sequence")
        listed = [min(each, total - start) for start in range(0, total, each)]
    parts = split(x, axis, listed)
    return _listed(node, *(parts if sizes or node["keepdims"] else [without_axes(part, [axis]) for part in parts]))


@operator("ConcatFromSequence", structured=True)
def _concat_from_sequence(node: OnnxNode, sequence: TensorList) -> Item:
    ops.require(sequence.items, "the sequence is empty")
    if not node["new_axis"]:
        return node.build("Concat", sequence.items)[0]
    parts = plain_tensors(sequence.items, "tensors that are stacked")
    return stack(parts, node.axis(node["axis"], parts[0].rank + 1))


@operator("Optional", structured=True)
def _optional(node: OnnxNode, item: Item | None = None) -> Item:
    return item or Absent()


@operator("OptionalHasElement", structured=True)
def _has_element(node: OnnxNode, item: Item | None = None) -> Value:
    return constant(item is not None and not isinstance(item, Absent))


@operator("OptionalGetElement", structured=True)
def _get_element(node: OnnxNode, item: Item) -> Item:
    ops.require(not isinstance(item, Absent), "the optional is empty")
    return item
