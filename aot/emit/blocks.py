"""C for a block of assignments, in scalars or vectors. A term that is needed twice gets a name."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

from aot.emit.expressions import c_literal, c_type, call_form, draws_warning, plain_forms, scalar_form
from aot.emit.idioms import in_scalars, in_vectors
from aot.ir import DType
from aot.ir.expr import Expr
from aot.ir.types import BOOL, F32, I32, is_float
from aot.lowering.statements import Assign, Block, Element, Index, Place, Variable
from aot.lowering.vectors import access, function, lookup_function, vector_type
from aot.targets import Target

_INNERMOST_BRACKETS = re.compile(r"[(\[][^()\[\]]*[)\]]")
_WORD = re.compile(r"[\w.]*(e[-+]\w+)?")


@dataclass(eq=False, slots=True)
class _Term:
    form: str
    dtype: DType
    operands: tuple["_Term", ...] = ()
    simple: bool = False
    """A name or a literal, which costs nothing to repeat."""
    needs_name: bool = False
    uses: int = 0
    name: str = ""


@lru_cache(maxsize=4096)
def _terms(expr: Expr) -> list[Expr]:
    return expr.terms()


def address(place: Element) -> str:
    return f"&{place.pointer}[{place.index}]" if place.index.terms or place.index.constant else place.pointer


def _binds_tightly(code: str) -> bool:
    """Whether it is a name, a number, a call, an element or a cast of one, which no operator can split."""
    outside, brackets = code, 1
    while brackets:
        outside, brackets = _INNERMOST_BRACKETS.subn("", outside)
    return bool(_WORD.fullmatch(outside))


def _is_enclosed(form: str, position: int) -> bool:
    """Whether an operand of a form stands only as a whole argument or index."""
    slot = f"{{{position}}}"
    return len(re.findall(rf"(?:[(\[]|, ){re.escape(slot)}(?=[)\],])", form)) == form.count(slot)


def _splat(scalar: str, dtype: DType) -> str:
    return f"{vector_type(F32 if dtype == F32 else I32)}_splat({scalar})"


def _is_uniform(place: Place) -> bool:
    return place.uniform if isinstance(place, Variable) else place.step == 0 and place.depth == 1


def _scalar_operand(term: Expr, arguments: Sequence[Place]) -> _Term:
    """Of a vector function that takes one."""
    if term.op == "literal":
        return _Term(c_literal(term.value, term.dtype), term.dtype, simple=True)
    place = arguments[term.value]
    return _Term(
        place.name if isinstance(place, Variable) else f"{place.pointer}[{place.index}]", term.dtype, simple=True
    )


@dataclass
class _Writer:
    vector: bool
    names: Iterator[int]
    target: Target
    inlines: bool
    known: dict[Hashable, _Term] = field(default_factory=dict)
    versions: Counter[str] = field(default_factory=Counter)
    lines: list[str] = field(default_factory=list)

    def type(self, dtype: DType) -> str:
        return vector_type(dtype) if self.vector else c_type(dtype)

    def selected(self, assign: Assign) -> Expr:
        if not self.vector:
            hoisted = (k for k, place in enumerate(assign.arguments) if isinstance(place, Variable) and place.uniform)
            return in_scalars(assign.expr, self.target, frozenset(hoisted), inlines=self.inlines)
        uniform = frozenset(position for position, place in enumerate(assign.arguments) if _is_uniform(place))
        return in_vectors(assign.expr, self.target, uniform, stored=isinstance(assign.target, Element))

    def build(self, assign: Assign) -> _Term:
        expr = self.selected(assign)
        built: dict[Expr, _Term] = {}
        plain = {} if self.vector else plain_forms(expr)
        for term in _terms(expr):
            if term.op == "arg":
                built[term] = self.read(assign.arguments[term.value])
            elif term.op == "literal":
                built[term] = self.literal(term)
            elif term.op == "scalar":
                built[term] = _scalar_operand(term.args[0], assign.arguments)
            else:
                built[term] = self.operation(term, tuple(built[operand] for operand in term.args), plain.get(term))
        built[expr].uses += 1
        if isinstance(assign.target, Variable):
            self.versions[assign.target.name] += 1
        return built[expr]

    def literal(self, term: Expr) -> _Term:
        text = c_literal(term.value, term.dtype)
        return _Term(f"{function(term)}({text})" if self.vector else text, term.dtype, simple=True)

    def read(self, place: Place) -> _Term:
        if isinstance(place, Variable):
            key = (place.name, self.versions[place.name])
            text = _splat(place.name, place.dtype) if self.vector and place.uniform else place.name
            return self.known.setdefault(key, _Term(text, place.dtype, simple=True))
        if place not in self.known:
            dtype = place.dtype if not self.vector else F32 if is_float(place.dtype) else I32
            self.known[place] = _Term(self.load(place), dtype)
        return self.known[place]

    def load(self, place: Element) -> str:
        scalar = f"{place.pointer}[{place.index}]"
        if not self.vector:
            return f"{scalar} != 0" if place.dtype == BOOL else scalar
        if place.step == 0:
            return f"{access('load', place)}({address(place) if place.depth > 1 else scalar})"
        if place.is_scattered:
            return f"{access('load', place)}({address(place)}, {place.step}, {place.count or 'AOT_LANES'})"
        return f"{access('load', place)}({address(place)}{f', {place.count}' if place.count else ''})"

    def operation(self, term: Expr, operands: tuple[_Term, ...], plain_form: str | None) -> _Term:
        form = _vector_form(term, self.target) if self.vector else plain_form or scalar_form(term)
        if self.vector and term.op in ("shl", "shr"):
            operands = operands[:1]
        key = (form, *(operand.form if operand.simple and not operand.name else operand for operand in operands))
        if key in self.known and not any(operand.simple and operand.form in self.versions for operand in operands):
            return self.known[key]
        if not self.vector and not plain_form:
            operands = self.disguised(term, operands)
        for position, operand in enumerate(operands):
            operand.uses += form.count(f"{{{position}}}")
        # A macro declares a variable, which one in its operand would shadow.
        is_macro = term.op == "c_call" and term.value.isupper()
        self.known[key] = _Term(form, term.dtype, operands, needs_name=is_macro)
        return self.known[key]

    def disguised(self, term: Expr, operands: tuple[_Term, ...]) -> tuple[_Term, ...]:
        """Puts in variables the operands that would draw a warning, as in `x == x` or an unsigned `x < 0`."""
        hide = draws_warning(term)
        result: list[_Term] = []
        for given, operand in zip(term.args, operands, strict=True):
            repeats = operand in result and term.op not in ("add", "mul", "fma", "mla", "c_call")
            if repeats or (hide and given.op == "literal"):
                operand.uses += 1
                operand = _Term("{0}", operand.dtype, (operand,), needs_name=True)
            elif given.dtype == BOOL or term.dtype == BOOL or term.op == "cast":
                operand.needs_name |= not operand.simple and bool(operand.operands or given.dtype == BOOL)
            result.append(operand)
        return tuple(result)

    def text(self, term: _Term, *, nested: bool = False) -> str:
        if term.name:
            return term.name
        code = term.form.format(*(self.operand_text(term, position) for position in range(len(term.operands))))
        if term.needs_name or (not term.simple and (term.uses > 1 or (nested and len(code) > 60))):
            term.name = f"t{next(self.names)}"
            self.lines.append(f"{self.type(term.dtype)} {term.name} = {code};")
            return term.name
        return code

    def operand_text(self, term: _Term, position: int) -> str:
        code = self.text(term.operands[position], nested=True)
        is_bare = self.vector or _binds_tightly(code) or _is_enclosed(term.form, position)
        return code if is_bare else f"({code})"

    def write_loads(self) -> None:
        for place, term in self.known.items():
            if isinstance(place, Element) and term.uses:
                term.needs_name = True
                self.text(term)

    def write(self, assign: Assign, value: _Term) -> None:
        place, code = assign.target, self.text(value)
        if isinstance(place, Variable) and place.uniform and self.vector:
            scalar = c_type(place.dtype)
            first = f"({scalar}){vector_type(value.dtype)}_first({code})"
            self.lines.append(f"{scalar + ' ' if assign.declares else ''}{place.name} = {first};")
        elif isinstance(place, Variable):
            self.lines.append(f"{self.type(place.dtype) + ' ' if assign.declares else ''}{place.name} = {code};")
        elif self.vector and place.is_scattered:
            lanes = f"{place.step}, {place.count or 'AOT_LANES'}"
            self.lines.append(f"{access('store', place)}({address(place)}, {code}, {lanes});")
        elif self.vector:
            count = f", {place.count}" if place.count else ""
            self.lines.append(f"{access('store', place)}({address(place)}, {code}{count});")
        else:
            self.lines.append(f"{place.pointer}[{place.index}] = {code};")


@lru_cache(maxsize=4096)
def _vector_form(term: Expr, target: Target) -> str:
    if term.op == "lookup":
        return f"{lookup_function(term, target)}({term.value.pointer}, {{0}})"
    if term.op in ("shl", "shr"):
        return f"{function(term)}({{0}}, {term.args[1].value})"
    return call_form(term.value if term.op == "c_call" else function(term), term)


def block_text(block: Block, names: Iterator[int], target: Target) -> str:
    """`names` numbers the temporaries of a whole kernel."""
    if block.lanes > 1 and target.has_plain_vectors:
        return _lane_by_lane(block, names, target)
    writer = _Writer(block.lanes > 1, names, target, block.inlines)
    values = [writer.build(assign) for assign in block.assigns]
    if block.loads_first:
        writer.write_loads()
    for assign, value in zip(block.assigns, values, strict=True):
        writer.write(assign, value)
    return "\n".join(writer.lines)


def _lane_by_lane(block: Block, names: Iterator[int], target: Target) -> str:
    """Variables are arrays, and one loop does the scalar assignments of all that have the same lanes in use."""

    def in_lane(place: Place) -> Place:
        if isinstance(place, Variable):
            return Variable(f"{place.name}[lane]", place.dtype)
        return Element(place.pointer, place.dtype, place.index + Index.of("lane") * place.step)

    lines, by_count = [], dict[int, list[Assign]]()
    for assign in block.assigns:
        places = [assign.target, *assign.arguments]
        count = min(
            (p.count for p in places if isinstance(p, Element) and isinstance(p.count, int)), default=block.lanes
        )
        if assign.declares and isinstance(assign.target, Variable):
            rest = " = {0}" * (count < block.lanes)
            lines.append(f"{c_type(assign.target.dtype)} {assign.target.name}[{block.lanes}]{rest};")
        result, *arguments = map(in_lane, places)
        by_count.setdefault(count, []).append(Assign(result, assign.expr, arguments))
    for count, assigns in by_count.items():
        lines += ["AOT_LANE_LOOP"] * (count == block.lanes)
        lines += [
            f"for (ptrdiff_t lane = 0; lane < {count}; lane++) {{",
            block_text(Block(assigns), names, target),
            "}",
        ]
    return "\n".join(lines)
