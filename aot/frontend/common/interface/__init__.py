"""The model's ports: which tensors the generated function takes and gives, and in what form."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from shlex import quote

from aot import ops
from aot.errors import CompileError
from aot.frontend.common.interface.pixels import from_pixels
from aot.frontend.common.interface.quantization import (
    PortGrid,
    dropped_dequantize,
    dropped_quantize,
    input_grid,
    output_grid,
)
from aot.frontend.common.interface.ranges import AxisNames, Sizes, conditions
from aot.frontend.common.interface.rewiring import ReaderIndex
from aot.frontend.common.layouts import channels_first, channels_last
from aot.frontend.common.names import check_names, element_name
from aot.frontend.common.values import (
    Absent,
    AnyTensor,
    Bounded,
    Item,
    Labels,
    TensorList,
    backing,
    by_axis,
    class_names,
    describe,
    extents_of,
    flatten,
    true_shape,
    with_extents,
)
from aot.ir import Graph, Model, Port, Value, placeholder
from aot.ir.types import U8
from aot.ops.core import substituted
from aot.options import Options


def build_model(
    arguments: Sequence[Value],
    results: Sequence[tuple[str, Item]],
    updates: dict[str, Item],
    notes: Sequence[str],
    options: Options,
    *,
    grids: Mapping[str, PortGrid] = {},
    variables: Sequence[tuple[Port, Value, Value]] = (),
    axes: Mapping[str, AxisNames] = {},
) -> Model:
    """`updates` holds the next value of each state, by the name of its output.

    `grids` are those that the file declares for its tensors. `variables` are the states that it declares itself, each
    with its value before and after a call. `axes` are those of the arguments that have ranged dimensions.
    """
    inputs = [value for value in arguments if value.name not in options.states.values()]
    sizes = Sizes(axes, inputs)
    states = _states({value.name: value for value in arguments}, updates, sizes, options)
    replacements, kept_sizes = dict[Value, Value](), dict[Value, Value]()
    variables = [*variables, *sizes.counters(kept_sizes)]
    updated_by = {state: output for output, state in options.states.items()}
    state_ports = [
        *(
            replace(_port(x.name, x, grids.get(x.name)), axes=axes.get(x.name, ()), update=updated_by[x.name])
            for x in states
        ),
        *(p for p, _, _ in variables),
    ]
    states |= {before: after for _, before, after in variables}
    outputs = [pair for name, item in results for pair in _tensors(name, item)]
    names = [*(value.name for value in inputs), *(name for name, _ in outputs)]
    check_names("--channels-last", options.channels_last, dict.fromkeys(names), "input or output")
    check_names("--pixels", options.pixels, names[: len(inputs)], "input")

    readers = ReaderIndex([*flatten([x for _, x in outputs]), *states.values()])
    taken = [_input(value, grids.get(value.name), sizes, readers, replacements, options) for value in inputs]
    taken += sizes.arguments()
    classes = {name: class_names(item) for name, item in results}
    given = [_output(name, x, grids.get(name), classes.get(name, ()), options) for name, x in outputs]
    if options.quantized_io and all(port.scale is None for port, _ in (*taken, *given)):
        problem = "no input is read only by QuantizeLinear, and no output comes from DequantizeLinear"
        raise CompileError(
            f"--quantized-io: {problem}, with one constant scale; quantise the model, or drop the option"
        )
    values = [
        *(ops.pack(backing(x), by_axis(extents_of(x))) for _, x in given),
        *states.values(),
        *(true_shape(x) for _, x in given if isinstance(x, Bounded)),
    ]
    return Model(
        Graph((*(value for _, value in taken), *states), substituted(substituted(values, replacements), kept_sizes)),
        tuple(port for port, _ in taken),
        tuple(port for port, _ in given),
        tuple(state_ports),
        (*notes, *_emptiness(inputs, [port for port, _ in given])),
        conditions=conditions([port for port, _ in taken], state_ports),
    )


def _emptiness(inputs: Sequence[Value], outputs: Sequence[Port]) -> list[str]:
    """A note for a model that computes nothing, as when an exporter wrote 0 for an open dimension."""
    if not outputs or not all(0 in port.type.shape for port in outputs):
        return []
    note = "every output is empty, so the model computes nothing"
    for value in inputs:
        if not value.size:
            example = quote(f"{value.name}={','.join(str(size or 1) for size in value.shape)}")
            return [f"{note}; the input {value.name!r} is {value.type}, and can be resized as in --shape {example}"]
    return [note]


def _states(inputs: dict[str, Value], updates: dict[str, Item], sizes: Sizes, options: Options) -> dict[Value, Value]:
    """Each input that is state, in the graph's order, with its next value."""
    check_names("--state", options.states.values(), inputs, "input")
    found: dict[Value, Value] = {}
    for output, name in options.states.items():
        update = updates[output]
        if inputs[name] in found:
            raise CompileError(f"--state: the input {name!r} is given more than one output")
        if isinstance(update, AnyTensor) and (name in sizes.axes or (sizes.axes and isinstance(update, Bounded))):
            with ops.standing_for([f"state {name!r}"]):
                update = sizes.next_state(inputs[name], update, output)
        if not isinstance(update, Value) or update.type != inputs[name].type:
            problem = f"the output {output!r} is {describe(update)}, but the input {name!r} is {inputs[name].type}"
            raise CompileError(f"--state: {problem}; they must be alike")
        found[inputs[name]] = update
    return {value: found[value] for value in inputs.values() if value in found}


