"""The functions that a model exports, and their parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from aot.emit.expressions import c_type
from aot.emit.names import parameter_name
from aot.memory import Plan
from aot.options import Options

Role = Literal["scratch", "state", "weights", "context", "size", "input", "output", "extent"]
_LINK_CALLBACKS = {
    "read_byte": "int (*read_byte)(void)",
    "write_bytes": "void (*write_bytes)(const uint8_t *bytes, size_t size)",
    "count_cycles": "uint32_t (*count_cycles)(void)",
}


@dataclass(frozen=True)
class EntryParameter:
    role: Role
    index: int
    """Which memory, input, output or extent it is. A size is one of the model's inputs."""
    type: str
    """What it points to. A size is passed by value."""
    name: str
    public_name: str
    """Its name in the header."""

    def declared(self, name: str) -> str:
        return f"{self.type} {name}" if self.role == "size" else f"{self.type} *{name}"

    @property
    def preallocated(self) -> str:
        """The argument that `model_run` passes."""
        return {"scratch": f"aot_own_memory_{self.index}", "state": "aot_own_state"}.get(self.role, self.name)


@dataclass(frozen=True)
class Function:
    result: str
    name: str
    parameters: Sequence[EntryParameter] = ()
    callbacks: Mapping[str, str] = field(default_factory=dict)
    """The declarations of further parameters, by name."""

    @property
    def prototype(self) -> str:
        return self._declare([parameter.declared(parameter.public_name) for parameter in self.parameters])

    @property
    def heading(self) -> str:
        return self._declare(self.declarations)

    @property
    def declarations(self) -> list[str]:
        return [parameter.declared(parameter.name) for parameter in self.parameters]

    def _declare(self, parameters: list[str]) -> str:
        return listed(f"{self.result}{self.name}(", [*parameters, *self.callbacks.values()] or ["void"], ")")


def listed(opening: str, items: Sequence[str], closing: str, width: int = 112) -> str:
    """Items with commas between them, on as few lines as fit."""
    lines = [opening]
    for k, item in enumerate(items):
        if k and len(lines[-1]) + len(item) > width:
            lines[-1] = lines[-1].rstrip()
            lines.append("    ")
        lines[-1] += item + ", " * (k < len(items) - 1)
    return "\n".join(lines) + closing


def scratch_names(plan: Plan) -> list[str]:
    return [f"scratch_{arena.name.lower()}" for arena in plan.arenas] if len(plan.arenas) > 1 else ["scratch"]


def parameters_of(plan: Plan, options: Options) -> list[EntryParameter]:
    """Those of `model_run_in`."""
    model = plan.program.model
    parameters = [EntryParameter("scratch", k, "void", name, name) for k, name in enumerate(scratch_names(plan))]
    optional: list[tuple[Role, str, bool]] = [
        ("state", "void", bool(model.states)),
        ("weights", "const void", options.weights_blob),
        ("context", "void", options.stream_weights is not None),
    ]
    parameters += [EntryParameter(role, 0, pointee, role, role) for role, pointee, wanted in optional if wanted]

    bounded = [(k, port) for k, port in enumerate(model.outputs) if port.bounded]
    tensors: list[tuple[Role, int, str, str, str]] = []
    sizes = [(k, port.dimension) for k, port in enumerate(model.inputs) if port.dimension]
    tensors += [("size", k, "size_t", f"size_{n}", dimension.name) for n, (k, dimension) in enumerate(sizes)]
    tensors += [
        ("input", k, f"const {c_type(p.type.dtype)}", f"input_{k}", p.name) for k, p in enumerate(model.input_tensors)
    ]
    tensors += [("output", k, c_type(p.type.dtype), f"output_{k}", p.name) for k, p in enumerate(model.outputs)]
    tensors += [("extent", n, "size_t", f"output_{k}_shape", f"{p.name}_shape") for n, (k, p) in enumerate(bounded)]
    taken = {parameter.name for parameter in parameters} | {name for _, _, _, name, _ in tensors}
    for role, index, pointee, name, wish in tensors:
        public_name = wish if parameter_name(wish) and wish not in taken else name
        taken.add(public_name)
        parameters.append(EntryParameter(role, index, pointee, name, public_name))
    return parameters


def exported(
    name: str, parameters: Sequence[EntryParameter], options: Options, lengths: Sequence[str] = ()
) -> dict[str, Function]:
    """Every function by its name without the prefix. Each `x_in` has an `x` that uses the preallocated buffers.

    `lengths` are the names of those that give a length of the state.
    """
    state = [parameter for parameter in parameters if parameter.role == "state"]
    lent = [parameter for parameter in parameters if parameter.role not in ("input", "output", "extent")]
    reentrant = [("int ", "run", parameters)]
    reentrant += [("void ", "reset", state)] * bool(state)
    reentrant += [("size_t ", verb, [replace(each, type="const void") for each in state]) for verb in lengths]
    reentrant += [("int ", "self_test", lent)] * options.self_test
    reentrant += [("void ", "serve", lent)] * options.remote

    functions = {}
    for result, verb, taken in reentrant:
        callbacks = _LINK_CALLBACKS if verb == "serve" else {}
        not_preallocated = [parameter for parameter in taken if parameter.role not in ("scratch", "state")]
        functions[f"{verb}_in"] = Function(result, f"{name}_{verb}_in", taken, callbacks)
        functions[verb] = Function(result, f"{name}_{verb}", not_preallocated, callbacks)
    return functions | {p.name: Function("void *", f"{name}_{p.name}") for p in parameters if p.role == "scratch"}
