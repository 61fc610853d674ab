"""Einsum, as matrix products of one pair of operands after another."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from itertools import combinations

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.precision import widened
from aot.frontend.onnx.registry import OnnxNode, operator
from aot.ir import Value
from aot.ir.strided import Strided
from aot.ir.types import dense_strides

_TERM = r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*"
_MOST_OPERANDS = 64
"""Choosing the order of the products takes cubic time."""


@dataclass(frozen=True, eq=False)
class _Operand:
    """A tensor with a distinct letter for each axis. It has no axis of size 1, so broadcasting needs no care."""

    value: Value
    letters: str

    def arranged(self, *groups: str) -> Value:
        """With one axis for each group of letters."""
        ordered = ops.transpose(self.value, [self.letters.index(letter) for letter in "".join(groups)])
        sizes = dict(zip(self.letters, self.value.shape, strict=True))
        return ops.reshape(ordered, [math.prod(sizes[letter] for letter in group) for group in groups])

    def summed(self, kept: set[str]) -> "_Operand":
        axes = [axis for axis, letter in enumerate(self.letters) if letter not in kept]
        total = ops.reduce(self.value, "add", axes) if axes else self.value
        shape = [size for axis, size in enumerate(total.shape) if axis not in axes]
        return _Operand(ops.reshape(ops.cast(total, self.value.dtype), shape), _only(self.letters, kept))


def _only(letters: str, kept: set[str]) -> str:
    return "".join(letter for letter in letters if letter in kept)


def _spelled_out(node: OnnxNode, inputs: tuple[Value, ...]) -> tuple[list[str], str]:
    """Each operand's letters and the result's, with letters beyond ASCII for the axes of an ellipsis."""
    equation = node["equation"].replace(" ", "")
    left, arrow, result = equation.partition("->")
    terms = left.split(",")
    if len(terms) != len(inputs) or not all(re.fullmatch(_TERM, term) for term in [*terms, result]):
        raise node.error(f"{equation!r} is not an equation of {len(inputs)} operands")
    counts = [max(x.rank - len(term) + 3, 0) * ("..." in term) for term, x in zip(terms, inputs, strict=True)]
    extra = "".join(chr(0x100 + k) for k in range(max(counts)))
    spelled = [term.replace("...", extra[len(extra) - count :]) for term, count in zip(terms, counts, strict=True)]
    if not arrow:
        result = "..." + "".join(sorted(letter for letter, n in Counter(left).items() if n == 1 and letter.isalpha()))
    result = result.replace("...", extra)
    fits = [len(term) for term in spelled] == [x.rank for x in inputs]
    if not fits or len(set(result) & set("".join(spelled))) < len(result):
        raise node.error(f"{equation!r} does not fit {', '.join(str(x.type) for x in inputs)}")
    return spelled, result


def _operand(x: Value, term: str, sizes: dict[str, int]) -> _Operand:
    """A repeated letter walks the diagonal."""
    strides: Counter[str] = Counter()
    for letter, size, stride in zip(term, x.shape, dense_strides(x.shape), strict=True):
        if size != 1:
            ops.require(sizes.setdefault(letter, size) == size, f"an axis is both {sizes[letter]} and {size} long")
            strides[letter] += stride
    return _Operand(
        ops.view(x, Strided(tuple(map(sizes.__getitem__, strides)), tuple(strides.values()))), "".join(strides)
    )


def _product(a: _Operand, b: _Operand, kept: set[str], sizes: dict[str, int]) -> _Operand:
    if a.value.static:  # the kernels pack their right operand at compile time
        a, b = b, a
    a, b = a.summed(kept | set(b.letters)), b.summed(kept | set(a.letters))
    shared = set(a.letters) & set(b.letters)
    batch, inner = _only(a.letters, shared & kept), _only(a.letters, shared - kept)
    rows, columns = _only(a.letters, kept - shared), _only(b.letters, kept - shared)
    left, right = a.arranged(batch, rows, inner), b.arranged(batch, inner, columns)
    product = ops.cast(ops.matmul(left, right), left.dtype) if inner else ops.scalar("mul", left, right)
    letters = batch + rows + columns
    return _Operand(ops.reshape(product, [sizes[letter] for letter in letters]), letters)


@operator("Einsum", limits=f"at most {_MOST_OPERANDS} operands")
def _einsum(node: OnnxNode, *inputs: Value) -> Value:
    limits.check(len(inputs), _MOST_OPERANDS, f"{node.label}: the number of operands")
    terms, result = _spelled_out(node, inputs)
    sizes: dict[str, int] = {}
    operands = [_operand(widened(x), term, sizes) for x, term in zip(inputs, terms, strict=True)]

    def work(pair: tuple[_Operand, _Operand]) -> tuple[bool, int]:
        first, second = (set(operand.letters) for operand in pair)
        return first.isdisjoint(second), math.prod(sizes[letter] for letter in first | second)

    while len(operands) > 1:
        pair = min(combinations(operands, 2), key=work)
        operands = [operand for operand in operands if operand not in pair]
        operands.append(_product(*pair, set(result).union(*(operand.letters for operand in operands)), sizes))
    total = operands[0].summed(set(result))
    return ops.cast(total.arranged(*(_only(letter, set(total.letters)) for letter in result)), inputs[0].dtype)
