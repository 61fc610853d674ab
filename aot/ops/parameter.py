"""`parameter`: numbers that retraining changes."""

import itertools
from dataclasses import dataclass

import numpy as np

from aot.ir import Array, TensorType, Value, constant
from aot.ops.core import Primitive, require

_numbers = itertools.count()


def parameter(data: Array, rank: int = 0) -> Value:
    own = np.array(data).reshape((1,) * (rank - data.ndim) + data.shape)
    return Parameter((constant(own),), number=next(_numbers)).output


@dataclass(frozen=True, eq=False)
class Parameter(Primitive):
    """Its constant operand, as a value that no pass can see into. The code reads it from the weights."""

    op = "parameter"
    number: int
    """Tells it from others that happen to be equal."""

    def shape_rule(self) -> TensorType:
        (x,) = self.inputs
        require(x.data is not None, "it takes a constant")
        return x.type

    def __post_init__(self) -> None:
        super().__post_init__()
        self.output.static = False
