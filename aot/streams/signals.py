"""Streams a signal. The model is imported at one length, and shown to treat a longer signal in the same way."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from shlex import quote

from aot import ops
from aot.errors import CompileError
from aot.frontend.common.limits import LimitError
from aot.ir import Graph, Model, Node, Value
from aot.ir.model import Streaming
from aot.options import Options
from aot.options.values import Signal
from aot.rounding import ceil_div
from aot.streams.calls import one_call
from aot.streams.clock import Clock, clock_of
from aot.streams.operands import is_same_constant, source_name
from aot.streams.schedule import FrameSchedule
from aot.streams.timelines import Trace
from aot.streams.untangle import untangled

Importer = Callable[[Options], Model]

_CALLS = (32, 256, 2048, 16384, 131072)
"""The lengths to try, until one is twice as long as all that a frame depends on."""
_ROUND_FRAMES = 240
"""The frames to a call while the strides are not known. The strides in common use divide 32 such calls."""


class _TooShortError(CompileError):
    """A longer import may cure it."""

    def __init__(self, cause: str, way_out: str, clock: Clock) -> None:
        super().__init__(f"--stream: {cause} more than {clock.call or 0:,} calls, which is the limit{way_out}")


def import_signal(load: Importer, options: Options) -> tuple[Model, Clock, Options]:
    """The whole model at a length that suits the stream, and the options that give that length."""
    given = [stream.frames for stream in options.streams.values() if stream.frames]
    frames = {name: stream.frames or max(given, default=_ROUND_FRAMES) for name, stream in options.streams.items()}
    if not given:
        frames = dict.fromkeys(frames, _fewest_frames(load, options, frames))
    problem = None
    for model, probing, calls in _imports(load, options, frames):
        clock = clock_of(model, probing)
        feeds = {
            k: replace(feed, frames=frames[model.inputs[k].name], is_given=True) for k, feed in clock.feeds.items()
        }
        clock = Clock(feeds, calls // 2)
        try:
            schedule = _schedule(model, clock)
        except _TooShortError as error:
            problem = error  # the longest import names the node that is at fault
            continue
        ports = [(model.inputs[k], feed) for k, feed in feeds.items()]
        longer = {port.name: port.type.shape[feed.axis] + calls * feed.frames for port, feed in ports}
        try:
            twice_as_long = load(with_lengths(options, longer))
        except LimitError as error:
            raise _too_large(error, 2 * calls) from None
        _check_length_is_free(model, schedule, twice_as_long, calls)
        # The passes could cut merged rows in ways that no longer split.
        return replace(model, graph=schedule.trace.graph), clock, probing
    assert problem
    raise problem


def with_lengths(options: Options, lengths: Mapping[str, int]) -> Options:
    streams = {name: Signal(stream.axis, stream.frames, lengths[name]) for name, stream in options.streams.items()}
    return replace(options, streams=streams)


def signal_call(model: Model, clock: Clock) -> Model:
    schedule = _schedule(model, clock)
    model = replace(model, graph=schedule.trace.graph)
    timelines = [schedule.trace.timelines.get(y) for y in model.graph.outputs[: len(model.outputs)]]
    delays = [
        schedule.trace.origin(y) - schedule.given(y).start if timeline else 0
        for y, timeline in zip(model.graph.outputs, timelines, strict=False)
    ]
    warmup = max((ceil_div(delay, each.step) for delay, each in zip(delays, timelines, strict=True) if each), default=0)
    axes = {position: feed.axis for position, feed in clock.feeds.items()}
    output_axes = {position: timeline.axis for position, timeline in enumerate(timelines) if timeline}
    tails = schedule.trace.tails()
    streaming = Streaming(axes, warmup, output_axes, tuple(delays), tuple(tails.get(y, 0) for y in model.graph.outputs))
    return replace(one_call(model, schedule), streaming=streaming)


def _imports(load: Importer, options: Options, frames: dict[str, int]) -> Iterator[tuple[Model, Options, int]]:
    """Ever longer ones. Some models take only lengths that are one more than a multiple of their stride."""
    problems: list[CompileError] = []
    any_taken = False
    for calls in _CALLS:
        for extra in (0, 1):
            probing = with_lengths(options, {name: calls * count + extra for name, count in frames.items()})
            try:
                model = load(probing)
            except CompileError as error:
                # A limit that only our own long probe meets says less than an earlier error.
                if not extra and not (problems and isinstance(error, LimitError)):
                    problems.append(error)
                continue
            any_taken = True
            yield model, probing, calls
            break
    if not any_taken:
        raise _never_imported(problems)


def _never_imported(problems: list[CompileError]) -> CompileError:
    """The last problem, and where the lengths in it come from."""
    last = problems[-1]
    if isinstance(last, LimitError):
        return _too_large(last, _CALLS[0])
    if str(last) == str(problems[0]):
        return last
    return CompileError(f"{last}; the longest signal that --stream tries has {_CALLS[-1]:,} calls")


def _too_large(error: LimitError, calls: int) -> LimitError:
    way_out = "give fewer FRAMES, or stream a window with --shape"
    return LimitError(f"--stream: a signal is imported at {calls:,} calls or more, and then {error}; {way_out}")


def _fewest_frames(load: Importer, options: Options, frames: dict[str, int]) -> int:
    fewest = 1
    for model, probing, _ in _imports(load, options, frames):
        clock = untangled(model.graph, replace(clock_of(model, probing), call=0)).clock
        (fewest,) = {feed.frames for feed in clock.feeds.values()}
        try:
            _schedule(model, clock)
        except _TooShortError:
            continue
        break
    return fewest


def _schedule(model: Model, clock: Clock) -> FrameSchedule:
    if model.states:
        problem = f"the model keeps {model.states[0].name!r} from call to call, so it has no meaning on one long signal"
        raise CompileError(f"--stream: {problem}; leave out --stream, and give the frames of a call with --shape")
    trace = untangled(model.graph, clock)
    for y in trace.graph.outputs:
        if y in trace.breaks:
            raise _refusal(model, trace, y)
    schedule = FrameSchedule(trace)
    for x, parts in schedule.needed.items():
        steady = trace.timelines[x].steady if x in trace.timelines else None
        if steady is not None and not all(part[0] in steady and part[-1] in steady for part in parts if part):
            raise _TooShortError(f"{source_name(x.node)} reaches back", _way_out(model, clock), clock)
    return schedule


def _refusal(model: Model, trace: Trace, y: Value) -> CompileError:
    cause = trace.breaks[y]
    if cause.multiple > 1:
        multiple = untangled(trace.graph, _reopened(trace.clock)).clock.feeds
        frames = " and ".join(f"{feed.frames:,} for {model.inputs[k].name!r}" for k, feed in multiple.items())
        return CompileError(
            f"--stream: {source_name(cause.node)} has a stride that FRAMES does not fit; give {frames}, or leave it out"
        )
    others = [port.name for port, x in zip(model.outputs, trace.graph.outputs, strict=False) if x not in trace.breaks]
    choice = f", or keep only {' '.join(f'--outputs {quote(name)}' for name in others)}" if others else ""
    problem = f"{source_name(cause.node)} {cause.reason}"
    way_out = _way_out(model, trace.clock) + choice
    if not cause.is_short:
        return CompileError(f"--stream: {problem}, so it cannot follow a signal that has no end{way_out}")
    # At any one length, a long reach cannot be told from one that grows with the signal.
    return _TooShortError(f"{source_name(cause.node)} needs the whole signal, or reaches across", way_out, trace.clock)


def _reopened(clock: Clock) -> Clock:
    return replace(clock, feeds={k: replace(feed, is_given=False) for k, feed in clock.feeds.items()})


def _way_out(model: Model, clock: Clock) -> str:
    def shape(position: int) -> str:
        port, axis = model.inputs[position], clock.feeds[position].axis
        sizes = ["N" if k == axis else str(size) for k, size in enumerate(port.type.shape)]
        return f"--shape {quote(port.name + '=' + ','.join(sizes))}"

    return f"; stream a window of N frames with {' '.join(map(shape, clock.feeds))}"


def _check_length_is_free(model: Model, schedule: FrameSchedule, other: Model, calls: int) -> None:
    """A call must be the same in the `other`, which is so many calls longer, and each output must grow with time."""
    trace, clock = schedule.trace, schedule.trace.clock
    again = _schedule(other, clock)
    culprit = _first_difference(one_call(model, schedule).graph, one_call(other, again).graph)
    for y, more in zip(trace.graph.outputs, again.trace.graph.outputs, strict=True):
        if not culprit and (timeline := trace.timelines.get(y)):
            is_free = more.shape[timeline.axis] - y.shape[timeline.axis] == calls * timeline.step
            culprit = None if is_free and schedule.given(y) == again.given(more) else source_name(y.node)
    if culprit:
        raise CompileError(f"--stream: {culprit} depends on the length of the signal{_way_out(model, clock)}")


def _first_difference(graph: Graph, other: Graph) -> str | None:
    ours, theirs = ([node for node in each.nodes if not node.outputs[0].static] for each in (graph, other))
    for node, twin in zip(ours, theirs, strict=False):
        if _essence(node) != _essence(twin) or not all(map(_is_same, node.inputs, twin.inputs)):
            return source_name(node)
        if inner := next(filter(None, map(_first_difference, node.regions, twin.regions)), None):
            return inner
    return None if len(ours) == len(theirs) and all(map(_is_same, graph.outputs, other.outputs)) else source_name(None)


def _essence(node: Node) -> object:
    return (node.output.shape, node.layout.merged()) if isinstance(node, ops.View) else (node.op, node.attributes())


def _is_same(x: Value, twin: Value) -> bool:
    return x.type == twin.type and (is_same_constant(x, twin) or not (x.static or twin.static))
