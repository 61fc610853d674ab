"""`parameter`: numbers that retraining changes."""

from dataclasses import dataclass

from aot.ir import TensorType
from aot.ops.core import Primitive, require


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
