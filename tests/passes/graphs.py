"""Reads the IR's text form, so that a test of a pass shows the graph before it and after it."""

import ast
import re
from textwrap import dedent

import numpy as np

from aot import ops, reference
from aot.ir import Graph, constant, placeholder
from aot.ir.expr import arg, call
from aot.ir.strided import Strided
from aot.ir.text import to_text
from aot.ir.window import Window
from aot.options import Options
from aot.passes.goal import Goal
from aot.targets import resolve_target

DESKTOP = Goal.of(Options(), resolve_target("x86-64-v4"))
MICROCONTROLLER = Goal.of(Options(), resolve_target("cortex-m4"))
SPECIAL = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, 1.0, -1.0, 3e38])

_TYPE = r"(bool|[fiu]\d+)\[([\d,]*)\]"
_WINDOW = r"k(\d+)(?:s(\d+))?(?:d(\d+))?(?:p(\d+):(\d+))?"
_KINDS = {"f": "float", "i": "int", "u": "uint"}
_PRIMITIVES = {kind.op: kind for kind in vars(ops).values() if hasattr(kind, "op")}


def rewrites(change, before, after, *, exact=False):
    """The pass turns one text into the other, and both compute the same. With `exact`, NaN and -0 included."""
    graph = parse(before)
    result = change(graph)
    ops.check_graph(result)
    assert to_text(result) == dedent(after).strip()
    assert_same_meaning(graph, result, exact=exact)


def keeps(change, text):
    assert to_text(change(parse(text))) == dedent(text).strip()


def assert_same_meaning(before, after, *, exact=False):
    for seed in range(3):
        random = np.random.default_rng(seed)
        inputs = [_random(random, x.dtype, x.shape) for x in before.inputs]
        if exact and seed:
            inputs = [random.choice(SPECIAL, x.shape).astype(x.dtype) if x.dtype.kind == "f" else x for x in inputs]
        for got, wanted in zip(reference.run(after, inputs), reference.run(before, inputs), strict=True):
            if exact or wanted.dtype.kind != "f":
                np.testing.assert_array_equal(got, wanted)
                np.testing.assert_array_equal(np.signbit(got) & (got == 0), np.signbit(wanted) & (wanted == 0))
            else:
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)


def parse(text):
    """A constant that is written as {...} gets random elements."""
    graph = _Parser(dedent(text).strip().splitlines()).graph()
    assert to_text(graph) == dedent(text).strip()
    return graph


def _random(random, dtype, shape):
    if dtype.kind == "f":
        return np.asarray(random.standard_normal(shape), dtype)
    return np.asarray(random.integers(0 if dtype.kind in "ub" else -2, 2, shape)).astype(dtype)


def _type(name, sizes):
    dtype = np.dtype(name if name == "bool" else _KINDS[name[0]] + name[1:])
    return dtype, tuple(int(size) for size in sizes.split(",") if size)


class _Parser:
    def __init__(self, lines):
        self.lines, self.values, self.random = [line.strip() for line in lines], {}, np.random.default_rng(0)

    def graph(self):
        declared = re.findall(rf"(%\d+): {_TYPE}", self.lines.pop(0))
        self.values |= {name: placeholder(*_type(*written)) for name, *written in declared}
        while not (line := self.lines.pop(0)).startswith("return"):
            self._node(line)
        return Graph(tuple(self.values[name] for name, *_ in declared), tuple(self._operands(line)))

    def _operands(self, text):
        found = re.findall(rf"(%\d+)|{_TYPE}\{{(.*?)\}}", text)
        return [self.values[name] if name else self._constant(*_type(*own), data) for name, *own, data in found]

    def _constant(self, dtype, shape, data):
        if data == "...":
            return constant(_random(self.random, dtype, shape))
        return constant(np.reshape([float({"True": 1, "False": 0}.get(x, x)) for x in data.split()], shape), dtype)

    def _node(self, line):
        results, op, arguments = re.fullmatch(r"(.*?) = (\w+)\((.*)\)", line).groups()
        operands, *pairs = re.split(r", (\w+)=", arguments)
        inputs, written = self._operands(operands), dict(zip(pairs[::2], pairs[1::2], strict=True))
        shape = _type(*re.search(_TYPE, results).groups())[1]
        epilogue = written.pop("epilogue", None)
        attrs = {name: _attribute(name, text, inputs, shape) for name, text in written.items()}
        regions = [self.graph() for _ in range({"if": 2, "loop": 1}.get(op, 0))]
        kind = _PRIMITIVES[op]
        if epilogue:
            plain = kind(tuple(inputs[: kind.main_count]), **attrs).output
            attrs["epilogue"] = _expr(epilogue, [plain, *inputs[kind.main_count :]])
        outputs = kind(tuple(inputs), regions=tuple(regions), **attrs).outputs
        self.values.update(zip(re.findall(r"%\d+", results), outputs, strict=True))


def _attribute(name, text, inputs, shape):
    if name == "expr":
        return _expr(text, inputs)
    if name == "layout":
        strides, _, offset = text.partition("+")
        return Strided(shape, tuple(ast.literal_eval(strides)), int(offset or 0))
    if name == "windows":
        found = re.findall(_WINDOW, text)
        return tuple(Window(*(int(x or usual) for x, usual in zip(w, (1, 1, 1, 0, 0), strict=True))) for w in found)
    return text if name == "kind" else ast.literal_eval(text)


def _expr(text, operands):
    tokens = iter(re.findall(r"[^(), ]+|\)", text))

    def term(token):
        if token.startswith("$"):
            return arg(int(token[1:]), operands[int(token[1:])].dtype)
        if token[0] in "-0123456789" or token in ("inf", "nan"):
            return float(token)
        arguments = [term(inner) for inner in iter(tokens.__next__, ")")]
        if re.fullmatch(r"bool|(u?int|float)\d+", token):
            return arguments[0].cast(token)
        return call(token, *arguments, dtype=arguments[1].dtype if token == "dequantize" else None)

    return term(next(tokens))
