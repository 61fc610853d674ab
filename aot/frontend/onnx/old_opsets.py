"""Restates a node from before opset 7 in that opset. One node at a time, as ONNX's converter needs to know shapes."""

from collections.abc import Sequence

from onnx import GraphProto, NodeProto, ValueInfoProto, defs, helper, version_converter
from onnx.shape_inference import InferenceError

from aot.frontend.common.values import AnyTensor, Item
from aot.frontend.onnx.schemas import OLDEST_OPSET, type_proto
from aot.ops import IllFormedError, require

_BINARY = ("Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor")
_MISSED = (*_BINARY, "PRelu", "GRU", "LSTM", "RNN", "Split")
"""The converter lacks these, or lines their operands up wrongly."""


def in_oldest_opset(node: NodeProto, inputs: Sequence[Item | None], opset: int) -> GraphProto:
    """A graph that takes the node's inputs, less those that it skips, and gives all its outputs."""
    own = NodeProto(op_type=node.op_type, attribute=node.attribute)
    own.input.extend(f"x{k}" if item else "" for k, item in enumerate(inputs))
    own.output.extend(f"y{k}" for k in range(len(node.output)))
    taken = [helper.make_value_info(f"x{k}", type_proto(item)) for k, item in enumerate(inputs) if item]
    nodes = _restated(own, inputs) if node.op_type in _MISSED else [own]
    graph = helper.make_graph(nodes, "node", taken, [ValueInfoProto(name=name) for name in own.output])
    return graph if node.op_type in _MISSED else _converted(graph, opset)


def _converted(graph: GraphProto, opset: int) -> GraphProto:
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    try:
        converted: GraphProto = version_converter.convert_version(model, OLDEST_OPSET).graph
    except (RuntimeError, InferenceError, version_converter.ConvertError) as error:
        reason = " ".join(str(error).rpartition("failed: ")[2].split())
        problem = f"onnx cannot convert it from opset {opset} to {OLDEST_OPSET} ({reason})"
        raise IllFormedError(f"{problem}; export the model with a newer opset") from None
    for node in converted.node:
        for attribute in node.attribute:
            if (attribute.name, attribute.s) == ("mode", b"bilinear"):  # Upsample's, which the converter leaves
                attribute.s = b"linear"
    return converted


def _restated(node: NodeProto, inputs: Sequence[Item | None]) -> list[NodeProto]:
    """Without the attributes that opset 7 dropped, and with its second operand ready for numpy's broadcasting."""
    known = defs.get_schema(node.op_type, OLDEST_OPSET).attributes
    restated = NodeProto(op_type=node.op_type, input=node.input, output=node.output)
    restated.attribute.extend(attribute for attribute in node.attribute if attribute.name in known)
    axes = _axes_to_add(node, inputs)
    if not axes:
        return [restated]
    restated.input[1] = "aligned"
    return [helper.make_node("Unsqueeze", [node.input[1]], ["aligned"], axes=axes), restated]


def _axes_to_add(node: NodeProto, inputs: Sequence[Item | None]) -> range:
    """The second operand's axes started at `axis` of the first's, and PRelu had a slope for each channel."""
    given = {attribute.name: attribute.i for attribute in node.attribute}
    ranks = [x.rank for x in inputs if isinstance(x, AnyTensor)]
    if node.op_type == "PRelu" and ranks[0] > ranks[1] == 1:
        axis = 1
    elif node.op_type in _BINARY and given.get("broadcast") and "axis" in given:
        axis = given["axis"] + ranks[0] if given["axis"] < 0 else given["axis"]
    else:
        return range(0)
    require(0 <= axis <= ranks[0] - ranks[1], f"{ranks[1]} axes from axis {axis} on do not fit rank {ranks[0]}")
    return range(ranks[1], ranks[0] - axis)
