"""Grows a random graph, a step at a time."""

from dataclasses import dataclass, replace

import numpy as np

from fuzz.tflite.writer import Operator, Subgraph, Tensor

MICRO, LITERT = "micro", "litert"
FLOAT, INT8, INT16, UINT8 = "float32", "int8", "int16", "uint8"
STEPS = []


@dataclass(frozen=True)
class Step:
    grow: object
    types: dict
    """For each interpreter, the types of activations for which it has the bits that aotc promises."""
    weight: float


def step(micro=(), litert=(), weight=1):
    """Registers `grow(builder)`, which gives the tensors that it made."""

    def register(grow):
        STEPS.append(Step(grow, {MICRO: micro, LITERT: litert}, weight))
        return grow

    return register


class Builder:
    def __init__(self, random, interpreter, type_name):
        self.random, self.interpreter, self.type = random, interpreter, type_name
        self.inputs, self.operators, self.subgraphs = [], [], []
        self.pool = []
        """What later steps may read."""
        self.rounded = set()
        """Floats whose last bits may differ, and so must not reach a comparison or a rounding."""
        self.ranges = {}
        """For inputs that must stay within some integers, the least and the most."""
        self.allowed = {}
        """How far a tensor may be from the interpreter's, as a share of its range. No step reads such a tensor."""

    @property
    def is_float(self):
        return self.type == FLOAT

    def chance(self, odds=0.5):
        return bool(self.random.random() < odds)

    def choice(self, items):
        return items[self.random.integers(len(items))]

    def between(self, low, high):
        return int(self.random.integers(low, high + 1))

    def shape(self, rank=None):
        rank = rank or self.between(1, 4)
        sizes = [self.choice((1, 2, 3, 4, 5, 7, 8)) for _ in range(rank - 1)] + [
            self.choice((1, 2, 3, 4, 6, 8, 13, 16))
        ]
        return (self.choice((1, 1, 2)), *sizes[1:]) if rank == 4 else tuple(sizes)

    def tensor(self, shape, reach=4.0, type_name=None):
        """An activation whose numbers are up to about `reach` from zero. Round scales make ties common."""
        type_name = type_name or self.type
        if type_name not in (INT8, INT16, UINT8):
            return Tensor(type_name, tuple(shape))
        scale = reach * self.random.uniform(0.5, 2) / (32768 if type_name == INT16 else 128)
        scale = 2.0 ** round(np.log2(scale)) if self.chance(0.2) else scale
        zero_point = 0 if type_name == INT16 else self.choice((0, -128, self.between(-128, 127), self.between(-20, 20)))
        return Tensor(type_name, tuple(shape), float(np.float32(scale)), zero_point + 128 * (type_name == UINT8))

    def reach(self, x):
        return 4.0 if x.scale is None else float(np.max(x.scale)) * (32768 if x.type == INT16 else 128)

    def like(self, x, shape=None):
        return Tensor(x.type, tuple(x.shape if shape is None else shape), x.scale, x.zero_point)

    def given(self, tensor, within=None):
        self.inputs.append(tensor)
        if within:
            self.ranges[tensor] = within
        return tensor

    def take(self, rank=None, *, exact=False):
        """An earlier result if one fits, and else a new input."""
        fitting = [x for x in self.pool if rank in (None, len(x.shape)) and not (exact and x in self.rounded)]
        if fitting and self.chance(0.9):
            return self.choice(fitting[-3:])
        self.pool.append(self.given(self.tensor(self.shape(rank), self.choice((0.5, 4, 4, 12)))))
        return self.pool[-1]

    def partner(self, x, *, exact=False, alike=False, broadcasts=True):
        """A second operand for `x`: an earlier result, an input or a constant."""
        fitting = [y for y in self.pool if y.shape == x.shape and not (exact and y in self.rounded)]
        if fitting and not alike and self.chance(0.4):
            return self.choice(fitting)
        shape = x.shape
        if broadcasts and self.chance(0.4):
            shape = self.choice((x.shape[-1:], (1,), tuple(self.choice((1, n)) for n in x.shape)))
        y = self.like(x, shape) if alike or self.chance(0.15) else self.tensor(shape, self.choice((0.5, 4, 4)))
        return self.filled(y) if self.chance(0.4) else self.given(y)

    def numbers(self, tensor):
        if tensor in self.ranges:
            return self.random.integers(*self.ranges[tensor], tensor.shape, endpoint=True).astype(tensor.type)
        if tensor.type == "bool":
            return np.asarray(self.random.random(tensor.shape) < 0.5)
        if tensor.type.startswith("float"):
            numbers = self.random.normal(0, 1.5, tensor.shape)
            return np.asarray(np.round(numbers * 4) / 4 if self.chance(0.3) else numbers, tensor.type)
        info = np.iinfo(np.int8 if np.dtype(tensor.type).itemsize > 2 else tensor.type)
        return self.random.integers(info.min, info.max, tensor.shape, endpoint=True).astype(tensor.type)

    def filled(self, tensor):
        return replace(tensor, data=self.numbers(tensor))

    def constant(self, numbers, type_name="int32"):
        data = np.asarray(numbers, type_name)
        return Tensor(type_name, data.shape, data=data)

    def add(self, name, inputs, outputs, options=None, *, moves=False, last=False):
        """Gives `outputs`: one, or a list. `moves` says that it rounds nothing, and `last` that none may be read."""
        made = outputs if isinstance(outputs, list) else [outputs]
        self.operators.append(Operator(name, list(inputs), made, options or {}))
        for y in made:
            if y.type == FLOAT and (not moves or self.rounded.intersection(inputs)):
                self.rounded.add(y)
            if y.type == self.type and 0 < len(y.shape) <= 4 and 0 < np.prod(y.shape) <= 2048 and not last:
                self.pool.append(y)
        return outputs

    def subgraph(self, inputs, grow):
        """Adds the subgraph whose outputs `grow()` makes from these inputs, and gives its number."""
        outside = self.operators, self.pool
        self.operators, self.pool = [], []
        outputs = grow()
        self.subgraphs.append(Subgraph(inputs, outputs, self.operators))
        self.operators, self.pool = outside
        return len(self.subgraphs)

    def activation(self):
        return {"fused_activation_function": self.choice((0, 0, 1, 2, 3))}