def _tensors(name: str, item: Item) -> list[tuple[str, AnyTensor]]:
    if isinstance(item, TensorList):
        return [(element_name(name, position), x) for position, x in enumerate(item.items)]
    if isinstance(item, Labels):
        return [(name, item.indices)]
    return [] if isinstance(item, Absent) else [(name, item)]


def _is_channels_last(name: str, x: AnyTensor, options: Options) -> bool:
    if name in options.channels_last and x.rank < 3:
        raise CompileError(f"--channels-last: {name!r} is {describe(x)}, and needs a batch, channels and one more axis")
    return name in options.channels_last


def _port(name: str, value: Value, grid: PortGrid | None) -> Port:
    return Port(name, value.type, grid.scale, grid.zero_point) if grid else Port(name, value.type)


def _input(
    value: Value,
    declared: PortGrid | None,
    sizes: Sizes,
    readers: ReaderIndex,
    replacements: dict[Value, Value],
    options: Options,
) -> tuple[Port, Value]:
    """The port and the graph's new input. What the old input's readers are to read is added to `replacements`."""
    pixels, moved = options.pixels.get(value.name), _is_channels_last(value.name, value, options)
    grid = declared or input_grid(value, readers)
    dropped = grid is not None and options.quantized_io and grid.dtype != value.dtype
    dtype = grid.dtype if grid and dropped else value.dtype
    if pixels:
        dtype = U8
    shape = channels_last(value).shape if moved else value.shape
    axes = sizes.axes.get(value.name, ())
    axes = (axes[0], *axes[2:], axes[1]) if axes and moved else axes
    argument = placeholder(dtype, shape, value.name) if moved or dtype != value.dtype or axes else value
    with ops.standing_for([f"input {value.name!r}"]):
        whole = ops.unpack(argument, shape, sizes.extents(axes)) if axes else argument
        arranged = channels_first(whole) if moved else whole
        if pixels:
            replacements |= from_pixels(value, arranged, pixels, readers, grid, moved=moved)
        elif argument is not value:
            replacements |= dropped_quantize(value, arranged, readers) if dropped else {value: arranged}
    port = _port(value.name, argument, grid if grid and grid.dtype == dtype and not pixels else None)
    return replace(port, axes=axes), argument


def _output(
    name: str, x: AnyTensor, declared: PortGrid | None, classes: tuple[str, ...], options: Options
) -> tuple[Port, AnyTensor]:
    y, extents = backing(x), extents_of(x)
    with ops.standing_for([f"output {name!r}"]):
        grid: PortGrid | None
        if options.quantized_io and (integers := dropped_dequantize(y)):
            y, grid = integers
        else:
            grid = declared or output_grid(y)
        if _is_channels_last(name, x, options):
            y, extents = channels_last(y), (extents[0], *extents[2:], extents[1])
    scale, zero_point = (grid.scale, grid.zero_point) if grid else (None, None)
    return Port(name, y.type, scale, zero_point, any(extents), classes), with_extents(y, extents)
