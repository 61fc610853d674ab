"""What the code says and checks about its ranged dimensions."""

from dataclasses import dataclass

from aot.emit.expressions import c_literal, scalar_form
from aot.ir.expr import Expr
from aot.ir.model import Dimension
from aot.ir.types import BOOL, I64
from aot.memory import Plan

_INFIX = {"add": "+", "sub": "-", "mul": "*", "le": "<=", "lt": "<", "eq": "==", "and": "&&", "or": "||"}


@dataclass(frozen=True)
class StateLength:
    verb: str
    """The name of the function that gives it, without the prefix."""
    dimension: Dimension
    offset: int


def state_lengths(plan: Plan) -> list[StateLength]:
    places = zip(plan.program.model.states, plan.state_offsets, strict=True)
    counters = [(port.dimension, offset) for port, offset in places if port.dimension]
    return [StateLength("state_length" + f"_{k}" * bool(k), *counter) for k, counter in enumerate(counters)]


class SizeCheck:
    """A C function of the sizes that are arguments, and of those that the state holds."""

    def __init__(self, plan: Plan) -> None:
        model = plan.program.model
        given = [position for position, port in enumerate(model.inputs) if port.dimension]
        kept = [position for position, port in enumerate(model.states, len(model.inputs)) if port.dimension]
        self._names = {position: f"size_{k}" for k, position in enumerate(given)}
        self.scalars = {f"input_{position}": name for position, name in self._names.items()}
        """The parameter behind each input that the steps read."""
        self.arguments = [
            *(f"{name}[0]" for name in self.scalars),
            *(f"*(const int64_t *)AOT_AT(state, {each.offset})" for each in state_lengths(plan)),
        ]
        self._names |= {position: f"grown_{k}" for k, position in enumerate(kept)}
        tests = "".join(f"    if (!{self._text(condition)}) return 0;\n" for condition in model.conditions)
        parameters = ", ".join(f"int64_t {name}" for name in self._names.values())
        self.definition = f"static int aot_sizes_fit({parameters})\n{{\n{tests}    return 1;\n}}"

    def _text(self, term: Expr) -> str:
        if term.op == "arg":
            return self._names[term.value]
        if term.op == "literal":
            return f"({c_literal(term.value, term.dtype)})" if term.value < 0 else c_literal(term.value, term.dtype)
        operands = list(map(self._text, term.args))
        if term.op in _INFIX and term.args[0].dtype == (BOOL if term.op in ("and", "or") else I64):
            return f"({f' {_INFIX[term.op]} '.join(operands)})"
        return f"({scalar_form(term).format(*operands)})"
