"""The body of `model_run_in`: one commented call per step."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby

from aot.emit.addresses import Addresses
from aot.emit.expressions import c_type
from aot.emit.functions import KernelFunction
from aot.emit.names import comment
from aot.emit.repeats import Repeats
from aot.emit.signature import listed
from aot.emit.step_totals import Total
from aot.emit.taps import taps_of
from aot.ir import TensorType
from aot.ir.types import BOOL
from aot.lowering.program import Branch, Buffer, Call, Counter, Repeat, Step, Tensor, calls
from aot.memory import Plan
from aot.memory.steps import CopyStart, CopyWait, Move, Pace, Rolling
from aot.options import Options

Lines = Iterator[str]


class Statements:
    def __init__(
        self,
        plan: Plan,
        options: Options,
        prefix: str,
        kernels: Mapping[Call, KernelFunction],
        addresses: Addresses,
        totals: Mapping[tuple[Call, str], Total],
    ) -> None:
        self._plan, self._options, self._prefix = plan, options, prefix
        self._kernels, self._addresses = kernels, addresses
        self._totals = totals
        self._numbers = {call: number for number, call in enumerate(plan.calls)}
        self._counters: dict[Counter, str] = {}

    def text(self) -> str:
        program = self._plan.program
        lines = [*self._copy_in(), *self._poison(None), *self._steps(program.steps), "", *self._copy_out()]
        return "\n".join(lines).strip()

    def _copy_in(self) -> Lines:
        for buffer in self._in_scratch(self._plan.program.inputs):
            place, name = self._addresses.of_buffer(buffer)[0], f"input_{buffer.position}"
            yield f"if ({name} != {place}) memmove({place}, {name}, {buffer.size});"

    def _copy_out(self) -> Lines:
        program = self._plan.program
        bounded = [(k, port) for k, port in enumerate(program.model.outputs) if port.bounded]
        for buffer, (k, port) in zip(program.extents, bounded, strict=True):
            extent = f"((const int64_t *){self._addresses.of_buffer(buffer)[0]})"
            yield from (f"output_{k}_shape[{axis}] = (size_t){extent}[{axis}];" for axis in range(len(port.type.shape)))
        for buffer in self._in_scratch(program.outputs):
            place, name = self._addresses.of_buffer(buffer)[0], f"output_{buffer.position}"
            yield f"if ({name} != {place}) memmove({name}, {place}, {buffer.size});"

    def _in_scratch(self, buffers: Iterable[Buffer]) -> list[Buffer]:
        return [buffer for buffer in buffers if buffer in self._plan.slots and buffer.size]

    def _steps(self, steps: Sequence[Step]) -> Lines:
        for are_calls, group in groupby(steps, lambda step: isinstance(step, Call)):
            if are_calls and self._options.stream_weights is not None:
                yield from self._tiles(list(calls(list(group))))
            else:
                for step in group:
                    yield from self._step(step)

    def _step(self, step: Step) -> Lines:
        yield ""
        if isinstance(step, Call):
            yield self._title(step)
            yield from self._call(step)
        elif isinstance(step, Rolling):
            yield from self._rolling(step)
        else:
            if step.origin:
                yield f"/* {comment(', '.join(step.origin))} */"
            yield from self._repeat(step) if isinstance(step, Repeat) else self._branch(step)

    def _tiles(self, steps: Sequence[Call]) -> Lines:
        """The parts of a layer whose weights are streamed are a loop, so that a smaller buffer needs no more code."""
        repeats = Repeats(["\n".join(self._call(call)) for call in steps])
        for run in repeats.runs():
            if run.trips == 1:
                yield from self._step(steps[run.start])
                continue
            first, last = (self._numbers[steps[position]] for position in (run.start, run.stop - 1))
            yield ""
            yield f"/* Steps {first} to {last}, which repeat every {run.period}. */"
            yield f"for (int tile = 0; tile < {run.trips}; tile++) {{"
            for position in range(run.start, run.start + run.period):
                yield from _indented([self._title(steps[position]), repeats.on_each_trip(run, position, "tile")])
            yield "}"

    def _title(self, call: Call) -> str:
        results = [TensorType(call.operands[name].dtype, call.operands[name].shape) for name in call.writes]
        what = comment(", ".join(call.origin) or call.label)
        return f"/* Step {self._numbers[call]}: {what} -> {', '.join(map(str, results))} */"

    def _call(self, call: Call, rows: Sequence[str] = (), pace: Pace | None = None) -> Lines:
        pointers = {name: self._pointer(tensor) for name, tensor in call.operands.items()}
        pointers |= {name: f"(ptrdiff_t){self._value(call.operands[name])}" for name in call.limits}
        result = call.operands[call.writes[0]]
        if isinstance(call, CopyStart):
            yield f"aot_start_copy(context, {pointers['y']}, {pointers['x']}, {call.operands['x'].layout.size});"
        elif isinstance(call, Move):
            to, source = (self._plan.slots[call.operands[name].buffer] for name in "yx")
            mover = "aot_move_up" if to.arena == source.arena and to.offset > source.offset else "memmove"
            yield f"{mover}({pointers['y']}, {pointers['x']}, {result.buffer.size});"
        elif isinstance(call, CopyWait):
            yield f"{self._prefix}_COPY_WAIT(context);"
        else:
            opening = f"{'status = ' * call.fails}aot_{self._kernels[call].name}("
            yield listed(opening, [*pointers.values(), *rows], ");")
        if call.fails:
            yield "if (status) return status;"
        number = self._numbers[call]
        yield f"{self._prefix}_STEP_HOOK({number}, {pointers[call.writes[0]]}, {_bytes_from_start(result)});"
        if self._options.remote:
            yield f"if (aot_link.mode == AOT_TIMED) aot_lap({number});"
        yield from self._taps(call, rows, pace)
        yield from self._poison(number)

    def _taps(self, call: Call, rows: Sequence[str], pace: Pace | None) -> Lines:
        for tap in taps_of(call, pace):
            tensor = call.operands[tap.operand]
            offsets = [str(-tap.bytes_before)] if tap.bytes_before else []
            if tap.rows:
                row = f"r % {tensor.ring}" if tensor.ring else "r"
                offsets.append(f"(ptrdiff_t){row} * {tensor.strides[1] * tensor.dtype.itemsize}")
            start = f"AOT_AT({self._pointer(tensor)}, {' + '.join(offsets)})" if offsets else self._pointer(tensor)
            lines = [f"{self._prefix}_STEP_TAP({self._numbers[call]}, {start}, {tap.size});"]
            if self._options.remote:
                lines.append(f"if (aot_link.mode == AOT_WATCHED) aot_show({self._numbers[call]}, {start}, {tap.size});")
            if total := self._totals.get((call, tap.operand)):
                place = f"&totals->{'floats' if total.is_float else 'integers'}[{total.index}]"
                walk = f"{total.runs}, {total.stride}, {total.length}"
                lines.append(f"if (totals) aot_add_up_{total.type}({place}, {start}, {walk});")
            if tap.rows:
                lines = [f"for (int r = {rows[0]}; r < ({rows[1]}); r++) {{", *_indented(lines), "}"]
            yield from lines

    def _poison(self, step: int | None) -> Lines:
        """After a step, or before the first."""
        if self._options.debug_memory == "poison":
            kept = self._plan.program.inputs if step is None else self._plan.kept_after(step)
            for arena, offset, size in self._plan.gaps(self._in_scratch(kept)):
                yield f"memset({self._addresses.in_arena(arena, offset)}, 0xFF, {size}); /* poison */"

    def _repeat(self, loop: Repeat) -> Lines:
        i = self._counters[loop.counter] = f"trip_{len(self._counters)}"
        go = f" && {f'{i} < ' * (loop.go.dtype != BOOL)}{self._value(loop.go)}" if loop.go else ""
        counter_type = "ptrdiff_t" if loop.trips < 2**31 else "int64_t"
        yield f"for ({counter_type} {i} = 0; {i} < {loop.trips}{go}; {i}++) {{"
        yield from _indented(self._steps(loop.body))
        yield "}"
        if loop.go and loop.must_stop:
            yield f"if ({self._value(loop.go)}) return {self._prefix}_ERROR_LOOP;"

    def _branch(self, branch: Branch) -> Lines:
        yield f"if ({self._value(branch.condition)}) {{"
        yield from _indented(self._steps(branch.then))
        if branch.otherwise:
            yield "} else {"
            yield from _indented(self._steps(branch.otherwise))
        yield "}"

    def _rolling(self, chain: Rolling) -> Lines:
        yield "/* These steps take turns, and pass their rows on through rolling buffers. */"
        yield f"for (int turn = 0; turn < {chain.trips}; turn++) {{"
        yield "    int row;"
        for call, pace in zip(chain.body, chain.paces, strict=True):
            assert isinstance(call, Call)
            yield from ["", *_indented(self._stage(call, pace))]
        yield "}"

    def _stage(self, call: Call, pace: Pace) -> Lines:
        end = f"row + {pace.batch}"
        yield self._title(call)
        row = f"AOT_DUE(turn, {pace.delay}, {pace.period}, {pace.batches})" + f" * {pace.batch}" * (pace.batch > 1)
        yield f"if ((row = {row}) >= 0) {{"
        last = f"{end} < {pace.rows} ? {end} : {pace.rows}" if pace.rows % pace.batch else end
        yield from _indented(self._call(call, ["row", last], pace))
        yield "}"

    def _pointer(self, tensor: Tensor) -> str:
        return self._addresses.of_tensor(tensor, self._counters)

    def _value(self, tensor: Tensor) -> str:
        pointer = self._pointer(tensor)
        return f"*(const {c_type(tensor.dtype)} *){f'({pointer})' if ' + ' in pointer or ' - ' in pointer else pointer}"


def _bytes_from_start(tensor: Tensor) -> int:
    if not tensor.layout.size:
        return 0
    end = min(tensor.layout.span[1] * tensor.dtype.itemsize, tensor.buffer.size)  # a ring is shorter than its tensor
    return end - tensor.layout.offset * tensor.dtype.itemsize


def _indented(lines: Iterable[str]) -> Lines:
    for line in "\n".join(lines).strip("\n").splitlines():
        yield f"    {line}" if line else ""
