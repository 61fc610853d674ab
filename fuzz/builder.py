"""Builds a random ONNX graph node by node. Everything follows from the seed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

IR_VERSION = 10
OPSETS = (9, 10, 11, 12, 13, 13, 14, 15, 16, 17, 17, 18, 19, 20, 21, 21, 21, 22, 23, 23, 24, 24, 25, 26)
OTHER_DOMAINS = {"ai.onnx.ml": 3, "com.microsoft": 1}
F16, F32, F64, BOOL = map(np.dtype, (np.float16, np.float32, np.float64, np.bool_))
I8, U8, I16, I32, I64 = map(np.dtype, (np.int8, np.uint8, np.int16, np.int32, np.int64))
FLOATS = (F32, F32, F32, F32, F32, F32, F64, F16)
INTEGERS = (I8, U8, I16, I32, I32, I64, I64, *map(np.dtype, (np.uint16, np.uint32, np.uint64)))
NUMBERS = (*FLOATS, *FLOATS, *INTEGERS)

_SIZES = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 12, 16, 17, 24, 33)
_LONG_SIZES = (65, 130, 260, 1030)
"""Just past the edges of tiles, offsets and pieces of sums."""
_MOST_ELEMENTS = 20_000
_MOST_WEIGHTS = 70_000
"""So that a batch fits an emulated board."""
_OLD_NAMES = {"K": "k", "constant_value": "value"}

STEPS: dict[Callable, float] = {}
"""Functions that add a few nodes, each with how often it is chosen."""


class MisfitError(Exception):
    """The step does not suit the tensors that it drew. Another is tried."""


def step(weight):
    def register(function):
        STEPS[function] = weight
        return function

    return register


def need(condition):
    if not condition:
        raise MisfitError


@dataclass(frozen=True)
class Tensor:
    name: str
    dtype: np.dtype
    shape: tuple[int, ...]
    is_sequence: bool = False
    """Of tensors with this element type."""

    @property
    def rank(self):
        return len(self.shape)

    @property
    def size(self):
        return int(np.prod(self.shape))

    @property
    def type_name(self):
        """As schemas spell it."""
        name = f"tensor({onnx.TensorProto.DataType.Name(helper.np_dtype_to_tensor_dtype(self.dtype)).lower()})"
        return f"seq({name})" if self.is_sequence else name

    def sized(self, *shape):
        return replace(self, shape=shape)

    @property
    def info(self):
        return helper.make_tensor_value_info(self.name, helper.np_dtype_to_tensor_dtype(self.dtype), self.shape)


class Dice:
    def __init__(self, random):
        self.random = random

    def chance(self, probability):
        return self.random.random() < probability

    def integer(self, low, high):
        """Both ends included."""
        return int(self.random.integers(low, high + 1))

    def choice(self, items):
        need(len(items))
        return items[self.integer(0, len(items) - 1)]


class Builder(Dice):
    def __init__(self, random, opset, prefix="t"):
        super().__init__(random)
        self.opset, self.prefix, self.count = opset, prefix, 0
        self.nodes, self.constants, self.inputs = [], {}, {}
        self.results = []
        """What earlier steps made, for later ones to read."""

    def size(self):
        return self.choice(_LONG_SIZES if self.chance(0.04) else _SIZES)

    def shape(self, rank):
        shape = [self.size() for _ in range(rank)]
        if rank > 2 and self.chance(0.7):
            shape[0] = 1
        longest_first = sorted(range(rank), key=lambda axis: -shape[axis])
        shrinking = longest_first[1:] if max(shape, default=0) in _LONG_SIZES else longest_first
        while np.prod(shape) > _MOST_ELEMENTS // 8:
            shape[max(shrinking, key=shape.__getitem__)] //= 2
        return tuple(shape)

    def axis(self, x):
        """Negative at times."""
        need(x.rank)
        return self.integer(-x.rank if self.opset >= 11 else 0, x.rank - 1)

    def axes(self, x):
        need(x.rank)
        return sorted(self.random.permutation(x.rank)[: self.integer(1, x.rank)].tolist())

    def data(self, dtype, shape, scale=1.0):
        if dtype.kind == "f":
            return (self.random.standard_normal(shape) * scale).astype(dtype)
        if dtype == BOOL:
            return np.asarray(self.random.random(shape) < 0.5)
        reach = 127 if dtype.itemsize == 1 else 20
        return self.random.integers(-reach - 1 if dtype.kind == "i" else 0, reach + 1, shape).astype(dtype)

    def name(self):
        self.count += 1
        return f"{self.prefix}{self.count}"

    def constant(self, data, dtype=None):
        tensor = Tensor(self.name(), (array := np.asarray(data, dtype)).dtype, array.shape)
        self.constants[tensor.name] = numpy_helper.from_array(array, tensor.name)
        return tensor

    def input(self, data):
        tensor = Tensor(self.name(), (array := np.asarray(data)).dtype, array.shape)
        self.inputs[tensor] = array
        return tensor

    def parameter(self, data, dtype=None):
        """Mostly a constant."""
        return self.input(np.asarray(data, dtype)) if self.chance(0.12) else self.constant(data, dtype)

    def weights(self, dtype, shape, scale=1.0):
        need(np.prod(shape) <= _MOST_WEIGHTS)
        return self.parameter(self.data(dtype, tuple(shape), scale))

    def tensor(self, dtypes=(*NUMBERS, BOOL), ranks=(0, 1, 2, 2, 3, 3, 3, 4, 4, 4, 4, 5)):
        """Mostly the latest result that fits, so that chains are long. Otherwise an earlier one, or an input."""
        fitting = [x for x in self.results if x.dtype in dtypes and x.rank in ranks and x.size]
        if fitting and self.chance(0.95):
            return fitting[-1] if self.chance(0.75) else self.choice(fitting)
        need(not self.results or self.chance(0.3))
        self.results.append(self.input(self.data(self.choice(dtypes), self.shape(self.choice(ranks)))))
        return self.results[-1]

    def partner(self, x, dtype=None):
        """A tensor that broadcasts to `x`."""
        dtype = dtype or x.dtype
        twins = [y for y in self.results if y is not x and (y.dtype, y.shape) == (dtype, x.shape)]
        if twins and self.chance(0.7):
            return self.choice(twins)
        kept, share = self.integer(0, x.rank), self.choice((0, 0.3, 0.7, 1))
        shape = tuple(size if self.chance(share) else 1 for size in x.shape)[kept * self.chance(0.3) :]
        return (self.input if self.chance(0.3) else self.constant)(self.data(dtype, shape))

    def node(self, op_type, *operands, outputs=1, like=None, domain="", **attributes):
        """A list operand is an int64 constant and a number one of the first operand's type. None skips an operand.

        ONNX infers the types of the results, unless they are `like` other tensors.
        """
        first = next((x for x in operands if isinstance(x, Tensor)), None)
        operands = [
            x if x is None or isinstance(x, Tensor) else self.constant(x, I64 if isinstance(x, list) else first.dtype)
            for x in operands
        ]
        names = [self.name() for _ in like or range(outputs)]
        attributes = {key: value for key, value in attributes.items() if value is not None}
        node = helper.make_node(op_type, [x.name if x else "" for x in operands], names, domain=domain, **attributes)
        if domain != "com.microsoft":  # ONNX has no schemas for it
            self._fit_opset(node, operands)
        types = [(x.dtype, x.shape, x.is_sequence) for x in like] if like else self._inferred(node, operands)
        results = [Tensor(name, *own) for name, own in zip(names, types, strict=True)]
        need(all(min(x.shape, default=0) >= 0 and x.size <= _MOST_ELEMENTS and x.rank <= 6 for x in results))
        self.nodes.append(node)
        return results[0] if len(results) == 1 else results

    def _schema(self, node):
        version = OTHER_DOMAINS.get(node.domain, self.opset)
        need(onnx.defs.has(node.op_type, version, node.domain))
        return onnx.defs.get_schema(node.op_type, version, node.domain)

    def _fit_opset(self, node, operands):
        """Steps write the newest form of an operator. Older ones have attributes for some of its inputs."""
        schema, newest = self._schema(node), onnx.defs.get_schema(node.op_type, node.domain)
        need(not schema.deprecated and all(attribute.name in schema.attributes for attribute in node.attribute))
        for formal, name in zip(newest.inputs[schema.max_input :], node.input[schema.max_input :], strict=False):
            if name:
                need(name in self.constants and (key := _OLD_NAMES.get(formal.name, formal.name)) in schema.attributes)
                data = numpy_helper.to_array(self.constants[name])
                is_list = schema.attributes[key].type.name.endswith("S")
                node.attribute.append(helper.make_attribute(key, data.tolist() if is_list else data.item()))
        del node.input[schema.max_input :]
        need(len(node.input) >= schema.min_input and len(node.output) <= schema.max_output)
        for formal, x in zip(schema.inputs, operands, strict=False):
            need(not x or x.type_name in formal.types)

    def _inferred(self, node, operands):
        types = {x.name: x.info.type for x in operands if x and x.name in node.input}
        data = {name: self.constants[name] for name in types if name in self.constants}
        try:
            inferred = onnx.shape_inference.infer_node_outputs(self._schema(node), node, types, data)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
            raise MisfitError from None
        tensors = [inferred[name].tensor_type for name in node.output if name in inferred]
        need(len(tensors) == len(node.output))
        need(all(x.HasField("shape") and all(size.HasField("dim_value") for size in x.shape.dim) for x in tensors))
        return [
            (helper.tensor_dtype_to_np_dtype(x.elem_type), tuple(size.dim_value for size in x.shape.dim))
            for x in tensors
        ]

    def fresh(self, dtype, *shape):
        """A new input, for steps that need a shape of their own."""
        return self.input(self.data(dtype, shape))

    def cast(self, x, dtype):
        return self.node("Cast", x, to=helper.np_dtype_to_tensor_dtype(dtype))

    def graph(self, inputs, outputs):
        """With only what the outputs need. Of the inputs, a subgraph keeps all."""
        nodes, read = needed(self.nodes, [x.name for x in outputs])
        constants = [tensor for name, tensor in self.constants.items() if name in read]
        return helper.make_graph(nodes, self.prefix, [x.info for x in inputs], [x.info for x in outputs], constants)


def reads(node):
    inner = [name for attribute in node.attribute for other in attribute.g.node for name in reads(other)]
    return [*node.input, *inner]


def needed(nodes, outputs):
    """The nodes that the outputs depend on, and the names that they read."""
    kept, read = [], set(outputs)
    for node in reversed(nodes):
        if read.intersection(node.output):
            kept.append(node)
            read.update(reads(node))
    return kept[::-1], read
