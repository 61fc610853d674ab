"""IF, WHILE, CALL_ONCE and resource variables."""

from collections.abc import Iterable, Sequence

from aot import ops
from aot.frontend.common import limits
from aot.frontend.common.counting import count_trips, trip_bound
from aot.frontend.common.node import NotConstantError
from aot.frontend.common.regions import Captures, like
from aot.frontend.tflite.items import Handle, TfliteItem, plain
from aot.frontend.tflite.operands import DeclaredTensor
from aot.frontend.tflite.registry import TfliteNode, operator
from aot.frontend.tflite.variables import Variables
from aot.ir import Graph, Value, constant, placeholder
from aot.ir.types import BOOL, I64


@operator("VAR_HANDLE")
def _var_handle(node: TfliteNode) -> Handle:
    return Handle((node.get("container", ""), node.get("shared_name", "")), node.get("shared_name", "") or "variable")


def _handle(item: TfliteItem) -> Handle:
    if not isinstance(item, Handle):
        raise ops.IllFormedError(f"it takes a resource, and is given {plain(item).type}")
    return item


@operator("READ_VARIABLE", structured=True)
def _read_variable(node: TfliteNode, resource: TfliteItem) -> Value:
    return node.scope.variables.read(_handle(resource), node.output, node.output.record.shape)


@operator("ASSIGN_VARIABLE", structured=True, acts=True)
def _assign_variable(node: TfliteNode, resource: TfliteItem, value: TfliteItem) -> list[Value]:
    record = node.record.inputs[1]
    assert record
    node.scope.variables.write(_handle(resource), DeclaredTensor(record), plain(value))
    return []


@operator("CALL_ONCE", acts=True, limits="its subgraph must set variables to constants")
def _call_once(node: TfliteNode) -> list[Value]:
    variables, set_once = node.scope.variables, Variables()
    ops.require(variables.outer is None, "it must not be inside a loop or a branch")
    node.scope.call(node["init_subgraph_index"], [], set_once)
    for handle in set_once.written:
        ops.require(handle not in variables.entries, f"the variable {handle.name!r} is used before it")
        variables.initial[handle] = node.constant(set_once.current[handle], f"the first value of {handle.name!r}")
    return []


def _flag(results: Sequence[TfliteItem]) -> Value:
    ops.require(len(results) == 1, f"its condition gives {len(results)} results, and must give one")
    flag = plain(results[0])
    ops.require(flag.dtype == BOOL and flag.size == 1, f"its condition is {flag.type}, and must be one bool")
    return ops.reshape(flag, ())


def _captured(items: Sequence[TfliteItem], captures: Captures) -> list[TfliteItem]:
    return [item if isinstance(item, Handle) else captures(plain(item)) for item in items]


def _store(outer: Variables, handles: Sequence[Handle], values: Sequence[Value]) -> None:
    outer.current.update(zip(handles, values, strict=True))


@operator("STABLEHLO_COMPOSITE", structured=True)
def _composite(node: TfliteNode, *arguments: TfliteItem) -> list[TfliteItem]:
    return node.scope.call(node["decomposition_subgraph_index"], arguments, node.scope.variables)


@operator("IF", structured=True, acts=True, limits="both branches must give the same shapes")
def _if(node: TfliteNode, condition: TfliteItem, *arguments: TfliteItem) -> list[TfliteItem]:
    flag, outer = _flag([condition]), node.scope.variables
    branches = node["then_subgraph_index"], node["else_subgraph_index"]
    if (fixed := node.known(flag)) is not None:
        return node.scope.call(branches[0 if fixed else 1], arguments, outer)
    captures, inner = (Captures(), Captures()), (Variables(outer), Variables(outer))
    results = [node.scope.call(branches[k], _captured(arguments, captures[k]), inner[k]) for k in range(2)]
    captured = list(captures[0].inputs | captures[1].inputs)
    used, written = list(inner[0].entries | inner[1].entries), list(dict.fromkeys(inner[0].written + inner[1].written))
    graphs = []
    for capture, variables, items in zip(captures, inner, results, strict=True):
        for handle in used:
            variables.read(handle, outer.declared[handle], ())
        inputs = (*(capture.inputs.get(x) or like(x) for x in captured), *(variables.entries[h] for h in used))
        graphs.append(Graph(inputs, (*(variables.current[h] for h in written), *map(plain, items))))
    outputs = ops.branch(flag, [*captured, *(outer.current[handle] for handle in used)], *graphs)
    _store(outer, written, outputs[: len(written)])
    return list(outputs[len(written) :])


