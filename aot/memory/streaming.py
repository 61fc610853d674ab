"""Streams weights through a double buffer: while one step computes, the weights of the next are on their way."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import cycle, groupby

import numpy as np

from aot.ir.strided import Strided
from aot.ir.types import U8
from aot.lowering.program import Branch, Buffer, Call, Program, Repeat, Step, Tensor
from aot.memory.steps import CopyStart, CopyWait, Rolling, StreamedWeights, constants, walk, with_tensors
from aot.rounding import round_up

CACHE_LINE = 32
"""A half of the double buffer shares no line of a microcontroller's cache, so that hooks can invalidate it."""


def staged_size(steps: Sequence[Step]) -> int:
    """The bytes that the weights of these steps take together."""
    return _pack(constants(steps), None)[1]


def streamed(program: Program, half_size: int) -> Program:
    """A constant that does not fit beside the others of its call is left where it is."""
    return replace(program, steps=list(_Streamer(half_size).steps(program.steps)))


@dataclass(frozen=True)
class _StreamedStep:
    """A step that reads its weights from the double buffer, and the steps that bring them there."""

    step: Step
    start: CopyStart
    wait: CopyWait


class _Streamer:
    def __init__(self, half_size: int) -> None:
        self._half_size = half_size
        self._halves = cycle((0, 1))

    def steps(self, steps: Sequence[Step]) -> Iterator[Step]:
        """No copy is left under way when a step returns an error, or enters a body that streams for itself."""
        stretch: list[Step | _StreamedStep] = []
        for step in steps:
            if not isinstance(step, Call | Rolling) and staged_size([step]) > self._half_size:
                yield from _pipelined(stretch)
                yield self._inside(step)
                stretch = []
                continue
            stretch.append(self._streamed_step(step))
            if _can_fail(step):
                yield from _pipelined(stretch)
                stretch = []
        yield from _pipelined(stretch)

    def _inside(self, step: Repeat | Branch) -> Step:
        if isinstance(step, Repeat):
            return replace(step, body=list(self.steps(step.body)))
        return replace(step, then=list(self.steps(step.then)), otherwise=list(self.steps(step.otherwise)))

    def _streamed_step(self, step: Step) -> Step | _StreamedStep:
        """The weights are stored as one piece, so that one transfer brings them."""
        offsets, size = _pack(constants([step]), self._half_size)
        if not size:
            return step
        size = round_up(size, 4)  # DMA engines move words
        data = np.zeros(size, U8)
        for buffer, offset in offsets.items():
            assert buffer.data is not None
            data[offset : offset + buffer.data.nbytes] = np.ascontiguousarray(buffer.data).view(U8)
        align = max(4, *map(_alignment, offsets))
        name = f"weights of {', '.join(step.origin) or 'a step'}"
        x = Tensor(Buffer(size, "constant", align, data=data, name=name), U8, Strided.dense([size]))
        staging = StreamedWeights(
            round_up(size, CACHE_LINE), align=max(align, CACHE_LINE), name=name, half=next(self._halves)
        )
        y = replace(x, buffer=staging)
        start = CopyStart(None, {"x": x, "y": y}, label="copy_start", origin=step.origin)
        wait = CopyWait(None, {"y": y}, label="copy_wait", origin=step.origin)
        return _StreamedStep(_redirected(step, y.buffer, offsets), start, wait)


def _pipelined(stretch: Sequence[Step | _StreamedStep]) -> Iterator[Step]:
    copies = [item.start for item in stretch if isinstance(item, _StreamedStep)]
    layers = groupby(copies, lambda start: start.origin)
    starts = iter([[start] for _, tiles in layers for start in _stored_together(list(tiles))])
    yield from next(starts, [])
    for item in stretch:
        yield from [item.wait, *next(starts, []), item.step] if isinstance(item, _StreamedStep) else [item]


def _stored_together(starts: Sequence[CopyStart]) -> Iterator[CopyStart]:
    """The tiles of a layer follow each other in one constant, so that a loop can go through them."""
    pieces = [start.operands["x"] for start in starts]
    data = np.concatenate([np.asarray(piece.buffer.data) for piece in pieces])
    whole, offset = replace(pieces[0].buffer, size=data.size, data=data), 0
    for start, piece in zip(starts, pieces, strict=True):
        yield replace(start, operands={**start.operands, "x": Tensor(whole, U8, replace(piece.layout, offset=offset))})
        offset += piece.layout.size


def _can_fail(step: Step) -> bool:
    return any(s.fails if isinstance(s, Call) else isinstance(s, Repeat) and s.must_stop for s in walk([step]))


def _alignment(buffer: Buffer) -> int:
    assert buffer.data is not None
    return max(buffer.align, buffer.data.itemsize)


def _pack(buffers: Sequence[Buffer], capacity: int | None) -> tuple[dict[Buffer, int], int]:
    offsets, size = {}, 0
    for buffer in buffers:
        offset = round_up(size, _alignment(buffer))
        if capacity is None or offset + buffer.size <= capacity:
            offsets[buffer], size = offset, offset + buffer.size
    return offsets, size


def _redirected(step: Step, staging: Buffer, offsets: Mapping[Buffer, int]) -> Step:
    def moved(tensor: Tensor) -> Tensor:
        if tensor.buffer not in offsets:
            return tensor
        offset = tensor.layout.offset + offsets[tensor.buffer] // tensor.dtype.itemsize
        return replace(tensor, buffer=staging, layout=replace(tensor.layout, offset=offset))

    return with_tensors(step, moved)
