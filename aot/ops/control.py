"""`if` and `loop`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from aot.ir import Graph, TensorType, Value
from aot.ir.types import BOOL
from aot.ops.core import Primitive, require
from aot.ops.extents import EXTENT

T = TypeVar("T")
_FLAG = TensorType(BOOL, ())


def _types(values: Sequence[Value]) -> list[TensorType]:
    return [value.type for value in values]


def _listed(values: Sequence[Value]) -> str:
    return ", ".join(str(value.type) for value in values)


def branch(condition: Value, captured: Sequence[Value], then: Graph, otherwise: Graph) -> tuple[Value, ...]:
    """Both graphs take the captured values."""
    return If((condition, *captured), regions=(then, otherwise)).outputs


@dataclass(frozen=True, eq=False)
class If(Primitive):
    op = "if"

    def shape_rule(self) -> list[TensorType]:
        (condition, *captured), (then, otherwise) = self.inputs, self.regions
        require(condition.type == _FLAG, "the condition must be one bool")
        require(_types(then.inputs) == _types(otherwise.inputs) == _types(captured), "the branches take other inputs")
        same = _types(then.outputs) == _types(otherwise.outputs)
        require(same, f"one branch gives {_listed(then.outputs)} and the other {_listed(otherwise.outputs)}")
        return _types(then.outputs)


def loop(
    body: Graph,
    trips: int,
    go: Value,
    carried: Sequence[Value],
    scanned: Sequence[Value] = (),
    captured: Sequence[Value] = (),
    *,
    must_stop: bool = False,
) -> tuple[Value, ...]:
    """Runs `body` while `go` holds, at most `trips` times. With `must_stop`, wanting more trips fails the run.

    The body takes (*carried, *one row of each scanned, *captured) and gives (go, *carried, *rows). The results are
    the last carried values, then the stacked rows, which are zero for trips that were not made. A first `go` that
    is an extent is the number of trips, and the body then always goes on.
    """
    inputs = (go, *carried, *scanned, *captured)
    return Loop(inputs, trips, len(carried), len(scanned), must_stop, regions=(body,)).outputs


@dataclass(frozen=True, eq=False)
class Loop(Primitive):
    op = "loop"
    trips: int = field()  # with no default, where it would inherit one
    carried: int
    scanned: int
    must_stop: bool

    @property
    def is_counted(self) -> bool:
        return self.inputs[0].type == EXTENT

    @property
    def makes_all_trips(self) -> bool:
        flags = (self.inputs[0], self.regions[0].outputs[0])
        return not self.must_stop and not self.is_counted and all(flag.data is not None and flag.data for flag in flags)

    def split(self, items: Sequence[T]) -> tuple[Sequence[T], Sequence[T], Sequence[T]]:
        """Splits what lines up with the body's inputs into carried, scanned and captured."""
        first, second = self.carried, self.carried + self.scanned
        return items[:first], items[first:second], items[second:]

    def shape_rule(self) -> list[TensorType]:
        (body,), trips = self.regions, self.trips
        carried, scanned, captured = self.split(self.inputs[1:])
        require(
            self.inputs[0].type in (_FLAG, EXTENT) and body.outputs[0].type == _FLAG, "the condition must be one bool"
        )
        require(all(value.shape[:1] == (trips,) for value in scanned), f"each scanned input must have {trips} rows")
        rows = [TensorType(value.dtype, value.shape[1:]) for value in scanned]
        require(_types(body.inputs) == [*_types(carried), *rows, *_types(captured)], "the body takes other inputs")
        updated, stacked = body.outputs[1 : 1 + len(carried)], body.outputs[1 + len(carried) :]
        require(_types(updated) == _types(carried), f"the body turns {_listed(carried)} into {_listed(updated)}")
        return [*_types(carried), *(TensorType(row.dtype, (trips, *row.shape)) for row in stacked)]
