"""Scalar expressions: what `map` and the kernels' epilogues compute for each element."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import numpy.typing as npt

from aot.ir.types import BOOL, Array, DType

_PREDICATES = {"eq", "lt", "le", "isnan"}
_LONGEST_UNNAMED = 400
_interned: WeakValueDictionary[tuple[Any, ...], Expr] = WeakValueDictionary()


def _infix(op: str, *, flip: bool = False) -> Callable[[Expr, Expr | float], Expr]:
    return lambda left, right: call(op, right, left) if flip else call(op, left, right)


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    """An `arg`, a `literal`, a `lookup`, or a row of `aot.ops.scalars`. Equal expressions are one object."""

    op: str
    dtype: DType
    args: tuple[Expr, ...] = ()
    value: Any = None
    """An argument's position, a literal's numpy scalar, or a lookup's `Table`."""

    __array_ufunc__ = None  # so that a numpy scalar on the left defers to the operators below
    __add__, __radd__ = _infix("add"), _infix("add", flip=True)
    __sub__, __rsub__ = _infix("sub"), _infix("sub", flip=True)
    __mul__, __rmul__ = _infix("mul"), _infix("mul", flip=True)
    __truediv__, __rtruediv__ = _infix("div"), _infix("div", flip=True)
    __and__, __or__, __xor__ = _infix("and"), _infix("or"), _infix("xor")
    __lshift__, __rshift__ = _infix("shl"), _infix("shr")
    __lt__, __gt__ = _infix("lt"), _infix("lt", flip=True)
    __le__, __ge__ = _infix("le"), _infix("le", flip=True)

    def __neg__(self) -> Expr:
        return call("neg", self)

    def __invert__(self) -> Expr:
        return call("not", self)

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value; use where()")

    def __repr__(self) -> str:
        """Long terms get names, as spelling out each of their uses could double the text with every operation."""
        texts, named = dict[Expr, str](), list[str]()
        for term in self.terms():
            if term.op in ("arg", "literal"):
                text = f"${term.value}" if term.op == "arg" else str(term.value)
            else:
                name = term.dtype.name if term.op == "cast" else term.op
                text = f"{name}({', '.join(texts[operand] for operand in term.args)})"
            if len(text) > _LONGEST_UNNAMED and term is not self:
                named.append(f"t{len(named)} = {text}")
                text = f"t{len(named) - 1}"
            texts[term] = text
        return "; ".join([*named, texts[self]])

    def cast(self, dtype: npt.DTypeLike) -> Expr:
        return self if self.dtype == dtype else call("cast", self, dtype=dtype)

    def terms(self) -> list[Expr]:
        """Every distinct subexpression, operands first."""
        found: dict[Expr, None] = {}

        def visit(term: Expr) -> None:
            if term not in found:
                for operand in term.args:
                    visit(operand)
                found[term] = None

        visit(self)
        return list(found)

    def transform(self, change: Callable[[Expr], Expr | None]) -> Expr:
        """Rebuilds the expression from its leaves up, with each term replaced where `change` offers another."""
        new: dict[Expr, Expr] = {}
        for term in self.terms():
            rebuilt = _intern(term.op, term.dtype, tuple(new[operand] for operand in term.args), term.value)
            changed = change(rebuilt)
            new[term] = rebuilt if changed is None else changed
        return new[self]

    def substitute(self, arguments: Sequence[Expr]) -> Expr:
        return self.transform(lambda term: arguments[term.value] if term.op == "arg" else None)


@dataclass(frozen=True)
class Table:
    data: bytes
    dtype: DType
    pointer: str = ""
    """The kernel's parameter that points to it, once it has been lowered."""

    @property
    def entries(self) -> Array:
        return np.frombuffer(self.data, self.dtype)


def _intern(op: str, dtype: DType, args: tuple[Expr, ...] = (), value: Any = None) -> Expr:
    key = (op, dtype, args, value.tobytes() if op == "literal" else value)
    return _interned.setdefault(key, Expr(op, dtype, args, value))


def arg(position: int, dtype: npt.DTypeLike) -> Expr:
    return _intern("arg", np.dtype(dtype), value=position)


def literal(value: Any, dtype: npt.DTypeLike) -> Expr:
    with np.errstate(all="ignore"):
        return _intern("literal", np.dtype(dtype), value=np.asarray(value).astype(dtype).reshape(())[()])


def call(op: str, *operands: Expr | float, dtype: npt.DTypeLike | None = None) -> Expr:
    """Plain numbers take the type of the last expression among the operands, and so does the result."""
    common = next(operand.dtype for operand in reversed(operands) if isinstance(operand, Expr))
    args = tuple(operand if isinstance(operand, Expr) else literal(operand, common) for operand in operands)
    if dtype is None:
        dtype = BOOL if op in _PREDICATES else common
    return _intern(op, np.dtype(dtype), args)


def where(condition: Expr, chosen: Expr | float, otherwise: Expr | float) -> Expr:
    return call("where", condition, chosen, otherwise)


def lookup(table: Table, index: Expr, dtype: DType | None = None) -> Expr:
    """Whoever builds it has made sure that the index is in range."""
    return _intern("lookup", table.dtype if dtype is None else dtype, (index,), table)


def c_call(function: str, *operands: Expr, dtype: DType | None = None) -> Expr:
    """A function of runtime_c, for use as C is written. By default it has the type of its first operand."""
    return _intern("c_call", operands[0].dtype if dtype is None else dtype, operands, function)


def clamp(x: Expr, low: Expr | float, high: Expr | float) -> Expr:
    return call("min", call("max", x, low), high)


def quantize(x: Expr, scale: Expr, zero_point: Expr) -> Expr:
    return call("quantize", x, scale, zero_point)


def dequantize(x: Expr, scale: Expr, zero_point: Expr) -> Expr:
    return call("dequantize", x, scale, zero_point, dtype=scale.dtype)


def flip_sign_bit(x: Expr) -> Expr:
    """Turns an unsigned integer into the signed one that is half the range lower, and back."""
    size = x.dtype.itemsize
    top = 1 << (8 * size - 1)
    return (x ^ top).cast(f"i{size}") if x.dtype.kind == "u" else (x ^ -top).cast(f"u{size}")
