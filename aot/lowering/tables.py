"""Makes the tables of lookups operands of their kernel."""

from dataclasses import dataclass, field, replace

import numpy as np

from aot.ir.expr import Expr, Table, literal, lookup
from aot.ir.types import I32, I64
from aot.lowering.tensors import Operands, constant_tensor


def with_numbers_in_a_table(expr: Expr) -> Expr:
    """Looks up its large int64 constants, such as an epsilon, so that kernels that differ only in those are one."""
    numbers = [
        term for term in expr.terms() if term.op == "literal" and term.dtype == I64 and _is_large(int(term.value))
    ]
    table = Table(np.array([term.value for term in numbers], I64).tobytes(), I64)
    return expr.transform(lambda term: lookup(table, literal(numbers.index(term), I32)) if term in numbers else None)


def looked_up(number: Expr) -> Expr:
    return lookup(Table(number.value.tobytes(), number.dtype), literal(0, I32))


def _is_large(number: int) -> bool:
    return number.bit_length() > 16 and number.bit_count() > 1


@dataclass
class Tables:
    _named: dict[Table, Table] = field(default_factory=dict)

    def bound(self, expr: Expr) -> Expr:
        """The same expression, whose lookups name their parameters."""

        def change(term: Expr) -> Expr | None:
            if term.op != "lookup":
                return None
            named = self._named.setdefault(term.value, replace(term.value, pointer=f"table{len(self._named)}"))
            return lookup(named, term.args[0])

        return expr.transform(change)

    @property
    def operands(self) -> Operands:
        return {table.pointer: constant_tensor(table.entries) for table in self._named.values()}
