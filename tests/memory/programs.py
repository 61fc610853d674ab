"""Programs written by hand, for what planning makes of them. Their kernels are never rendered."""

from aot.ir import Graph, Model
from aot.ir.strided import Strided
from aot.ir.types import U8
from aot.lowering.program import Buffer, Call, Program, Tensor
from aot.memory import plan_memory
from aot.options import Options
from aot.targets import resolve_target


def tensor(size, name="", kind="scratch"):
    return Tensor(Buffer(size, kind, name=name), U8, Strided.dense([size]))


def part(whole, start, count):
    return whole.seen_as(whole.layout.sliced(0, start, count))


def step(y, *inputs, **fields):
    """Its operands are x0, x1... and y."""
    return Call(None, {**{f"x{k}": x for k, x in enumerate(inputs)}, "y": y}, **fields)


def program(*steps, inputs=(), outputs=()):
    buffers = ([x.buffer for x in group] for group in (inputs, outputs))
    return Program(Model(Graph((), ()), (), ()), resolve_target("generic"), list(steps), *buffers, [], [])


def planned(*steps, inputs=(), outputs=(), **options):
    return plan_memory(program(*steps, inputs=inputs, outputs=outputs), Options(**options))


def result():
    return tensor(16, kind="output")
