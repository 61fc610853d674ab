"""Classes that have names. In C a label is its position in a list of names, which the header gives."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from aot.errors import CompileError
from aot.frontend.common import limits
from aot.frontend.common.values import AnyTensor, Item, Labels
from aot.frontend.onnx.contrib import standard
from aot.frontend.onnx.extents import build_with_extents
from aot.frontend.onnx.registry import OnnxNode, Operator
from aot.frontend.onnx.tensors import NO_STRINGS
from aot.ir import constant
from aot.ir.types import I64

_MOVERS = "ArrayFeatureExtractor Concat Flatten Gather GatherElements Reshape Slice Squeeze Transpose Unsqueeze"


def build_with_labels(operator: Operator, node: OnnxNode, inputs: Sequence[Item | None]) -> Labels:
    """Labels can be selected and rearranged. Anything else would compute with an index as if it were the name."""
    first = inputs[0]
    unchanged = node.op_type == "Identity" or (node.op_type == "Cast" and node["to"] == TensorProto.STRING)
    if not isinstance(first, Labels) or not (unchanged or node.op_type in _MOVERS.split()):
        raise node.error(NO_STRINGS)
    if unchanged:
        return first
    moved = len(inputs) if node.op_type == "Concat" else 1
    labels = [item for item in inputs[:moved] if isinstance(item, Labels)]
    others = [item for item in inputs[moved:] if isinstance(item, AnyTensor | None)]
    if len(labels) + len(others) < len(inputs):
        raise node.error(NO_STRINGS)
    names = tuple(dict.fromkeys(name for each in labels for name in each.names))
    indices = [_renumbered(node, each, names) for each in labels]
    return Labels(build_with_extents(operator, node, [*indices, *others]), names)


def _renumbered(node: OnnxNode, labels: Labels, names: tuple[str, ...]) -> AnyTensor:
    if labels.names == names[: len(labels.names)]:
        return labels.indices
    position = {name: k for k, name in enumerate(names)}
    return standard(node, "Gather", constant([position[name] for name in labels.names], I64), labels.indices)


def stored_labels(tensor: TensorProto, where: str) -> Labels:
    """A constant of strings, such as the classes that skl2onnx looks an ArgMax up in."""
    names = tuple(text.decode(errors="replace") for text in tensor.string_data)
    if min(tensor.dims, default=0) < 0 or math.prod(tensor.dims) != len(names):
        raise CompileError(f"{where}: {len(names)} strings do not make the shape {list(tensor.dims)}")
    limits.check(len(tensor.dims), limits.RANK, f"{where}: the rank")
    return Labels(constant(np.arange(len(names)).reshape(tensor.dims), I64), names)