@operator("WHILE", structured=True, acts=True, limits="needs a condition that only counts, or --max-iterations")
def _while(node: TfliteNode, *arguments: TfliteItem) -> list[TfliteItem]:
    go = _flag(node.scope.call(node["cond_subgraph_index"], arguments, node.scope.variables))
    try:
        return _rolled(node, go, arguments)
    except NotConstantError:
        results = _unrolled(node, go, arguments)
        if results is None:
            raise
        return results


def _trip(node: TfliteNode, arguments: Sequence[TfliteItem], variables: Variables) -> tuple[Value, list[TfliteItem]]:
    """Whether to go on after the body, and its results."""
    results = node.scope.call(node["body_subgraph_index"], arguments, variables)
    ops.require(len(results) == len(arguments), f"its body turns {len(arguments)} values into {len(results)}")
    return _flag(node.scope.call(node["cond_subgraph_index"], results, variables)), results


def _rolled(node: TfliteNode, go: Value, arguments: Sequence[TfliteItem]) -> list[TfliteItem]:
    if node.is_known_as(go, False):
        return list(arguments)
    body, outer = node.scope.subgraph(node["body_subgraph_index"]), node.scope.variables
    # What the body passes on as it is stays outside the loop, and a constant stays a constant.
    changes = [before is not after for before, after in zip(body.inputs, body.outputs, strict=False)]
    moving = [k for k, item in enumerate(arguments) if isinstance(item, Value) and changes[k : k + 1] != [False]]
    captures, variables = Captures(), Variables(outer)
    states = [like(plain(x)) if k in moving else _captured([x], captures)[0] for k, x in enumerate(arguments)]
    again, results = _trip(node, states, variables)
    for before, after in zip(states, results, strict=True):
        ops.require(isinstance(before, Value) or before == after, "its body exchanges a resource for another")

    written = variables.written
    read = [handle for handle in variables.entries if handle not in written]
    initial = [*(plain(arguments[k]) for k in moving), *(outer.current[handle] for handle in written)]
    carried = [*(plain(states[k]) for k in moving), *(variables.entries[handle] for handle in written)]
    updated = [*(plain(results[k]) for k in moving), *(variables.current[handle] for handle in written)]
    for before, after in zip(carried, updated, strict=True):
        if before.type != after.type:
            problem = f"its body turns {before.type} into {after.type}, which needs a constant number of trips"
            raise NotConstantError(f"{node.label}: {problem}", go)

    count = _counted(node, again, zip(carried, initial, updated, strict=True)) if node.is_known_as(go, True) else None
    trips = trip_bound(node, node.scope.options, limits.TRIPS) if count is None else count
    inputs = (*carried, *captures.inputs.values(), *(variables.entries[handle] for handle in read))
    region = Graph(inputs, (again if count is None else constant(True), *updated))
    captured = [*captures.inputs, *(outer.current[handle] for handle in read)]
    go = go if count is None else constant(True)
    last = ops.loop(region, trips, go, initial, (), captured, must_stop=count is None)
    _store(outer, written, last[len(moving) :])
    return [last[moving.index(k)] if k in moving else item for k, item in enumerate(arguments)]


def _counted(node: TfliteNode, again: Value, carried: Iterable[tuple[Value, Value, Value]]) -> int | None:
    count = count_trips(again, placeholder(I64, ()), carried, limits.TRIPS, node.known)
    return count.trips if count else None


def _unrolled(node: TfliteNode, go: Value, arguments: Sequence[TfliteItem]) -> list[TfliteItem] | None:
    """The body once for each trip, if constants alone decide how many there are."""
    start, results = node.scope.nodes_imported, list(arguments)
    for _ in range(limits.UNROLLED_TRIPS):
        if not node.is_known_as(go, True):
            return results if node.is_known_as(go, False) else None
        if node.scope.nodes_imported - start > limits.UNROLLED_NODES:
            break
        go, results = _trip(node, results, node.scope.variables)
    problem = (
        f"it needs unrolling, past the limit of {limits.UNROLLED_TRIPS:,} trips or {limits.UNROLLED_NODES:,} nodes"
    )
    raise limits.LimitError(f"{node.label}: {problem}; keep its shapes fixed")
